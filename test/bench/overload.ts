import { readFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { type Pod, startRpcPod } from '../support/pod.ts';
import type { Schedule, Verdict } from './schedule.ts';
import { goodput, offer, percentile } from './open-loop.ts';

const SOURCE = `
import { setTimeout } from 'node:timers/promises';
export function compute({ ms }) { for (const end = performance.now() + ms; performance.now() < end; ); }
export const wait = ({ ms }, { signal }) => setTimeout(ms, null, { signal });
export async function fetchThenCompute(params) { await setTimeout(1); compute(params); }
export const urgent = () => 1;`;
const DEADLINE_MS = 250;
const URGENT = { method: 'urgent', perSecond: 200, deadlineMs: DEADLINE_MS };
/** One worker and 30 handlers, with no tuner, so that capacity stays what it is. */
const WORKLOADS = [
  { method: 'compute', ms: 5, capacity: 200 },
  { method: 'fetchThenCompute', ms: 20, capacity: 50 },
  { method: 'wait', ms: 20, capacity: 1500 },
];
const SETTLING_MS = 1000;
const MAX_MEMORY_GROWTH = 1.1;

export const title = `Overload: open-loop calls with a deadline of ${DEADLINE_MS} ms, beside ${URGENT.perSecond} High calls a second`;

export async function run({ rounds, roundMs }: Schedule): Promise<Verdict> {
  const verdicts = [];
  for (const workload of WORKLOADS) verdicts.push(await measure(workload, roundMs * 2, roundMs * rounds * 2));
  return { lines: verdicts.flatMap(({ lines }) => lines), met: verdicts.every(({ met }) => met) };
}

async function measure(
  { method, ms, capacity }: (typeof WORKLOADS)[number],
  stepMs: number,
  overloadMs: number,
): Promise<Verdict> {
  await using pod = await startRpcPod(SOURCE, { methods: { urgent: { priority: 'High' } } });
  const load = async (factor: number, durationMs: number) => {
    const bulk = { method, params: { ms }, perSecond: capacity * factor, deadlineMs: DEADLINE_MS };
    const samples = await offer(`ws://127.0.0.1:${pod.ports.http}`, durationMs + SETTLING_MS, () => [
      URGENT,
      bulk,
    ]);
    const { [method]: calls = [], urgent = [] } = Object.groupBy(samples, (sample) => sample.method);
    const urgentMs = urgent.filter(({ dueMs }) => dueMs >= SETTLING_MS).map(({ latencyMs }) => latencyMs);
    return {
      goodput: goodput(calls, SETTLING_MS, SETTLING_MS + durationMs),
      urgentMs: percentile(urgentMs, 0.99),
    };
  };
  const unloaded = await load(0, stepMs);
  let peak = 0;
  for (const factor of [0.9, 1.1, 1.5]) peak = Math.max(peak, (await load(factor, stepMs)).goodput);
  const [overloaded, { probesMs, residentMib }] = await Promise.all([
    load(3, overloadMs),
    watch(pod, overloadMs),
  ]);

  const share = overloaded.goodput / Math.max(peak, overloaded.goodput);
  const allowedMs = 2 * unloaded.urgentMs + ms;
  const half = residentMib.length >> 1;
  const [early, late] = [residentMib.slice(0, half), residentMib.slice(half)].map((part) =>
    Math.max(...part),
  ) as [number, number];
  const checks = [
    [
      `goodput ${Math.round(overloaded.goodput)}/s, ${Math.floor(share * 100)}% of the peak (${Math.round(peak)}/s at lower loads); target 90%`,
      share >= 0.9,
    ],
    [
      `High p99 ${overloaded.urgentMs.toFixed(1)} ms, and ${unloaded.urgentMs.toFixed(1)} ms unloaded; target ${allowedMs.toFixed(1)} ms`,
      overloaded.urgentMs <= allowedMs,
    ],
    [
      `memory at most ${early} MiB in the first half and ${late} MiB in the second`,
      late <= early * MAX_MEMORY_GROWTH,
    ],
    [
      `the slowest of ${probesMs.length} probes took ${Math.max(...probesMs).toFixed(0)} ms`,
      Math.max(...probesMs) < 1000,
    ],
  ] as const;
  return {
    lines: [
      `${method} for ${ms} ms, at 3x capacity`,
      ...checks.map(([text, met]) => `  ${text}: ${met ? 'met' : 'MISSED'}`),
    ],
    met: checks.every(([, met]) => met),
  };
}

async function watch(pod: Pod, durationMs: number) {
  const [probesMs, residentMib]: [number[], number[]] = [[], []];
  for (const end = performance.now() + durationMs; performance.now() < end; await setTimeout(500)) {
    const startedAt = performance.now();
    probesMs.push((await pod.probe('/readyz')).status === 200 ? performance.now() - startedAt : Infinity);
    residentMib.push(
      Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${pod.process.pid}/status`, 'utf8'))![1]) >> 10,
    );
  }
  return { probesMs, residentMib };
}
