import type { Relayed } from '../model/client-calls.ts';
import type { Clock } from '../model/clock.ts';
import { Overload, Refusal } from '../model/failure.ts';
import { STATELESS, deliveredBytes, isGrpcConnection } from '../model/messages.ts';
import type { Answer, CallRequest, Push, Reply } from '../model/messages.ts';
import type { DeliveryCredit } from './delivery-credit.ts';

const MAX_QUESTIONS = 1024;
const ANSWER_TIMEOUT_MS = 10_000;
const MAX_MEMBERSHIPS = 1024;

/** Ends a call whose answer nobody can receive. */
export class ConnectionClosedError extends Refusal {
  constructor() {
    super('Offline', 'the connection of the client has closed');
  }
}

interface Asker {
  readonly clientId: string;
  readonly user: string;
}

export interface ConnectionParts {
  readonly clock: Clock;
  readonly credit: DeliveryCredit;
  /** Takes a reply to the front end that has the socket. */
  readonly reply: (reply: Reply) => void;
}

/**
 * Owns everything that a member keeps for one connection of a client, and gives it all back when that closes. It
 * lasts through elections, whatever role the member has.
 */
export class ClientConnection {
  /** No other connection of this member has had it. */
  readonly id: number;
  /** What the connection's front end calls it. */
  readonly number: number;
  readonly credit: DeliveryCredit;
  readonly reply: (reply: Reply) => void;
  readonly #clock: Clock;
  /** These three are made when they are first needed, since a producer's connection has no use for them. */
  #memberships: Map<string, Asker> | undefined;
  #questions: Map<number, (answer: Relayed) => void> | undefined;
  #closeListeners: Set<() => void> | undefined;
  #lastQuestion = 0;
  #isClosed = false;

  constructor(id: number, number: number, { clock, credit, reply }: ConnectionParts) {
    this.id = id;
    this.number = number;
    this.credit = credit;
    this.reply = reply;
    this.#clock = clock;
  }

  get isClosed(): boolean {
    return this.#isClosed;
  }

  /** It carries the calls of no one client, so nothing can be pushed to it. */
  get isStateless(): boolean {
    return this.number === STATELESS;
  }

  get takesPushes(): boolean {
    return !this.isStateless && !isGrpcConnection(this.number);
  }

  /** The consumer groups that it has asked to be in, each with who asked. */
  get memberships(): Map<string, Asker> {
    return (this.#memberships ??= new Map());
  }

  /** How many held calls, open questions and the like it has. */
  get resourceCount(): number {
    return this.#closeListeners?.size ?? 0;
  }

  /** `release` runs when the connection closes, unless the returned function is called first. */
  onClose(release: () => void): () => void {
    if (this.#isClosed) throw new ConnectionClosedError();
    const listeners = (this.#closeListeners ??= new Set()).add(release);
    return () => listeners.delete(release);
  }

  /** Remembers the groups that a call joins or leaves, on whichever member serves it. */
  noteMemberships({ operation, user }: CallRequest): void {
    if (operation.type === 'leave' && operation.group) this.memberships.delete(operation.group);
    if (operation.type !== 'heartbeat' || this.isStateless) return;
    for (const { group } of operation.memberships)
      if (this.memberships.size < MAX_MEMBERSHIPS)
        this.memberships.set(group, { clientId: operation.client.clientId, user });
  }

  /** An answer's messages use credit until the front end says that they are `sent`. */
  answer(ticket: number, answer: Answer, isRelayed?: boolean): void {
    if (this.#isClosed) return;
    const bytes = deliveredBytes(answer);
    if (bytes > 0) this.credit.add(bytes);
    this.reply({ type: 'answer', connection: this.number, ticket, answer, isRelayed });
  }

  push(push: Push): void {
    if (!this.#isClosed) this.reply({ type: 'push', connection: this.number, push });
  }

  /** Sends the client a request, and resolves to its response. */
  async ask(question: Relayed): Promise<Relayed> {
    const questions = (this.#questions ??= new Map());
    if (questions.size >= MAX_QUESTIONS)
      throw new Overload(`the client has ${MAX_QUESTIONS} questions to answer already`);
    const id = ++this.#lastQuestion;
    const { promise, resolve, reject } = Promise.withResolvers<Relayed>();
    const forget = this.onClose(() => reject(new ConnectionClosedError()));
    const timeout = this.#clock.after(ANSWER_TIMEOUT_MS, () =>
      reject(new Refusal('Offline', `the client did not answer within ${ANSWER_TIMEOUT_MS} ms`)),
    );
    questions.set(id, resolve);
    this.push({ kind: 'question', id, question });
    try {
      return await promise;
    } finally {
      forget();
      timeout.cancel();
      questions.delete(id);
    }
  }

  /** The client has responded to a question. */
  told(id: number, answer: Relayed): void {
    this.#questions?.get(id)?.(answer);
  }

  close(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    for (const release of this.#closeListeners ?? []) release();
    this.#closeListeners?.clear();
    this.credit.close();
  }
}
