import type { Delivery, KeyQuery } from '../model/client-calls.ts';
import { Refusal } from '../model/failure.ts';
import { messageTopicId, readMessage } from '../model/message-record.ts';
import { Property, findProperty } from '../model/properties.ts';
import type { LoggedRecord } from '../model/record.ts';
import type { MasterParts, Origin } from './master-parts.ts';
import { toDelivery } from './pulls.ts';
import { findTopic } from '../features/topics.ts';

/** RocketMQ's limit. */
const MAX_COUNT = 64;
const MAX_BYTES = 4 * 1024 * 1024;
/** Of messages that have the key's hash but not the key or the time. */
const MAX_READS = 100_000;

/** The newest messages that have the key. */
export function findByKey(
  { store, deliveries }: MasterParts,
  query: KeyQuery,
  origin: Origin,
): Promise<Delivery> {
  origin.access.check(store.state, 'subscribe', query.topic);
  const { id } = findTopic(store.state, query.topic);
  return deliveries.deliver(origin.threadId, async () => {
    const found: LoggedRecord[] = [];
    let [bytes, reads] = [0, 0];
    for await (const record of store.reader.withKey(id, query.key, query.fromMs, query.toMs)) {
      if (isAnswer(record.bytes, id, query)) bytes += found[found.push(record) - 1]!.bytes.length;
      if (found.length >= Math.min(query.maxCount, MAX_COUNT) || bytes >= MAX_BYTES || ++reads === MAX_READS)
        break;
    }
    if (found.length === 0) throw new Refusal('NotFound', 'no message has this key in this range of time');
    return toDelivery(query.topic, found);
  });
}

export function findByOffset(
  { store, deliveries }: MasterParts,
  logOffset: number,
  origin: Origin,
): Promise<Delivery> {
  return deliveries.deliver(origin.threadId, async () => {
    const record = await store.reader.messageAt(logOffset);
    const topic = record && store.state.topicsById.get(messageTopicId(record.bytes, 0))?.name;
    if (!record || !topic) throw new Refusal('NotFound', `there is no message at log offset ${logOffset}`);
    origin.access.check(store.state, 'subscribe', topic);
    return toDelivery(topic, [record]);
  });
}

function isAnswer(record: Buffer, topicId: number, { key, isUnique, fromMs, toMs }: KeyQuery): boolean {
  const message = readMessage(record, 0);
  if (message.topicId !== topicId || message.storedAtMs < fromMs || message.storedAtMs > toMs) return false;
  const properties = message.properties.toString();
  if (findProperty(properties, Property.uniqueKey) === key) return true;
  return !isUnique && (findProperty(properties, Property.keys) ?? '').split(' ').includes(key);
}
