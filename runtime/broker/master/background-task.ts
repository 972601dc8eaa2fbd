import { toProblem } from '../../control/report.ts';
import type { Problem } from '../../control/report.ts';
import type { Clock } from '../model/clock.ts';
import { Refusal } from '../model/failure.ts';
import { UnrepairedError } from '../storage/repairs.ts';

interface Dependencies {
  readonly journal: { readonly hasEnded: boolean };
  readonly clock: Clock;
  readonly warn: (problem: Problem) => void;
}

/** A master's background work: one run at a time, and one more if it was asked for meanwhile. */
export class BackgroundTask {
  readonly #parts: Dependencies;
  readonly #name: string;
  readonly #work: () => Promise<void>;
  #isRunning = false;
  #isWanted = false;
  #lastFault: string | undefined;

  constructor(parts: Dependencies, name: string, work: () => Promise<void>) {
    this.#parts = parts;
    this.#name = name;
    this.#work = work;
  }

  /** The work never starts before this has returned. */
  request(): void {
    this.#isWanted = true;
    if (this.#isRunning) return;
    this.#isRunning = true;
    this.#parts.clock.soon(() => void this.#run());
  }

  async #run(): Promise<void> {
    try {
      while (this.#isWanted && !this.#parts.journal.hasEnded) {
        this.#isWanted = false;
        await this.#work();
      }
    } catch (error) {
      this.#report(error as Error);
    }
    this.#isRunning = false;
  }

  /** The next tick tries again. Missing replicas, a full disk and damage have conditions of their own. */
  #report(error: Error): void {
    const isKnown =
      error instanceof Refusal || error instanceof UnrepairedError || this.#parts.journal.hasEnded;
    if (isKnown || error.message === this.#lastFault) return;
    this.#lastFault = error.message;
    this.#parts.warn(
      toProblem('UpkeepFailed', `${this.#name} failed, and will be tried again: ${error.message}`),
    );
  }
}
