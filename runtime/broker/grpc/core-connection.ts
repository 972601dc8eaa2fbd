import { Tickets } from '../../io/tickets.ts';
import { deliveredBytes } from '../model/messages.ts';
import type { Answer, CallRequest, Request } from '../model/messages.ts';

type OnAnswer = (answer: Answer) => void;
export type CoreCall = Pick<CallRequest, 'operation' | 'user' | 'bytes' | 'shard' | 'deadlineMs'>;

/** gRPC's connections have negative numbers in the core, so that they never meet those of remoting. */
export function isGrpcConnection(number: number): boolean {
  return number < 0;
}

/** One connection as the core knows it. Its calls reach the master wherever that is. */
export class CoreConnection {
  readonly #number: number;
  readonly #submit: (request: Request) => void;
  readonly #onClosed: () => void;
  readonly #unanswered = new Tickets<OnAnswer>();
  #isClosing = false;
  #isClosed = false;

  constructor(number: number, submit: (request: Request) => void, onClosed: () => void) {
    this.#number = number;
    this.#submit = submit;
    this.#onClosed = onClosed;
  }

  get isOpen(): boolean {
    return !this.#isClosing;
  }

  /** Returns the call's ticket. The answer's delivery credit stays taken until `sent` is called. */
  call({ operation, user, bytes, shard, deadlineMs }: CoreCall, onAnswer: OnAnswer): number {
    const ticket = this.#unanswered.add(onAnswer);
    const connection = this.#number;
    this.#submit({ type: 'call', connection, ticket, bytes, user, operation, shard, deadlineMs });
    return ticket;
  }

  /** For a call that no client waits for, whose answer therefore needs no credit. */
  ask(call: CoreCall): Promise<Answer> {
    return new Promise((resolve) =>
      this.call(call, (answer) => {
        this.sent(deliveredBytes(answer));
        resolve(answer);
      }),
    );
  }

  cancel(ticket: number): void {
    this.#submit({ type: 'cancel', connection: this.#number, ticket });
  }

  sent(bytes: number): void {
    if (bytes > 0 && !this.#isClosed) this.#submit({ type: 'sent', connection: this.#number, bytes });
  }

  answer(ticket: number, answer: Answer): void {
    this.#unanswered.take(ticket)?.(answer);
    if (this.#isClosing) this.close();
  }

  /** The core is told once every call is answered, because messages that were popped meanwhile must be given back. */
  close(): void {
    this.#isClosing = true;
    if (this.#unanswered.size > 0 || this.#isClosed) return;
    this.#isClosed = true;
    // A consumer belongs to its group by its heartbeats, on whichever connection, so the core must expect it back.
    this.#submit({ type: 'closed', connection: this.#number, isByClient: false });
    this.#onClosed();
  }
}
