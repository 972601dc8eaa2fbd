import {
  RecordType,
  endsSnapshot,
  recordChecksum,
  recordSize,
  recordText,
  recordType,
} from '../model/record.ts';
import { readSegmentRecord } from '../model/segment-record.ts';
import { applyChange, writtenByNewerRelease } from './changes.ts';
import { countRecord, countTimer, endPrepared, endTimer, forgetSizes } from './usage.ts';
import { decodeChange } from '../model/changes.ts';
import {
  isDeferred,
  isInQueue,
  messageQueueId,
  messageQueueOffset,
  messageStoredAtMs,
  messageTopicId,
  readDeferral,
  readMessage,
} from '../model/message-record.ts';
import { Property, findProperty } from '../model/properties.ts';
import { isFormat1Message, upgradeRecord } from '../model/format-1-record.ts';
import type { Queue, ShardState, View } from '../model/shard-state.ts';

/** Applies the next record, and returns the queue that it added a message to. */
export function applyRecord<V extends View>(
  state: ShardState<V>,
  bytes: Buffer,
  position: number,
): Queue<V> | undefined {
  const offset = state.appliedOffset;
  const size = recordSize(bytes, position);
  state.appliedOffset += size;
  if (isFormat1Message(recordType(bytes, position))) [bytes, position] = [upgradeRecord(bytes, position), 0];
  const type = recordType(bytes, position);
  // A timer or a transaction may be a copy of an old one, so its time serves only in a log that has no other.
  if (isDeferred(type)) state.loggedAtMs ??= messageStoredAtMs(bytes, position);
  if (type !== RecordType.message) applyOther(state, bytes, position, offset);
  return isInQueue(type) ? addMessage(state, bytes, position, size) : undefined;
}

function applyOther(state: ShardState, bytes: Buffer, position: number, offset: number): void {
  const type = recordType(bytes, position);
  switch (type) {
    case RecordType.released:
      return endTimer(state, readDeferral(bytes, position), messageTopicId(bytes, position));
    case RecordType.committed:
      return endPrepared(state, readDeferral(bytes, position).id);
    case RecordType.timer:
      return addTimer(state, bytes, position, offset);
    case RecordType.prepared:
      return addPrepared(state, bytes, position, offset);
    case RecordType.change:
      return applyChange(state, decodeChange(recordText(bytes, position)));
    case RecordType.segment:
      return addSegment(state, bytes, position, offset);
    case RecordType.snapshot:
      if (endsSnapshot(bytes, position))
        state.snapshot = { start: state.segment.offset, end: state.appliedOffset };
      return;
    case RecordType.format:
      if (state.format === 1) forgetSizes(state);
      state.format = Number(recordText(bytes, position));
      return;
    case RecordType.epoch:
    case RecordType.barrier:
      return;
    default:
      throw writtenByNewerRelease(`type ${type}`);
  }
}

function addMessage<V extends View>(
  state: ShardState<V>,
  bytes: Buffer,
  position: number,
  size: number,
): Queue<V> {
  const topic = state.topicsById.get(messageTopicId(bytes, position));
  const queue = topic?.queues[messageQueueId(bytes, position)];
  if (queue?.length !== messageQueueOffset(bytes, position))
    throw new Error(`the message before log offset ${state.appliedOffset} is not the next of its queue`);
  queue.length++;
  queue.bytes += size;
  countRecord(state, topic!, size);
  state.loggedAtMs = messageStoredAtMs(bytes, position);
  return queue;
}

function addTimer(state: ShardState, bytes: Buffer, position: number, offset: number): void {
  // Format 1 has copies of timers, under the id of the first.
  if (readDeferral(bytes, position).id === offset)
    countTimer(state, messageTopicId(bytes, position), { offset, size: state.appliedOffset - offset });
}

function addPrepared(state: ShardState, bytes: Buffer, position: number, offset: number): void {
  const { preparedMessages, appliedOffset } = state;
  const deferral = readDeferral(bytes, position);
  const { topicId, storedAtMs, properties } = readMessage(bytes, position);
  const [producerGroup = '', user = ''] = [Property.producerGroup, Property.user].map((name) =>
    findProperty(properties.toString(), name),
  );
  const topic = state.topicsById.get(topicId);
  if (topic && !preparedMessages.has(deferral.id)) countRecord(state, topic, appliedOffset - offset);
  const known = preparedMessages.get(deferral.id) ?? {
    ...deferral,
    producerGroup,
    user,
    topicId,
    storedAtMs,
    checks: 0,
  };
  preparedMessages.set(deferral.id, { ...known, offset, size: appliedOffset - offset });
}

function addSegment(state: ShardState, bytes: Buffer, position: number, offset: number): void {
  const { atMs } = readSegmentRecord(bytes, position);
  state.segment = { offset, atMs, checksum: recordChecksum(bytes, position) };
  state.loggedAtMs = atMs;
}
