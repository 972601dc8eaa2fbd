import { MAX_STREAK_GAP_MS, type Losses, type Streak } from '../../control/method-state.ts';
import { SLOW_CALL_MS } from '../../metrics/slow-calls.ts';
import { countLoss } from '../../scheduler/call.ts';
import { MethodTimes } from './method-times.ts';

/**
 * The longest call is remembered for one or two of these periods, so that an outage is not taken as normal for ever.
 */
const PERIOD_MS = 1_800_000;

/** Records how a method's calls have ended lately. A call succeeds if its caller gets a result or a 4xx in time. */
export class MethodHistory {
  /** These are the times of the method's successful calls. */
  readonly times = new MethodTimes();
  hasSucceeded = false;
  /**
   * This is true once a call has ended by itself with no error. A stream that its caller ends succeeds without that.
   */
  hasReturned = false;
  hasStreamed = false;
  firstStartedAt = Infinity;
  /** This is when the youngest successful call began. Running calls that began earlier have been overtaken. */
  overtakenBefore = -Infinity;
  failureCode: number | undefined = undefined;
  #longestMs = 0;
  #longestBeforeMs = 0;
  #periodFrom = 0;
  #succeededAt = -Infinity;
  /**
   * This is when the first call since the last success began. It is always a number, so that setting it allocates
   * nothing.
   */
  #askedAt = Infinity;
  #lastStartedAt = -Infinity;
  #streak: (Losses & { firstAt: number; lastAt: number; longestGapMs: number }) | undefined = undefined;

  get hasRun(): boolean {
    return this.firstStartedAt !== Infinity;
  }

  get longestMs(): number {
    return Math.max(this.#longestMs, this.#longestBeforeMs);
  }

  noteStart(now: number): void {
    // A long time with no calls is not time that the method has kept anyone waiting.
    if (now < this.#askedAt || now - this.#lastStartedAt > MAX_STREAK_GAP_MS) this.#askedAt = now;
    if (now < this.firstStartedAt) this.firstStartedAt = now;
    this.#lastStartedAt = now;
  }

  noteSuccess(startedAt: number, now: number): void {
    const heldMs = Math.max(0, now - startedAt);
    this.times.record(heldMs);
    if (now - this.#periodFrom > PERIOD_MS)
      [this.#periodFrom, this.#longestBeforeMs, this.#longestMs] = [now, this.#longestMs, 0];
    if (heldMs > this.#longestMs) this.#longestMs = heldMs;
    if (startedAt > this.overtakenBefore) this.overtakenBefore = startedAt;
    this.hasSucceeded = true;
    this.#succeededAt = now;
    this.#askedAt = Infinity;
    this.#streak = undefined;
  }

  noteLoss(loss: keyof Losses, now: number): void {
    if (!this.#streak || now - this.#streak.lastAt > MAX_STREAK_GAP_MS) {
      const none = { late: 0, lateOnThread: 0, lateHeldUp: 0, failed: 0 };
      this.#streak = { ...none, firstAt: now, lastAt: now, longestGapMs: 0 };
    }
    const streak = this.#streak;
    countLoss(streak, loss);
    streak.longestGapMs = Math.max(streak.longestGapMs, now - streak.lastAt);
    streak.lastAt = Math.max(streak.lastAt, now);
  }

  /** Returns how long the method has had calls and no success. `startedAt` is when its oldest running call began. */
  quietMs(startedAt: number, now: number): number {
    return Math.max(0, now - Math.max(this.#succeededAt, Math.min(startedAt, this.#askedAt)));
  }

  /** Tells whether a caller that left had waited unusually long. Only then is its leaving the server's fault. */
  hasKeptWaiting(since: number, now: number): boolean {
    const waitedMs = Math.max(now - since, this.quietMs(now, now));
    return waitedMs >= Math.max(SLOW_CALL_MS, this.times.expectedMs);
  }

  streak(now: number): Streak | undefined {
    if (!this.#streak || now - this.#streak.lastAt > 2 * MAX_STREAK_GAP_MS) return undefined;
    const { firstAt, lastAt, ...losses } = this.#streak;
    return { ...losses, forMs: now - firstAt, agoMs: now - lastAt };
  }
}
