import type { Answer, CallRequest, Reply, Request } from '../calls/messages.ts';
import { STATELESS, deliveredBytes } from '../calls/messages.ts';

/** Calls that begin inside the core come as if from a thread that does not exist. */
export const INNER_THREAD_ID = -1;

export type InnerCall = Pick<CallRequest, 'operation' | 'user' | 'bytes' | 'relays' | 'shard'>;

/** Makes calls for commands, for other members and for gRPC clients. They reach the master wherever it is. */
export class InnerClient {
  readonly #submit: (request: Request) => void;
  readonly #waiting = new Map<number, (answer: Answer) => void>();
  #lastTicket = 0;

  constructor(submit: (request: Request) => void) {
    this.#submit = submit;
  }

  async call({ relays = 0, ...call }: InnerCall): Promise<Answer> {
    const ticket = ++this.#lastTicket;
    const answer = await new Promise<Answer>((resolve) => {
      this.#waiting.set(ticket, resolve);
      this.#submit({ ...call, type: 'call', connection: STATELESS, ticket, relays });
    });
    const bytes = deliveredBytes(answer);
    if (bytes > 0) this.#submit({ type: 'sent', bytes });
    return answer;
  }

  receive(reply: Reply): void {
    if (reply.type !== 'answer') return;
    this.#waiting.get(reply.ticket)?.(reply.answer);
    this.#waiting.delete(reply.ticket);
  }
}
