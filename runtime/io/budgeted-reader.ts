import type { Socket } from 'node:net';
import { turnBudget } from './turn-budget.ts';

/** Shorter pauses are how a busy socket is always read, and make no difference to a deadline. */
const LONG_PAUSE_MS = 500;
/** What piled up during a pause is read within this time. */
const BACKLOG_MS = 100;

/** Reads a socket within the thread's turn budget. A chunk that comes after that is spent waits for a later turn. */
export class BudgetedReader {
  /** How long the chunk that is being read may have waited behind a long pause, if there was one. */
  unreadMs: number | undefined;
  readonly #socket: Socket;
  #changedAtMs = 0;
  #backlogEndsAtMs = 0;
  #isPaused = false;
  #isDeferred = false;

  constructor(socket: Socket) {
    this.#socket = socket;
  }

  start(take: (chunk: Buffer, nowMs: number) => void): void {
    this.#socket.on('data', (chunk: Buffer) => {
      const nowMs = performance.now();
      if (nowMs > this.#backlogEndsAtMs) this.unreadMs = undefined;
      if (turnBudget.isSpent(nowMs)) this.#defer(chunk);
      else take(chunk, nowMs);
    });
  }

  setPaused(isPaused: boolean): void {
    if (isPaused !== this.#isPaused) this.#noteChange(isPaused);
    if (isPaused || this.#isDeferred) this.#socket.pause();
    else if (this.#socket.isPaused()) this.#socket.resume();
  }

  #noteChange(isPaused: boolean): void {
    const nowMs = performance.now();
    if (!isPaused && nowMs - this.#changedAtMs > LONG_PAUSE_MS) {
      this.unreadMs = nowMs - this.#changedAtMs;
      this.#backlogEndsAtMs = nowMs + BACKLOG_MS;
    }
    this.#isPaused = isPaused;
    this.#changedAtMs = nowMs;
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
