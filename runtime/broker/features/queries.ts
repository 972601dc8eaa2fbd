import type { KeyQuery } from '../model/client-calls.ts';
import { Refusal } from '../model/failure.ts';
import { messageTopicId, readDeferral, readMessage } from '../model/message-record.ts';
import { Property, findProperty } from '../model/properties.ts';
import { RecordType, recordType } from '../model/record.ts';
import type { LoggedRecord } from '../model/record.ts';
import type { AcknowledgedState } from '../model/shard-state.ts';
import type { Access } from './access.ts';

/** RocketMQ's limit. */
const MAX_COUNT = 64;
const MAX_BYTES = 4 * 1024 * 1024;
/** Bounds the reading of messages that have the key's hash, but not the key or the time. */
const MAX_READS = 100_000;

/** Tells whether a message that the index offers for a key is one that the query asks for. */
export function hasKey(
  record: Buffer,
  topicId: number,
  { key, isUnique, fromMs, toMs }: Omit<KeyQuery, 'maxCount'>,
): boolean {
  const message = readMessage(record, 0);
  if (message.topicId !== topicId || message.storedAtMs < fromMs || message.storedAtMs > toMs) return false;
  const properties = message.properties.toString();
  if (findProperty(properties, Property.uniqueKey) === key) return true;
  return !isUnique && (findProperty(properties, Property.keys) ?? '').split(' ').includes(key);
}

export function isKeyQueryDone(
  query: KeyQuery,
  sofar: { count: number; bytes: number; reads: number },
): boolean {
  const { count, bytes, reads } = sofar;
  return count >= Math.min(query.maxCount, MAX_COUNT) || bytes >= MAX_BYTES || reads >= MAX_READS;
}

/** The topic of the message that was found at a log offset, if there is one and the user may read it. */
export function readableTopicOf(
  state: AcknowledgedState,
  logOffset: number,
  record: LoggedRecord | undefined,
  access: Access,
): string {
  const topic = record && state.topicsById.get(messageTopicId(record.bytes, 0));
  const isPurged =
    topic &&
    recordType(record.bytes, 0) === RecordType.timer &&
    readDeferral(record.bytes, 0).id < (topic.timersPurgedBefore ?? 0);
  if (!topic || isPurged) throw new Refusal('NotFound', `there is no message at log offset ${logOffset}`);
  access.check(state, 'subscribe', topic.name);
  return topic.name;
}
