import { SILENCE_LIMIT_MS } from '../../control/shard.ts';
import type { Clock } from '../model/clock.ts';
import { TICK_MS } from '../replication/protocol.ts';

/** A member that runs sees a tick or a call much more often than this. */
const STALL_MS = 2.5 * TICK_MS;
/** A recovery is counted in steps, so that it has enough turns of the event loop even on a busy machine. */
const STEP_MS = 20;
const STALLED_MS_PER_STEP = 200;
/** A step that is overdue runs before any input is read, so one is not enough. */
const MIN_STEPS = 2;
const MAX_STEPS = 15;

/**
 * Notices that the process has not run for a while. What it reads next may have lain in the kernel's buffers all that
 * time, often with the caller's close right behind it. So a short recovery follows, in which input is read but not
 * acted on.
 */
export class StallWatch {
  readonly #clock: Clock;
  readonly #onRecovered: () => void;
  #lastRanAtMs: number;
  #stalledAtMs = 0;
  #stepsLeft = 0;

  constructor(clock: Clock, onRecovered: () => void) {
    this.#clock = clock;
    this.#onRecovered = onRecovered;
    this.#lastRanAtMs = clock.monotonicMs();
  }

  get isRecovering(): boolean {
    return this.#stepsLeft > 0;
  }

  /** How long a call that is read now may have waited unread. */
  get unreadMs(): number {
    return this.isRecovering ? this.#lastRanAtMs - this.#stalledAtMs : 0;
  }

  /** Returns the monotonic time. It must be called with every tick, and before acting on a call. */
  check(): number {
    const nowMs = this.#clock.monotonicMs();
    const gapMs = nowMs - this.#lastRanAtMs;
    if (gapMs > STALL_MS) {
      if (!this.isRecovering) {
        this.#stalledAtMs = this.#lastRanAtMs;
        this.#clock.after(STEP_MS, () => this.#step());
      }
      // A throttled process stalls again and again, and would serve nothing if each stall began its recovery anew.
      const isThrottled = this.isRecovering && gapMs < SILENCE_LIMIT_MS;
      const steps = isThrottled ? MIN_STEPS : Math.min(MAX_STEPS, Math.ceil(gapMs / STALLED_MS_PER_STEP));
      this.#stepsLeft = Math.max(this.#stepsLeft, steps);
    }
    return (this.#lastRanAtMs = nowMs);
  }

  #step(): void {
    this.check();
    if (--this.#stepsLeft > 0) this.#clock.after(STEP_MS, () => this.#step());
    else this.#onRecovered();
  }
}
