// Makes the history of a simulated cluster, on a given clock.
import type { TuningStatus } from '../../operator/api/status.ts';
import { OpenStep } from '../../operator/control/history-step.ts';
import { HISTORY_STEP_MS, type HistoryCommand } from '../../runtime/control/history.ts';
import { HistoryStore } from '../../runtime/control/history-store.ts';
import type { Report } from '../../runtime/control/report.ts';
import { SimulatedPod } from '../simulation/tuner/queueing.ts';

export const START_MS = new Date(2030, 0, 31, 9).getTime();
export const MINUTE_MS = 60_000;
const SIZES = { handlers: 30, ioThreads: 1, workers: 1 };
export const TUNING: TuningStatus = { ...SIZES, reason: 'No load has called for a change.' };

export const HEALTHY = new SimulatedPod().run(SIZES, { perSecond: 100 }, 1000, 0);
/** The simulated calls arrive at random, and this many did in that second. */
export const CALLS = HEALTHY.load.methods[0]!.arrived;
export const OUT_OF_CPU: Report = {
  ...HEALTHY,
  load: { ...HEALTHY.load, usedCores: 1, availableCores: 1, throttled: 0.9 },
};

/** Each method has figures of its own, so that they compress no better than real ones. */
export function withMethods(names: readonly string[], { load, ...report } = HEALTHY): Report {
  const methods = names.map((name) => {
    const calls = 1 + Math.floor(Math.random() * 2000);
    const [waitMs, runMs, threadMs] = [Math.random() * calls, Math.random() * 20 * calls, Math.random() * 20];
    return { ...load.methods[0]!, name, arrived: calls, completed: calls, waitMs, runMs, threadMs };
  });
  const states = names.map((name) => ({ ...load.states[0]!, name }));
  return { ...report, load: { ...load, methods, states } };
}

/** `second` is called for each second, and adds to the step what happened in it. */
export function record(
  lengthMs: number,
  second: (step: OpenStep, sinceStartMs: number, nowMs: number) => void,
  startMs = START_MS,
) {
  const step = new OpenStep(startMs);
  return Array.from({ length: lengthMs / HISTORY_STEP_MS }, (_, at) => {
    const endMs = (at + 1) * HISTORY_STEP_MS;
    for (let ms = at * HISTORY_STEP_MS; ms < endMs; ms += 1000) second(step, ms, startMs + ms);
    return step.close(startMs + endMs, TUNING, 'Auto');
  });
}

export function keeperOf(store = new HistoryStore()) {
  const commands: HistoryCommand[] = [];
  return { commands, command: async (it: HistoryCommand) => (commands.push(it), store.perform(it)) };
}
