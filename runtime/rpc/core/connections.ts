import type { Reply } from '../model/messages.ts';
import type { Connection } from './rpc-call.ts';

const CANCEL = { type: 'abort', cause: 'Cancel' } as const;

/** Tracks the connections that have made calls, on every IO thread. */
export class Connections {
  readonly #byThread = new Map<number, Map<number, Connection>>();
  readonly #reply: (threadId: number, reply: Reply) => void;
  #nextKey = 0;

  constructor(reply: (threadId: number, reply: Reply) => void) {
    this.#reply = reply;
  }

  find(threadId: number, id: number): Connection | undefined {
    return this.#byThread.get(threadId)?.get(id);
  }

  open(threadId: number, id: number): Connection {
    const connection = {
      key: this.#nextKey++,
      id,
      calls: [],
      reply: (reply: Reply) => this.#reply(threadId, reply),
    };
    this.#byThread.set(
      threadId,
      (this.#byThread.get(threadId) ?? new Map<number, Connection>()).set(id, connection),
    );
    return connection;
  }

  close(threadId: number, id: number): void {
    const calls = this.find(threadId, id)?.calls ?? [];
    // Waiting calls are cancelled first, so that a handler that is freed here cannot pass to one of them.
    for (const call of calls) if (call?.state === 'Queued') call.signal(CANCEL);
    for (const call of calls) call?.signal(CANCEL);
    this.#byThread.get(threadId)?.delete(id);
  }

  closeAll(threadId: number): void {
    for (const id of this.#byThread.get(threadId)?.keys() ?? []) this.close(threadId, id);
    this.#byThread.delete(threadId);
  }
}
