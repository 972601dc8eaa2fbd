import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { describeSizes } from '../../operator/cli/status.ts';
import { attachTuner } from '../support/tuner.ts';
import type { Schedule, Verdict } from './schedule.ts';
import { arrive, goodput } from './open-loop.ts';
import { plotRun } from './plot.ts';
import { type Setting, type Workload, WORKLOADS } from './workloads.ts';

const ALLOWED_MS = 10_000;
const MEASURED_MS = 10_000;
const BEFORE_SHIFT_MS = 10_000;
const WARM_UP_MS = 2000;
const MAX_STEADY_CHANGES = 2;

export const title = `Tuning: goodput within deadline from ${ALLOWED_MS / 1000} s after the start or shift of an open-loop load, with no settings given`;

export async function run(schedule: Schedule): Promise<Verdict> {
  const verdicts = [];
  for (const [name, workload] of Object.entries(WORKLOADS))
    if (schedule.only?.includes(name) ?? true) verdicts.push(await judge(name, workload, schedule));
  return { lines: verdicts.flatMap(({ lines }) => lines), met: verdicts.every(({ met }) => met) };
}

async function judge(
  name: string,
  workload: Workload,
  { roundMs, steadyMs, plots }: Schedule,
): Promise<Verdict> {
  const settings: Setting[] = [{}, ...workload.sweep];
  const swept = [];
  for (const setting of settings) swept.push(await measureFixed(workload, setting, roundMs));
  const winner = settings[swept.indexOf(Math.max(...swept))]!;
  // The winner of a noisy sweep was also lucky, so it is measured afresh, just before the tuner.
  const best = await measureFixed(workload, winner, MEASURED_MS);
  const stock = winner === settings[0] ? best : swept[0]!;
  const tuned = await measureTuned(workload, Math.max(MEASURED_MS, steadyMs));
  if (plots)
    await writeFile(join(plots, `${name}.svg`), plotRun(`${name}: ${workload.about}`, { ...tuned, best }));

  const fromMs = tuned.shiftMs + ALLOWED_MS;
  const rate = goodput(tuned.samples, fromMs, fromMs + MEASURED_MS);
  const late = tuned.changes.filter(({ atMs }) => atMs > fromMs && atMs < tuned.endMs);
  const checks = [
    [
      `${Math.round(rate)}/s, ${Math.floor((100 * rate) / best)}% of the best fixed setting (${Math.round(best)}/s with ${JSON.stringify(winner)}); target 95%`,
      rate > 0 && rate >= 0.95 * best,
    ],
    [
      `${(rate / stock).toFixed(2)}x HBase's defaults (${Math.round(stock)}/s); target 2x where the sweep has it (${(best / stock).toFixed(2)}x)`,
      rate >= 2 * stock || best < 2 * stock,
    ],
    [
      `${late.length} changes in the next ${(tuned.endMs - fromMs) / 1000} s, at ${Math.round(goodput(tuned.samples, fromMs, tuned.endMs))}/s; target ${MAX_STEADY_CHANGES}`,
      late.length <= MAX_STEADY_CHANGES,
    ],
  ] as const;
  return {
    lines: [
      `${name}: ${workload.about}`,
      ...checks.map(([text, met]) => `  ${text}: ${met ? 'met' : 'MISSED'}`),
      `  the sweep: ${swept.map((it) => Math.round(it)).join(', ')}; the tuner: ${describeSizes(tuned.status)}`,
      ...tuned.changes.map(({ atMs, message }) => `    ${(atMs / 1000).toFixed(1)} s: ${message}`),
    ],
    met: checks.every(([, met]) => met),
  };
}

async function measureFixed(workload: Workload, setting: Setting, durationMs: number) {
  await using running = new AsyncDisposableStack();
  const stage = await workload.start(setting, running);
  stage.shift?.();
  const endMs = WARM_UP_MS + durationMs;
  // The load goes on past the measured span, since the last calls would otherwise have the server to themselves.
  const tailMs = Math.max(...workload.traffic.map(({ deadlineMs }) => deadlineMs));
  return goodput(await arrive(stage.send, endMs + tailMs, () => workload.traffic), WARM_UP_MS, endMs);
}

async function measureTuned(workload: Workload, steadyMs: number) {
  await using running = new AsyncDisposableStack();
  const stage = await workload.start({}, running);
  const { loop, changes } = attachTuner(stage.pods);
  const shiftMs = workload.before ? BEFORE_SHIFT_MS : 0;
  const endMs = shiftMs + ALLOWED_MS + steadyMs;
  const startedAt = performance.now();
  setTimeout(() => stage.shift?.(), shiftMs);
  const samples = await arrive(stage.send, endMs + 1000, (ms) =>
    ms < shiftMs ? workload.before! : workload.traffic,
  );
  return {
    samples,
    shiftMs,
    endMs,
    status: loop.status,
    changes: changes.map(({ at, ...change }) => ({ ...change, atMs: at - startedAt })),
  };
}
