import { toProblem } from '../../control/report.ts';
import type { Delivery, TransactionEnd } from '../model/client-calls.ts';
import { Refusal } from '../model/failure.ts';
import type { Params } from '../model/messages.ts';
import { ABANDONED_TOPIC } from '../model/names.ts';
import { copyMessage, toRecord } from '../model/message-record.ts';
import type { Message, Placement } from '../model/message-record.ts';
import { Property, withOptionalProperties, withProperties } from '../model/properties.ts';
import type { PreparedMessage, AppendedQueue } from '../model/shard-state.ts';
import { RecordType } from '../model/record.ts';
import { isLost } from '../storage/repairs.ts';
import { BackgroundTask } from './background-task.ts';
import type { Clients } from './clients.ts';
import { MAX_TRANSACTION_AGE_MS } from '../features/deferral.ts';
import type { CallContext } from './call-context.ts';
import type { MasterParts } from './master-parts.ts';
import { prepare, producerGroupOf } from '../features/transactions.ts';
import { ensureTopic } from '../features/topics.ts';

const CHECK_INTERVAL_MS = 30_000;
const MAX_CHECKS = 15;
/** For each tick, since a producer queues only so many. */
const CHECK_ROUND = { count: 256, bytes: 4 * 1024 * 1024 };
const TransactionFlag = { mask: 0xc, commit: 0x8 } as const;

/** Keeps prepared messages out of their queues until their producers commit them, and asks about those that linger. */
export class Transactions {
  readonly #parts: MasterParts;
  readonly #clients: Clients;
  readonly #task: BackgroundTask;

  constructor(parts: MasterParts, clients: Clients) {
    this.#parts = parts;
    this.#clients = clients;
    this.#task = new BackgroundTask(parts, 'checking transactions', () => this.#checkDue());
  }

  /** Returns its id. */
  begin(message: Message, queue: AppendedQueue, dueMs: number, call: CallContext): number {
    const { journal, clock } = this.#parts;
    const id = prepare(journal, message, queue, { dueMs, user: call.access.user }, clock.wallMs());
    // Its first heartbeat may be 30 s away.
    this.#clients.addProducer(call, producerGroupOf(message));
    return id;
  }

  /** One that has ended already is no error: an answer to a check may cross the producer's own. */
  async end({ id, producerGroup, outcome }: TransactionEnd, { access }: CallContext): Promise<void> {
    const { journal } = this.#parts;
    const prepared = journal.state.preparedMessages.get(id);
    if (!prepared || prepared.isCommitted || outcome === 'Unknown') return;
    if (prepared.producerGroup !== producerGroup)
      throw new Refusal('Forbidden', 'the transaction belongs to another producer group');
    const topic = this.#topicOf(prepared);
    if (topic && !access.mayEnd(journal.state, topic, prepared.user))
      throw new Refusal('Forbidden', 'the transaction belongs to another user');
    if (outcome === 'Commit') await journal.move(() => this.#commit(prepared));
    else journal.record({ kind: 'rolledBack', id });
    await journal.acknowledged();
  }

  /** Such producers have their topic for a group. */
  takeCheck({ topics }: Params<'takeCheck'>, call: CallContext): Promise<Delivery> {
    const { journal } = this.#parts;
    const [wanted, nowMs] = [new Set(topics), this.#parts.clock.wallMs()];
    const prepared = journal.state.preparedMessages.values().find((it) => {
      const isDue = it.dueMs <= nowMs && it.checks < MAX_CHECKS && !it.isCommitted;
      const isOfTopic = wanted.has(it.producerGroup) && this.#topicOf(it) === it.producerGroup;
      return isDue && isOfTopic && call.access.mayEnd(journal.state, it.producerGroup, it.user);
    });
    return call.deliver('Read', async (admit) => {
      let found: Delivery = { topic: '', records: new Uint8Array(), logOffsets: [] };
      if (prepared && admit(prepared.size))
        await this.#check(prepared, prepared.producerGroup, (it) => (found = it));
      return found;
    });
  }

  tick(): void {
    if (this.#parts.journal.state.preparedMessages.size > 0) this.#task.request();
  }

  bytesBetween(from: number, to: number): number {
    return this.#between(from, to).reduce((sum, { size }) => sum + size, 0);
  }

  /** Copies the prepared messages before `offset` to the end of the log. */
  async carryForward(offset: number): Promise<void> {
    const { journal } = this.#parts;
    for (const prepared of this.#between(0, offset)) {
      await this.#withMessage(prepared, (message, queue) =>
        journal.append(RecordType.prepared, message, queue, message.storedAtMs, prepared),
      );
    }
  }

  #between(from: number, to: number): PreparedMessage[] {
    return [...this.#parts.journal.state.preparedMessages.values()].filter(
      ({ offset }) => offset >= from && offset < to,
    );
  }

  #topicOf({ topicId }: PreparedMessage): string | undefined {
    return this.#parts.journal.state.topicsById.get(topicId)?.name;
  }

