/** Far below the silence that counts as a failure, even on a small share of a core. */
const BUDGET_MS = 20;

/** Keeps input from filling a turn of the event loop, so that heartbeats and acknowledgements go on under any load. */
class TurnBudget {
  #endsAtMs: number | undefined;
  #waiting: (() => void)[] = [];

  /** Asking starts the clock for this turn. */
  isSpent(nowMs = performance.now()): boolean {
    if (this.#endsAtMs !== undefined) return nowMs > this.#endsAtMs;
    this.#endsAtMs = nowMs + BUDGET_MS;
    setImmediate(this.#renew);
    return false;
  }

  /** For after `isSpent` has said so. */
  whenRenewed(work: () => void): void {
    this.#waiting.push(work);
  }

  readonly #renew = (): void => {
    this.#endsAtMs = undefined;
    // Those that get no time keep their places, ahead of any that has had some and asks again.
    let done = 0;
    for (const { length } = this.#waiting; done < length && !this.isSpent();) this.#waiting[done++]!();
    this.#waiting = this.#waiting.slice(done);
  };
}

/** Each thread has its own. */
export const turnBudget = new TurnBudget();
