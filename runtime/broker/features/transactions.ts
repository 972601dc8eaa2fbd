import type { Delivery, TransactionEnd } from '../model/client-calls.ts';
import { Refusal } from '../model/failure.ts';
import { toRecord } from '../model/message-record.ts';
import type { Message, Placement } from '../model/message-record.ts';
import { ABANDONED_TOPIC, checkProducerGroupName } from '../model/names.ts';
import { Property, findProperty, withOptionalProperties, withProperties } from '../model/properties.ts';
import { RecordType } from '../model/record.ts';
import type { AppendedQueue, PreparedMessage, ShardState } from '../model/shard-state.ts';
import type { Access } from './access.ts';
import type { Journal } from './journal.ts';
import { holdersOfTransaction, transactionBytes } from './state-usage.ts';
import { ensureTopic } from './topics.ts';

export const CHECK_INTERVAL_MS = 30_000;
/** The bits of RocketMQ's sysFlag that tell how a transaction ended. */
const TransactionFlag = { mask: 0xc, commit: 0x8 } as const;

/** A transaction that is still open after its message has been read. */
export interface OpenTransaction {
  readonly prepared: PreparedMessage;
  readonly message: Message & Placement;
  readonly topic: string;
  readonly queue: AppendedQueue;
}

export function topicOf(state: ShardState, { topicId }: PreparedMessage): string | undefined {
  return state.topicsById.get(topicId)?.name;
}

export function producerGroupOf({ properties }: Message): string {
  return findProperty(properties, Property.producerGroup) ?? '';
}

/** Opens a transaction, which is first checked at `dueMs`. Returns its id, which is its log offset. */
export function prepare(
  journal: Journal,
  message: Message,
  queue: AppendedQueue,
  { dueMs, user }: { readonly dueMs: number; readonly user: string },
  nowMs: number,
): number {
  const producerGroup = producerGroupOf(message);
  checkProducerGroupName(producerGroup);
  const owner = { producerGroup, user, topicId: queue.topicId };
  journal.checkGrowth(transactionBytes(owner), { of: 'transactions', ...holdersOfTransaction(owner) });
  const identified = withOptionalProperties(message.properties, {
    [Property.transactionId]: findProperty(message.properties, Property.uniqueKey),
  });
  const properties = withProperties(identified, { [Property.user]: user });
  return journal.append(RecordType.prepared, { ...message, properties }, queue, nowMs, { dueMs }).offset;
}

/**
 * Takes a producer's word on a transaction. With `ToCommit`, its message has to be read for `commit`. A transaction
 * that has ended already is no error, since the answer to a check may cross the producer's own.
 */
export function endTransaction(
  journal: Journal,
  { id, producerGroup, outcome }: TransactionEnd,
  access: Access,
): 'ToCommit' | 'RolledBack' | 'Nothing' {
  const { state } = journal;
  const prepared = state.preparedMessages.get(id);
  if (!prepared || prepared.isCommitted || outcome === 'Unknown') return 'Nothing';
  if (prepared.producerGroup !== producerGroup)
    throw new Refusal('Forbidden', 'the transaction belongs to another producer group');
  const topic = topicOf(state, prepared);
  if (topic && !access.mayEnd(state, topic, prepared.user))
    throw new Refusal('Forbidden', 'the transaction belongs to another user');
  if (outcome === 'Commit') return 'ToCommit';
  journal.record({ kind: 'rolledBack', id });
  return 'RolledBack';
}

/** Takes the message that was read for a transaction, and rolls that back if its message or its topic is gone. */
export function findOpen(
  journal: Journal,
  id: number,
  message: (Message & Placement) | undefined,
): OpenTransaction | undefined {
  const prepared = journal.state.preparedMessages.get(id);
  if (!prepared) return undefined;
  const topic = journal.state.topicsById.get(prepared.topicId);
  const queue = message && topic?.queues[message.queueId];
  if (message && topic && queue) return { prepared, message, topic: topic.name, queue };
  journal.record({ kind: 'rolledBack', id });
  return undefined;
}

/** A commit is one-way, so a refusal would never reach the producer. On a full disk it is logged, and done later. */
export function commit(journal: Journal, { prepared, message, queue }: OpenTransaction, nowMs: number): void {
  if (journal.findNoRoom('release', prepared.size))
    return journal.record({ kind: 'decided', id: prepared.id });
  const committed = asEnded(message, { [Property.isTransactional]: 'true', [Property.realTopic]: undefined });
  journal.append(RecordType.committed, committed, queue, nowMs, prepared);
}

/** Moves the message to where only an administrator sees it, and tells whether it did. */
export function abandon(
  journal: Journal,
  { prepared, message, topic }: OpenTransaction,
  nowMs: number,
): boolean {
  if (prepared.isCommitted || journal.findNoRoom('release', prepared.size)) return false;
  // An administrator sends an abandoned message again as it is, and it must not open a transaction then.
  const abandoned = asEnded(message, { [Property.isTransactional]: undefined, [Property.realTopic]: topic });
  journal.append(
    RecordType.committed,
    abandoned,
    ensureTopic(journal, ABANDONED_TOPIC).queues[0]!,
    nowMs,
    prepared,
  );
  return true;
}

/** Counts a check and returns what the producer is shown, unless another has been asked since it had `checksBefore`. */
export function logCheck(
  journal: Journal,
  { prepared: { id, checks }, message, topic }: OpenTransaction,
  checksBefore: number,
  nowMs: number,
): Delivery | undefined {
  if (checks !== checksBefore) return undefined;
  journal.checkRoom('bookkeeping');
  journal.record({ kind: 'checked', id, dueMs: nowMs + CHECK_INTERVAL_MS });
  const properties = withOptionalProperties(
    withProperties(message.properties, { [Property.user]: undefined }),
    {
      [Property.transactionChecks]: String(checks + 1),
      [Property.realTopic]: topic,
      [Property.realQueueId]: String(message.queueId),
    },
  );
  return { topic, records: toRecord({ ...message, properties }, topic), logOffsets: [id] };
}

function asEnded(message: Message, changes: Record<string, string | undefined>): Message {
  return {
    ...message,
    properties: withProperties(message.properties, { ...changes, [Property.user]: undefined }),
    systemFlag: (message.systemFlag & ~TransactionFlag.mask) | TransactionFlag.commit,
  };
}
