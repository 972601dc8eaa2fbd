import { execFileSync } from 'node:child_process';
import { createCgroup } from '../../support/cgroup.ts';
import { isChosen, type Schedule } from '../schedule.ts';
import { draining, fill, sending, sendingToConsumers } from './broker-loads.ts';
import { type Broker, startRocket, startSluice } from './brokers.ts';
import { compare, type Comparison, measure } from './compare.ts';
import { sendingFromJava } from './java-load.ts';
import { diskReadBytes } from './processes.ts';

const JVM_WARM_UP_MS = 30_000;
const BACKLOG = 600_000;
const TWICE = [{ of: 'rate', target: 2 }] as const;

type Case = Omit<Comparison<Broker>, 'servers' | 'unit'> & { unit?: string };

export const title =
  'Beside RocketMQ: signed messages of 1 KiB on 8 queues, a master and one synchronous replica';

export async function* run(schedule: Schedule) {
  for (const flush of ['Async', 'Sync'] as const) {
    const plan = { copies: 2, flush, isSigned: true };
    await using sluice = await startSluice(plan);
    await using rocket = await startRocket(plan);
    const servers = [sluice, rocket];
    await using warmUp = await sending(rocket, { inFlight: 256 });
    await measure(rocket, warmUp, JVM_WARM_UP_MS);
    const rates = new Map<string, number>();
    for (const { name: part, ...rest } of [
      ...sendCases(rates),
      ...(flush === 'Async' ? consumeCases() : []),
    ]) {
      const name = `${part}, flush ${flush}`;
      if (!isChosen(schedule, name)) continue;
      const verdict = await compare({ name, unit: 'send', servers, maxMemoryMib: 256, ...rest }, schedule);
      rates.set(part, verdict.rates[1]!);
      yield verdict;
    }
  }
}

/** `peerRates` has those of the cases that have run. */
function sendCases(peerRates: ReadonlyMap<string, number>): Case[] {
  const halfOf = (name: string) => {
    if (!peerRates.has(name)) throw new Error(`choose the case "${name}" too`);
    return peerRates.get(name)! / 2;
  };
  return [
    ...[64, 1024].flatMap((inFlight): Case[] => [
      { name: `${inFlight} in flight`, load: (broker) => sending(broker, { inFlight }), ratios: TWICE },
      {
        name: `${inFlight} in flight at most, at half RocketMQ's rate`,
        load: (broker) => sending(broker, { inFlight, perSecond: halfOf(`${inFlight} in flight`) }),
        ratios: [{ of: 'p99', target: 2 }],
      },
    ]),
    {
      name: 'One in flight',
      load: (broker) => sending(broker, { inFlight: 1 }),
      ratios: [{ of: 'p50', target: 1 }],
    },
    ...[false, true].map((isBinary): Case => ({
      name: `Java producer, ${isBinary ? 'binary' : 'JSON'} headers`,
      load: (broker) => sendingFromJava(broker, 64, isBinary),
      ratios: [{ of: 'CPU', target: 3 }],
      warmUpMs: JVM_WARM_UP_MS / 3,
    })),
  ];
}

function consumeCases(): Case[] {
  const shared = { unit: 'message', ratios: TWICE, warmUpMs: JVM_WARM_UP_MS / 3 };
  return [
    {
      name: 'Draining a cached backlog',
      ...shared,
      load: async (broker) => draining(broker, await fill(broker, { count: BACKLOG })),
    },
    { name: 'Draining a cold backlog', ...shared, load: drainingCold },
    {
      name: 'Sends with live consumers',
      ...shared,
      load: (broker) => sendingToConsumers(broker, 1, 256),
    },
  ];
}

/** RocketMQ maps its files, and only reclaiming a cgroup's memory takes mapped pages out of the cache. */
async function drainingCold(broker: Broker) {
  const cgroup = createCgroup('memory', broker.label);
  for (const pid of broker.pids) cgroup.add(pid);
  const load = await draining(broker, await fill(broker, { count: BACKLOG }), { isOnce: true });
  let bytesBefore = 0;
  return {
    ...load,
    async prepare() {
      execFileSync('sync');
      cgroup.dropCache();
      bytesBefore = diskReadBytes(broker.pids);
    },
    async check(count: number) {
      if (diskReadBytes(broker.pids) - bytesBefore < count * 1024 * 0.9)
        throw new Error('the backlog was cached');
    },
    async [Symbol.asyncDispose]() {
      cgroup[Symbol.dispose]();
      await load[Symbol.asyncDispose]!();
    },
  };
}