  /** With `abandonedFrom`, the message goes where only an administrator sees it. */
  #commit(prepared: PreparedMessage, abandonedFrom?: string): Promise<void> {
    const { journal } = this.#parts;
    return this.#withMessage(prepared, (message, queue) => {
      // The request is one-way, so a refusal would never reach the producer.
      if (journal.findNoRoom('move', prepared.size))
        return abandonedFrom ? undefined : journal.record({ kind: 'decided', id: prepared.id });
      const changes = {
        // An administrator sends an abandoned message again as it is, and it must not open a transaction then.
        [Property.isTransactional]: abandonedFrom ? undefined : 'true',
        [Property.user]: undefined,
        [Property.realTopic]: abandonedFrom,
      };
      const committed = {
        ...message,
        properties: withProperties(message.properties, changes),
        systemFlag: (message.systemFlag & ~TransactionFlag.mask) | TransactionFlag.commit,
      };
      const target = abandonedFrom ? ensureTopic(journal, ABANDONED_TOPIC).queues[0]! : queue;
      journal.append(RecordType.committed, committed, target, this.#parts.clock.wallMs(), prepared);
    });
  }

  async #checkDue(): Promise<void> {
    const { journal, replica } = this.#parts;
    const nowMs = this.#parts.clock.wallMs();
    const due = journal.state.preparedMessages
      .values()
      .filter(({ dueMs }) => dueMs <= nowMs)
      .toArray();
    if (due.length === 0 || !replica.writable) return;
    const findProducer = this.#clients.producerFinder();
    let { count, bytes } = CHECK_ROUND;
    for (const prepared of due) {
      const step = this.#nextStep(prepared, findProducer);
      if (!step) continue;
      await step;
      if (--count === 0 || (bytes -= prepared.size) <= 0) return;
    }
  }

  /** Undefined if it has to wait, for a producer or for room. */
  #nextStep(
    prepared: PreparedMessage,
    findProducer: ReturnType<Clients['producerFinder']>,
  ): Promise<void> | undefined {
    const topic = this.#topicOf(prepared);
    const hasRoom = !this.#parts.journal.findNoRoom('move', prepared.size);
    if (!topic || prepared.isCommitted) return hasRoom || !topic ? this.#commit(prepared) : undefined;
    const producer = findProducer(prepared, topic);
    if (prepared.checks < MAX_CHECKS && producer)
      return this.#check(prepared, topic, (it) =>
        producer.push({ kind: 'checkTransaction', id: prepared.id, prepared: it }),
      );
    const isSpent =
      prepared.checks >= MAX_CHECKS ||
      this.#parts.clock.wallMs() - prepared.storedAtMs > MAX_TRANSACTION_AGE_MS;
    return isSpent && hasRoom ? this.#abandon(prepared, topic) : undefined;
  }

  #check(prepared: PreparedMessage, topic: string, ask: (prepared: Delivery) => void): Promise<void> {
    const { journal } = this.#parts;
    const { id } = prepared;
    return this.#withMessage(prepared, (message) => {
      // Another producer may have been given it during the read.
      if (journal.state.preparedMessages.get(id)?.checks !== prepared.checks) return;
      journal.checkRoom('bookkeeping');
      journal.record({ kind: 'checked', id, dueMs: this.#parts.clock.wallMs() + CHECK_INTERVAL_MS });
      const properties = withOptionalProperties(
        withProperties(message.properties, { [Property.user]: undefined }),
        {
          [Property.transactionChecks]: String(prepared.checks + 1),
          [Property.realTopic]: topic,
          [Property.realQueueId]: String(message.queueId),
        },
      );
      ask({ topic, records: toRecord({ ...message, properties }), logOffsets: [id] });
    });
  }

  async #abandon(prepared: PreparedMessage, topic: string): Promise<void> {
    await this.#commit(prepared, topic);
    const what = `producer group ${prepared.producerGroup} never ended a transaction on ${topic}`;
    this.#parts.warn(toProblem('TransactionAbandoned', `${what}; its message is in ${ABANDONED_TOPIC}`));
  }

  /** Calls `use` if the transaction is still open after the read. One whose topic or record is gone is rolled back. */
  async #withMessage(
    { id }: PreparedMessage,
    use: (message: Message & Placement, queue: AppendedQueue) => void,
  ): Promise<void> {
    const { journal, store, warn } = this.#parts;
    const prepared = journal.state.preparedMessages.get(id);
    if (!prepared) return;
    const [record] = await store.reader.read([prepared]).catch((error: unknown) => {
      if (!isLost(error)) throw error;
      warn(toProblem('MessageLost', `a transaction is rolled back: ${error.message}`));
      return [];
    });
    if (!journal.state.preparedMessages.has(id)) return;
    const message = record && copyMessage(record.bytes);
    const queue = message && journal.state.topicsById.get(message.topicId)?.queues[message.queueId];
    if (message && queue) use(message, queue);
    else journal.record({ kind: 'rolledBack', id });
  }
}
