// Runs in a network namespace, and prints each verdict as a line of JSON. Its argument is the schedule.
// RocketMQ is started and warmed up once for each flush setting, which it cannot change while it runs.
import { BOTH_HEADERS } from '../load-frames.ts';
import { isChosen, orFailure, type Schedule } from '../schedule.ts';
import { sending } from './broker-loads.ts';
import { type Broker, type BrokerPlan, startRocket, startSluice } from './brokers.ts';
import { compare, measure, warmUpMsOf } from './compare.ts';
import { GRPC_CASES } from './grpc-cases.ts';
import { type JavaClient, startJavaProducer } from './java-load.ts';
import { ownPageCache } from './page-cache.ts';
import { DRAIN_CASES, WIDE_CASE } from './read-cases.ts';
import type { Case, Stage } from './rocketmq-case.ts';
import { sendCases } from './send-cases.ts';

const NEVER_SORTING = new URL('never-sorting.ts', import.meta.url).href;

const schedule: Schedule = JSON.parse(process.argv[2]!);

await using java = await startJavaProducer();
// RocketMQ cannot be rid of 10,000 queues, so that case is its last.
await runCases('Async', [...sendCases('Async'), ...DRAIN_CASES, ...GRPC_CASES, WIDE_CASE], java);
await runCases('Sync', sendCases('Sync'), java);

async function runCases(flush: BrokerPlan['flush'], cases: readonly Case[], producer: JavaClient) {
  const chosen = cases.filter(({ name }) => isChosen(schedule, name));
  if (chosen.length === 0) return;
  const plan = { copies: 2, flush, isSigned: true };
  await using sluice = await startSluice(plan);
  await using rocket = await startRocket(plan, flush === 'Async');
  await using unsorted = await startSluice(plan, {
    label: 'unsorted',
    execArgv: [`--import=${NEVER_SORTING}`],
  });
  using held = new DisposableStack();
  const caches = new Map([sluice, unsorted, rocket].map((it: Broker) => [it, held.use(ownPageCache(it))]));
  const stage: Stage = {
    plan,
    sluice,
    unsorted,
    rocket,
    producer,
    peerRates: new Map(),
    dropCache: (broker) => caches.get(broker)!.drop(),
  };
  for (const broker of [sluice, rocket]) await warmUp(broker);
  for (const it of chosen) console.log(JSON.stringify(await orFailure(it.name, runCase(it, stage))));
}

async function warmUp(broker: Broker) {
  for (const headers of BOTH_HEADERS) {
    await using held = new AsyncDisposableStack();
    const load = held.adopt(await sending(broker, { inFlight: 256, headers }), (it) =>
      it[Symbol.asyncDispose]?.(),
    );
    await measure(broker, load, warmUpMsOf(broker, load, 1 / BOTH_HEADERS.length, schedule));
  }
}

async function runCase({ name, setUp }: Case, stage: Stage) {
  await using held = new AsyncDisposableStack();
  const servers = [stage.sluice, stage.rocket];
  const verdict = await compare({ name, servers, ...(await setUp(stage, held)) }, schedule);
  stage.peerRates.set(name, verdict.rates[1]!);
  return verdict;
}
