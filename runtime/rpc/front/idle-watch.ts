import type { Socket } from 'node:net';
import { KEEP_ALIVE_TIMEOUT_MS } from '../model/limits.ts';

export const IDLE_LOOK_INTERVAL_MS = 10_000;

/** Closes an HTTP connection that has long been idle. Node's own timeout would make a timer for every request. */
export class IdleWatch {
  #bytes = -1;
  #idleMs = 0;

  /** Call this once in each interval. */
  look(socket: Socket, isAnswering: boolean): void {
    const bytes = socket.bytesRead + socket.bytesWritten;
    const isIdle = !isAnswering && socket.writableLength === 0 && bytes === this.#bytes;
    this.#bytes = bytes;
    this.#idleMs = isIdle ? this.#idleMs + IDLE_LOOK_INTERVAL_MS : 0;
    if (this.#idleMs > KEEP_ALIVE_TIMEOUT_MS) socket.destroy();
  }
}
