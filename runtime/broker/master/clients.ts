import type { Relayed } from '../model/admin-calls.ts';
import type { Heartbeat } from '../model/client-calls.ts';
import { Refusal } from '../model/failure.ts';
import { STATELESS } from '../model/messages.ts';
import type { Params, Push, Reply } from '../model/messages.ts';
import { quote } from '../model/names.ts';
import { callerKey } from './broker-call.ts';
import type { Caller } from './broker-call.ts';
import type { PreparedMessage } from '../model/shard-state.ts';
import type { Users } from '../features/access.ts';
import type { Journal } from '../features/journal.ts';
import type { Clock } from '../model/clock.ts';
import type { Origin } from './master-parts.ts';

const MAX_PRODUCER_GROUPS = 1024;
const MAX_QUESTIONS = 4096;
const ANSWER_TIMEOUT_MS = 10_000;

interface Dependencies {
  readonly journal: Journal;
  readonly clock: Clock;
  readonly users: () => Users;
  readonly reply: (threadId: number, reply: Reply) => void;
}

export interface Client {
  origin: Origin;
  heartbeat?: Heartbeat;
  readonly producerGroups: Set<string>;
}

/** The connections that have said who they are, and the ways to speak to them unasked. */
export class Clients {
  readonly #parts: Dependencies;
  readonly #clients = new Map<number, Client>();
  readonly #questions = new Map<number, { key: number; resolve: (answer: Relayed) => void }>();
  #lastQuestion = 0;

  constructor(parts: Dependencies) {
    this.#parts = parts;
  }

  all(): Client[] {
    return [...this.#clients.values()];
  }

  find(caller: Caller): Client | undefined {
    return this.#clients.get(callerKey(caller));
  }

  withKey(key: number): Client | undefined {
    return this.#clients.get(key);
  }

  note(origin: Origin, heartbeat: Heartbeat): void {
    this.#ensure(origin).heartbeat = heartbeat;
    for (const group of heartbeat.producerGroups) this.addProducer(origin, group);
  }

  addProducer(origin: Origin, group: string): void {
    if (origin.connection === STATELESS) return;
    const { producerGroups } = this.#ensure(origin);
    if (producerGroups.size < MAX_PRODUCER_GROUPS) producerGroups.add(group);
  }

  remove(caller: Caller): void {
    this.#clients.delete(callerKey(caller));
  }

  /** Makes a function that picks one of the producers who may end a transaction. */
  producerFinder(): (prepared: PreparedMessage, topic: string) => Origin | undefined {
    const { journal, users } = this.#parts;
    const pairs = this.all().flatMap(({ origin, producerGroups }) =>
      [...producerGroups].map((group) => ({ group, origin })),
    );
    const byGroup = Map.groupBy(pairs, ({ group }) => group);
    return ({ producerGroup, user }, topic) => {
      const allowed = byGroup
        .get(producerGroup)
        ?.filter(({ origin }) => users().get(origin.access.user).mayEnd(journal.state, topic, user));
      return allowed?.[Math.floor(this.#parts.clock.random() * allowed.length)]?.origin;
    };
  }

  push({ threadId, connection }: Caller, push: Push): void {
    this.#parts.reply(threadId, { type: 'push', connection, push });
  }

  async ask(caller: Caller, question: Relayed): Promise<Relayed> {
    if (this.#questions.size >= MAX_QUESTIONS)
      throw new Refusal('Unavailable', `[OVERLOAD] ${MAX_QUESTIONS} questions to clients are open already`);
    const id = ++this.#lastQuestion;
    const { promise, resolve, reject } = Promise.withResolvers<Relayed>();
    const giveUp = (): void =>
      reject(new Refusal('Offline', `the client did not answer within ${ANSWER_TIMEOUT_MS} ms`));
    const timer = this.#parts.clock.after(ANSWER_TIMEOUT_MS, giveUp);
    this.#questions.set(id, { key: callerKey(caller), resolve });
    this.push(caller, { kind: 'question', id, question });
    try {
      return await promise;
    } finally {
      timer.cancel();
      this.#questions.delete(id);
    }
  }

  /** Replies are not stored: only the process that asked can use one. */
  async reply({ clientId, message }: Params<'reply'>, { access }: Origin): Promise<void> {
    access.checkConsumer();
    const requester = this.#clients.values().find(({ heartbeat }) => heartbeat?.client.clientId === clientId);
    if (!requester)
      throw new Refusal('NotFound', `the client ${quote(clientId)} that made the request is not connected`);
    const { code, remark } = await this.ask(requester.origin, message);
    if (code !== 0)
      throw new Refusal(
        'NotFound',
        `the client that made the request refused the reply: ${quote(remark ?? '')}`,
      );
  }

  told(caller: Caller, id: number, answer: Relayed): void {
    const question = this.#questions.get(id);
    if (question?.key === callerKey(caller)) question.resolve(answer);
  }

  #ensure(origin: Origin): Client {
    const client = this.find(origin) ?? { origin, producerGroups: new Set<string>() };
    client.origin = origin;
    this.#clients.set(callerKey(origin), client);
    return client;
  }
}
