import { Tickets } from '../../io/tickets.ts';
import { deliveredBytes } from '../model/messages.ts';
import type { Answer, CallRequest, Request } from '../model/messages.ts';

type OnAnswer = (answer: Answer) => void;
export type CoreCall = Pick<CallRequest, 'operation' | 'user' | 'bytes' | 'shard' | 'deadlineMs'>;

/** A call that has been put to the core. */
export interface Question {
  /** It is undefined once the call is answered or cancelled, since the number may then be given to another call. */
  ticket: number | undefined;
  /** How many calls of the client it stands for. */
  readonly count: number;
  readonly onAnswer: OnAnswer;
}

/** One connection as the core knows it. Its calls reach the master wherever that is. */
export class CoreConnection {
  readonly #number: number;
  readonly #submit: (request: Request) => void;
  readonly #onClosed: () => void;
  readonly #unanswered = new Tickets<Question>();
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

  /** The answer's delivery credit stays taken until `sent` is called. */
  call({ operation, user, bytes, shard, deadlineMs }: CoreCall, onAnswer: OnAnswer, count = 1): Question {
    const question: Question = { ticket: undefined, count, onAnswer };
    const ticket = (question.ticket = this.#unanswered.add(question));
    const connection = this.#number;
    this.#submit({ type: 'call', connection, ticket, bytes, user, operation, shard, deadlineMs });
    return question;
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

  cancel(question: Question): void {
    const { ticket } = question;
    question.ticket = undefined;
    if (ticket !== undefined) this.#submit({ type: 'cancel', connection: this.#number, ticket });
  }

  sent(bytes: number): void {
    if (bytes > 0 && !this.#isClosed) this.#submit({ type: 'sent', connection: this.#number, bytes });
  }

  /** Returns how many calls of the client the answer is for. */
  answer(ticket: number, answer: Answer): number {
    const question = this.#unanswered.take(ticket);
    if (question) question.ticket = undefined;
    question?.onAnswer(answer);
    if (this.#isClosing) this.close();
    return question?.count ?? 0;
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
