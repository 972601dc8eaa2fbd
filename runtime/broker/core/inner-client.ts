import { Tickets } from '../../io/tickets.ts';
import type { Answer, CallRequest, Reply, Request } from '../model/messages.ts';
import { STATELESS, deliveredBytes } from '../model/messages.ts';

export type InnerCall = Pick<CallRequest, 'operation' | 'user' | 'bytes' | 'shard' | 'deadlineMs'>;

/** Makes calls that have no socket, for commands and for other members. They reach the master wherever it is. */
export class InnerClient {
  readonly #submit: (request: Request) => void;
  readonly #connection: number;
  readonly #waiting = new Tickets<(answer: Answer) => void>();

  constructor(submit: (request: Request) => void, connection = STATELESS) {
    this.#submit = submit;
    this.#connection = connection;
  }

  async call({ operation, user, bytes, shard, deadlineMs }: InnerCall): Promise<Answer> {
    const answer = await new Promise<Answer>((resolve) => {
      const ticket = this.#waiting.add(resolve);
      this.#submit({
        type: 'call',
        connection: this.#connection,
        ticket,
        bytes,
        user,
        operation,
        shard,
        deadlineMs,
      });
    });
    const delivered = deliveredBytes(answer);
    if (delivered > 0) this.#submit({ type: 'sent', connection: this.#connection, bytes: delivered });
    return answer;
  }

  receive(reply: Reply): void {
    if (reply.type !== 'answer') return;
    this.#waiting.take(reply.ticket)?.(reply.answer);
  }
}
