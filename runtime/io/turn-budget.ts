/** This budget is far below the silence that counts as a failure, even on a small share of a core. */
const BUDGET_MS = 20;

/** Keeps input from filling a turn of the event loop, so that heartbeats and acknowledgements go on under any load. */
class TurnBudget {
  #endsAtMs: number | undefined;
  #waiting: (() => void)[] = [];

  /** Tells whether this turn's budget is used up. The first call in a turn starts its clock. */
  isSpent(nowMs = performance.now()): boolean {
    if (this.#endsAtMs !== undefined) return nowMs > this.#endsAtMs;
    this.#endsAtMs = nowMs + BUDGET_MS;
    setImmediate(this.#renew);
    return false;
  }

  /** Runs the work in a later turn. Call this only after `isSpent` has returned true. */
  whenRenewed(work: () => void): void {
    this.#waiting.push(work);
  }

  readonly #renew = (): void => {
    this.#endsAtMs = undefined;
    // Work that gets no time in this turn keeps its place, ahead of any that has had some and asks again.
    let done = 0;
    for (const { length } = this.#waiting; done < length && !this.isSpent();) this.#waiting[done++]!();
    this.#waiting = this.#waiting.slice(done);
  };
}

/** Each thread loads this module anew, and so has a budget of its own. */
export const turnBudget = new TurnBudget();
