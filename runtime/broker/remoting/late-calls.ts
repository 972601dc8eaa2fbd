import { SHORTEST_TIMEOUT_MS } from '../model/messages.ts';
import type { CallRequest } from '../model/messages.ts';

/** This is enough to read what the kernel holds for a socket. */
const HOLD_MS = 50;

/**
 * Passes on one connection's calls. Those that are read after a long pause are held for a moment first, since their
 * client may have timed out meanwhile, and its close then lies right behind them. A client that still waits loses none.
 */
export class LateCalls {
  readonly #submit: (call: CallRequest) => void;
  #pausedAtMs: number | undefined;
  #isNextLate = false;
  #held: CallRequest[] = [];

  constructor(submit: (call: CallRequest) => void) {
    this.#submit = submit;
  }

  setPaused(isPaused: boolean): void {
    if (isPaused) return void (this.#pausedAtMs ??= performance.now());
    if (this.#pausedAtMs === undefined) return;
    this.#isNextLate ||= performance.now() - this.#pausedAtMs > SHORTEST_TIMEOUT_MS;
    this.#pausedAtMs = undefined;
  }

  submit(call: CallRequest): void {
    if (!this.#isNextLate && this.#held.length === 0) return this.#submit(call);
    this.#isNextLate = false;
    if (this.#held.push(call) === 1) setTimeout(() => this.#release(), HOLD_MS);
  }

  close(): void {
    this.#held = this.#held.filter(({ outlivesConnection }) => outlivesConnection);
    this.#release();
  }

  #release(): void {
    for (const call of this.#held.splice(0)) this.#submit(call);
  }
}
