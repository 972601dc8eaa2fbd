// A simulated pod that follows each call. Long calls of one length end in waves, which a fluid does not show.
import type { Report } from '../../../runtime/control/report.ts';
import type { Sizes } from '../../../runtime/control/settings.ts';
import { MethodHistory } from '../../../runtime/rpc/core/method-history.ts';
import { describeMethod } from '../../../runtime/rpc/core/running-calls.ts';
import { QUEUED_FOR_EACH_HANDLER, SimulatedPod, type Workload } from './queueing.ts';

const STEP_MS = 10;

/** Calls come evenly and only wait. `deadlineMs` is the timeout that their method declares, and none may reach it. */
export class TimedPod {
  readonly #history = new MethodHistory();
  #running: { startedAt: number; endsAt: number }[] = [];
  #queued = 0;
  #due = 0;
  #now = 0;
  /** When each server of the dependency is next free, the earliest first. */
  readonly #freeAt: number[] | undefined;

  /** With `servers`, the dependency serves so many calls at once, and the others in their order. */
  constructor(servers?: number) {
    this.#freeAt = servers === undefined ? undefined : Array<number>(servers).fill(0);
  }

  run(sizes: Sizes, load: Workload, windowMs: number, sinceResizeMs: number): Report {
    const sums = { arrived: 0, refused: 0, completed: 0, busyMs: 0, waitMs: 0, peak: 0 };
    let runMs = 0;
    for (let time = 0; time < windowMs; time += STEP_MS) {
      const now = (this.#now += STEP_MS);
      const { ended = [], left = [] } = Object.groupBy(this.#running, (it) =>
        it.endsAt <= now ? 'ended' : 'left',
      );
      for (const { startedAt } of ended) {
        this.#history.noteSuccess(startedAt, now);
        runMs += now - startedAt;
      }
      this.#running = left;
      sums.completed += ended.length;
      for (this.#due += (load.perSecond * STEP_MS) / 1000; this.#due >= 1; this.#due--) {
        sums.arrived++;
        if (this.#queued < QUEUED_FOR_EACH_HANDLER * sizes.handlers) this.#queued++;
        else sums.refused++;
      }
      for (; this.#queued > 0 && left.length < sizes.handlers; this.#queued--) {
        this.#history.noteStart(now);
        left.push({ startedAt: now, endsAt: this.#serve(load.waitMs!(left.length)) });
      }
      sums.busyMs += left.length * STEP_MS;
      sums.waitMs += this.#queued * STEP_MS;
      sums.peak = Math.max(sums.peak, left.length + this.#queued);
    }
    const report = new SimulatedPod().run(sizes, { perSecond: 1e6 }, 2, sinceResizeMs);
    const { executors, methods } = report.load;
    const { arrived, completed, refused: unserved } = sums;
    const counts = { ...sums, late: 0, gatedMs: 0, running: this.#running.length, queued: this.#queued };
    const method = {
      name: 'work',
      isStreaming: false,
      readsStream: false,
      isExclusive: false,
      timeoutMs: load.deadlineMs,
    };
    const calls = this.#running.map((it) => ({
      ...it,
      isAnswered: false,
      hasStreamed: false,
      onThreadMs: 0,
      blockedMs: 0,
      isHeldUp: false,
    }));
    return {
      ...report,
      windowMs,
      load: {
        ...report.load,
        executors: executors.with(0, { ...executors[0]!, ...counts }),
        methods: [{ ...methods[0]!, arrived, completed, unserved, late: 0, runMs, waitMs: 0, threadMs: 0 }],
        states: [describeMethod(method, this.#history, calls, this.#now)],
        ioThreads: [0],
        workers: [0],
        usedCores: 0,
        workerCores: 0,
      },
    };
  }

  /** Returns when the call ends. */
  #serve(ms: number): number {
    const endsAt = Math.max(this.#now, this.#freeAt?.shift() ?? 0) + ms;
    this.#freeAt?.push(endsAt);
    this.#freeAt?.sort((a, b) => a - b);
    return endsAt;
  }
}
