import {
  RecordType,
  endsSnapshot,
  recordChecksum,
  recordSize,
  recordText,
  recordType,
} from '../model/record.ts';
import { readSegmentRecord } from '../model/segment-record.ts';
import { applyChange, endTimer, writtenByNewerRelease } from './changes.ts';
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
import { newSegment, openSegment } from '../model/shard-state.ts';
import type { Queue, ShardState, View } from '../model/shard-state.ts';

/** Applies the next record, and returns the queue that it added a message to. */
export function applyRecord<V extends View>(
  state: ShardState<V>,
  bytes: Buffer,
  position: number,
): Queue<V> | undefined {
  const offset = state.appliedOffset;
  const type = recordType(bytes, position);
  state.appliedOffset += recordSize(bytes, position);
  // A timer or a transaction may be a copy of an old one, so its time serves only in a log that has no other.
  if (isDeferred(type)) state.loggedAtMs ??= messageStoredAtMs(bytes, position);
  if (type !== RecordType.message) applyOther(state, bytes, position, offset);
  return isInQueue(type) ? addMessage(state, bytes, position) : undefined;
}

function applyOther(state: ShardState, bytes: Buffer, position: number, offset: number): void {
  const type = recordType(bytes, position);
  switch (type) {
    case RecordType.released:
      return endTimer(state, readDeferral(bytes, position));
    case RecordType.committed:
      return void state.preparedMessages.delete(readDeferral(bytes, position).id);
    case RecordType.timer:
      return addTimer(state, bytes, position, offset);
    case RecordType.prepared:
      return addPrepared(state, bytes, position, offset);
    case RecordType.change:
      return applyChange(state, decodeChange(recordText(bytes, position)));
    case RecordType.segment:
      return addSegment(state, bytes, position, offset);
    case RecordType.snapshot:
      openSegment(state).hasSnapshot ||= endsSnapshot(bytes, position);
      return;
    case RecordType.epoch:
    case RecordType.barrier:
      return;
    default:
      throw writtenByNewerRelease(`type ${type}`);
  }
}

function addMessage<V extends View>(state: ShardState<V>, bytes: Buffer, position: number): Queue<V> {
  const topic = state.topicsById.get(messageTopicId(bytes, position));
  const queue = topic?.queues[messageQueueId(bytes, position)];
  if (queue?.length !== messageQueueOffset(bytes, position))
    throw new Error(`the message before log offset ${state.appliedOffset} is not the next of its queue`);
  queue.length++;
  openSegment(state).messages++;
  state.loggedAtMs = messageStoredAtMs(bytes, position);
  return queue;
}

function addTimer(state: ShardState, bytes: Buffer, position: number, offset: number): void {
  const { id, dueMs } = readDeferral(bytes, position);
  const segment = openSegment(state);
  segment.lastDueMs = Math.max(segment.lastDueMs, dueMs);
  if (id === offset) state.pendingTimers++;
}

function addPrepared(
  { preparedMessages }: ShardState,
  bytes: Buffer,
  position: number,
  offset: number,
): void {
  const deferral = readDeferral(bytes, position);
  const { topicId, storedAtMs, properties } = readMessage(bytes, position);
  const [producerGroup = '', user = ''] = [Property.producerGroup, Property.user].map((name) =>
    findProperty(properties.toString(), name),
  );
  const known = preparedMessages.get(deferral.id) ?? {
    ...deferral,
    producerGroup,
    user,
    topicId,
    storedAtMs,
    checks: 0,
  };
  preparedMessages.set(deferral.id, { ...known, offset, size: recordSize(bytes, position) });
}

function addSegment(state: ShardState, bytes: Buffer, position: number, offset: number): void {
  const { atMs } = readSegmentRecord(bytes, position);
  openSegment(state).seal = { end: offset, atMs, checksum: recordChecksum(bytes, position) };
  state.segments = [...state.segments, newSegment(offset, atMs)];
  state.loggedAtMs = atMs;
}
