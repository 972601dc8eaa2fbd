import type { Socket } from 'node:net';
import { turnBudget } from './turn-budget.ts';

/** Reads a socket within the thread's turn budget. A chunk that comes after that is spent waits for a later turn. */
export class BudgetedReader {
  readonly #socket: Socket;
  #isPaused = false;
  #isDeferred = false;

  constructor(socket: Socket) {
    this.#socket = socket;
  }

  start(take: (chunk: Buffer, nowMs: number) => void): void {
    this.#socket.on('data', (chunk: Buffer) => {
      const nowMs = performance.now();
      if (turnBudget.isSpent(nowMs)) this.#defer(chunk);
      else take(chunk, nowMs);
    });
  }

  setPaused(isPaused: boolean): void {
    this.#isPaused = isPaused;
    if (isPaused || this.#isDeferred) this.#socket.pause();
    else if (this.#socket.isPaused()) this.#socket.resume();
  }

  #defer(chunk: Buffer): void {
    this.#isDeferred = true;
    this.#socket.pause().unshift(chunk);
    turnBudget.whenRenewed(() => {
      this.#isDeferred = false;
      // A socket that is only resumed emits its data a tick later, when others may have spent the budget again.
      if (!this.#isPaused && !this.#socket.destroyed) this.#socket.read();
      this.setPaused(this.#isPaused);
    });
  }
}
