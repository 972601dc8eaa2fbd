import { turnBudget } from '../io/turn-budget.ts';

/** Runs one connection's work in order, within the turn budget. It has one place among those who wait for time. */
export class TurnQueue {
  #steps: (() => void)[] = [];
  #isWaiting = false;
  #isPaused = false;

  /** Whether work may be done now, ahead of nothing that was added. */
  get isClear(): boolean {
    return this.#steps.length === 0 && !this.#isPaused && !turnBudget.isSpent();
  }

  /** For after `isClear` has said no. */
  add(step: () => void): void {
    this.#steps.push(step);
    this.#work();
  }

  pause(): void {
    this.#isPaused = true;
  }

  resume(): void {
    this.#isPaused = false;
    this.#work();
  }

  #work(): void {
    if (this.#isWaiting) return;
    // A step may add another, which this loop then runs.
    this.#isWaiting = true;
    let done = 0;
    while (done < this.#steps.length && !this.#isPaused && !turnBudget.isSpent()) this.#steps[done++]!();
    if (done > 0) this.#steps = this.#steps.slice(done);
    this.#isWaiting = this.#steps.length > 0 && !this.#isPaused;
    if (this.#isWaiting) turnBudget.whenRenewed(this.#renewed);
  }

  readonly #renewed = (): void => {
    this.#isWaiting = false;
    this.#work();
  };
}
