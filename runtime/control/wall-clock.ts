import { z } from 'zod';

/** Clocks that differ by no more than this agree, and a smaller jump is no step. */
export const CLOCK_TOLERANCE_MS = 2000;

/** What a process's clock says, and for how long it has run without a step. */
export const ClockReading = z.object({ wallMs: z.number(), steadyMs: z.number().min(0) });
export type ClockReading = z.infer<typeof ClockReading>;

/** Notices the steps of a wall clock, by comparing it with the monotonic one. */
export class StepDetector {
  #offsetMs = NaN;
  #steadySinceMs = 0;

  read(wallMs: number, monotonicMs: number): ClockReading {
    const offsetMs = wallMs - monotonicMs;
    if (!(Math.abs(offsetMs - this.#offsetMs) <= CLOCK_TOLERANCE_MS)) this.#steadySinceMs = monotonicMs;
    this.#offsetMs = offsetMs;
    return { wallMs, steadyMs: monotonicMs - this.#steadySinceMs };
  }
}
