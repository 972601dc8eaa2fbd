import { availableParallelism } from 'node:os';
import { arrive, goodput, percentile } from '../open-loop.ts';
import { isChosen, type Ratio, type Schedule, type Verdict } from '../schedule.ts';
import { compare } from '../speed/compare.ts';
import { threeDigits, whole } from '../speed/figures.ts';
import { describeRatio, isMet, spreadOf } from '../speed/summary.ts';
import { type Host, install, startPm2, startSluice, startWatt } from './hosts.ts';
import { inClosedLoop, inOpenLoop } from './requests.ts';

const TRIVIAL = 'Express, trivial requests';
const OVERLOAD = 'Express, a heavy route overloaded';
const CLIENTS = 128;
const DEADLINE_MS = 1000;
const HEAVY_MS = 5;
const LIGHT = { method: '/users/7', perSecond: 200, deadlineMs: DEADLINE_MS };
/** The peers have two workers, so no more than two cores count towards the capacity that the loads are multiples of. */
const CAPACITY = (Math.min(2, availableParallelism()) * 1000) / HEAVY_MS;
const TARGETS = { rate: 0.9, goodput: 0.85, p99: 5 };

export const title =
  'One unchanged Express 5 application, beside pm2 and Platformatic Watt with two workers each';

export async function* run(schedule: Schedule) {
  await install();
  if (isChosen(schedule, TRIVIAL)) yield await compareTrivial(schedule);
  if (isChosen(schedule, OVERLOAD)) yield await compareOverloaded(schedule);
}

async function compareTrivial(schedule: Schedule) {
  await using sluice = await startSluice();
  await using pm2 = await startPm2();
  await using watt = await startWatt();
  const ratios = [1, 2].map((peer) => ({ of: 'rate' as const, peer, target: TARGETS.rate }));
  const load = ({ port }: Host) => inClosedLoop(port, CLIENTS);
  return await compare(
    { name: TRIVIAL, unit: 'request', servers: [sluice, pm2, watt], load, ratios },
    schedule,
  );
}

/** The hosts run one after another, because a peer works through its backlog long after its clients have gone. */
async function compareOverloaded(schedule: Schedule): Promise<Verdict> {
  const results = [];
  let path: string | undefined;
  for (const start of [startPm2, startWatt, startSluice]) {
    await using host: Host & { changes?: { message: string }[] } = await start();
    path ??= await calibrate(host);
    results.push({
      label: host.label,
      changes: host.changes ?? [],
      ...(await overload(host, path, schedule)),
    });
  }
  const own = results.pop()!;
  // Sluice is held to the best goodput that any host had at any load.
  const peak = Math.max(...[own, ...results].flatMap((it) => [it.peak, it.goodput]));
  const share = own.goodput / peak;
  // A request with no answer took at least the deadline, so a ratio that rests on one is a lower bound.
  const ratios = results.map(({ label, p99Ms }): Ratio => ({
    name: OVERLOAD,
    figure: "the trivial route's p99 in ms",
    peer: label,
    figures: [describeMs(own.p99Ms), describeMs(p99Ms)],
    ...spreadOf([Math.min(p99Ms, DEADLINE_MS) / own.p99Ms]),
    target: TARGETS.p99,
  }));
  const lines = [
    ...[own, ...results].map(
      (it) =>
        `${it.label.padEnd(6)} heavy: ${whole(it.peak)}/s at 90% of capacity and ${whole(it.goodput)}/s overloaded; ` +
        `trivial: p50 ${describeMs(it.p50Ms)}, p99 ${describeMs(it.p99Ms)} ms, ${threeDigits(100 * it.lostShare)}% lost`,
    ),
    ...own.changes.map(({ message }) => `Sluice: ${message}`),
    `goodput ${Math.floor(share * 100)}% of the best of any host (${whole(peak)}/s); target ${TARGETS.goodput * 100}% ${share >= TARGETS.goodput ? 'met' : 'MISSED'}`,
    ...ratios.map((ratio) => describeRatio(OVERLOAD, ratio)),
  ];
  const heading = `${OVERLOAD}: ${3 * CAPACITY} requests/s of ${HEAVY_MS} ms beside ${LIGHT.perSecond} trivial, from clients that leave after ${DEADLINE_MS} ms`;
  return {
    lines: [heading, ...lines.map((line) => `  ${line}`)],
    met: share >= TARGETS.goodput && ratios.every(isMet),
    ratios,
  };
}

/** Returns the path of a request that takes `HEAVY_MS`. It is a fixed amount of work, so a busy core does not shorten it. */
async function calibrate({ port }: Host) {
  const steps = 20_000_000;
  let leastMs = Infinity;
  for (let count = 0; count < 10; count++) {
    const startedAt = performance.now();
    await (await fetch(`http://127.0.0.1:${port}/report?steps=${steps}`)).text();
    leastMs = Math.min(leastMs, performance.now() - startedAt);
  }
  return `/report?steps=${Math.round((steps * HEAVY_MS) / leastMs)}`;
}

/** The load is just under capacity for a warm-up and a round, and then three times capacity for all the rounds. */
async function overload({ port }: Host, path: string, { warmUpMs, roundMs, rounds }: Schedule) {
  using client = inOpenLoop(port);
  const overloadAtMs = warmUpMs + roundMs;
  const endMs = overloadAtMs + rounds * roundMs;
  const samples = await arrive(client.send, endMs, (elapsedMs) => [
    LIGHT,
    { method: path, perSecond: CAPACITY * (elapsedMs < overloadAtMs ? 0.9 : 3), deadlineMs: DEADLINE_MS },
  ]);
  const heavy = samples.filter(({ method }) => method === path);
  const lightMs = samples
    .filter(({ method, dueMs }) => method === LIGHT.method && dueMs >= overloadAtMs)
    .map(({ latencyMs }) => latencyMs);
  // Heavy requests count when they are answered, so that those which drain from a queue afterwards add nothing.
  const answered = heavy.map((it) => ({ ...it, dueMs: it.dueMs + it.latencyMs }));
  return {
    peak: goodput(answered, warmUpMs, overloadAtMs),
    goodput: goodput(answered, overloadAtMs, endMs),
    p50Ms: percentile(lightMs, 0.5),
    p99Ms: percentile(lightMs, 0.99),
    lostShare: lightMs.filter((ms) => ms === Infinity).length / lightMs.length,
  };
}

function describeMs(ms: number) {
  return ms === Infinity ? `over ${whole(DEADLINE_MS)}` : threeDigits(ms);
}
