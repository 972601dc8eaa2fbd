import type { CallRequest, CallSource, Reply, SentCall } from '../model/messages.ts';
import type { Connection } from './rpc-call.ts';

const CANCEL = { type: 'abort', cause: 'Cancel' } as const;

export interface ClientConnection extends Connection {
  /** This is the origin of the connection's last call. */
  origin: CallSource | undefined;
}

export function withOrigin(sent: SentCall, from: ClientConnection): CallRequest {
  return [
    sent[0],
    sent[1],
    sent[2],
    sent[3],
    sent[4],
    sent[5],
    (from.origin = sent[6] ?? from.origin)!,
    sent[7],
  ];
}

/** Tracks the connections that have made calls, on every IO thread. */
export class Connections {
  readonly #byThread = new Map<number, Map<number, ClientConnection>>();
  readonly #reply: (threadId: number, reply: Reply) => void;
  #nextKey = 0;

  constructor(reply: (threadId: number, reply: Reply) => void) {
    this.#reply = reply;
  }

  find(threadId: number, id: number): ClientConnection | undefined {
    return this.#byThread.get(threadId)?.get(id);
  }

  open(threadId: number, id: number): ClientConnection {
    const connection = {
      key: this.#nextKey++,
      id,
      calls: [],
      origin: undefined,
      reply: (reply: Reply) => this.#reply(threadId, reply),
    };
    this.#byThread.set(
      threadId,
      (this.#byThread.get(threadId) ?? new Map<number, ClientConnection>()).set(id, connection),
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
