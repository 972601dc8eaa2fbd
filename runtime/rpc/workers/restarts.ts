import { backoffMs } from '../../control/backoff.ts';
import { type Problem, toProblem } from '../../control/report.ts';

/**
 * The backoff after a crash stays short, because calls wait through it. While the module does not load, they are
 * refused instead.
 */
const AFTER_CRASH = { firstMs: 50, maxMs: 2000 };
const AFTER_LOAD_FAILURE = { firstMs: 500, maxMs: 30_000 };
/** Crashes further apart than this do not add up. */
const STABLE_MS = 10_000;
const CRASHES_UNTIL_ERRORED = 5;

/** Records one pool's failures, to decide when to start the next worker and what to report. */
export class Restarts {
  /** This says why the last worker to start did not load the module, while the pool is short of a worker. */
  loadProblem: Problem | undefined;
  #errored: Problem | undefined;
  #loadFailures = 0;
  #crashes = 0;
  #crashedAt = -Infinity;

  problem(now: number): Problem | undefined {
    return this.loadProblem ?? (now - this.#crashedAt < STABLE_MS ? this.#errored : undefined);
  }

  noteLoaded(): void {
    this.loadProblem = undefined;
    this.#loadFailures = 0;
  }

  /** Returns the delay before the next start. */
  noteLoadFailure(why: string): number {
    this.loadProblem = toProblem('ModuleLoadFailed', `the module did not load: ${why}`);
    return backoffMs(AFTER_LOAD_FAILURE, ++this.#loadFailures);
  }

  /** Returns the delay before the next start. */
  noteCrash(why: string, now: number): number {
    this.#crashes = now - this.#crashedAt < STABLE_MS ? this.#crashes + 1 : 1;
    this.#crashedAt = now;
    this.#errored =
      this.#crashes >= CRASHES_UNTIL_ERRORED
        ? toProblem('Errored', `its workers keep crashing: ${why}`)
        : undefined;
    return backoffMs(AFTER_CRASH, this.#crashes);
  }
}
