import type { Message } from '../model/message-record.ts';
import { checkProducerGroupName } from '../model/names.ts';
import { Property, findProperty, withOptionalProperties, withProperties } from '../model/properties.ts';
import { RecordType } from '../model/record.ts';
import type { AppendedQueue } from '../model/shard-state.ts';
import type { Journal } from './journal.ts';
import { holdersOfTransaction, transactionBytes } from './state-usage.ts';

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
