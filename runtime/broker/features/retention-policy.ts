import type { BrokerSettings } from '../../control/settings.ts';
import { REDRIVE_GROUP, isInternalGroup } from '../model/names.ts';
import type { Subscription, Segment, ShardState } from '../model/shard-state.ts';
import type { QueueLengths } from '../model/segment-record.ts';
import type { Space } from '../master/space.ts';

/** From this share of the capacity on, what every group has consumed is deleted before its time. */
export const FILLING = 0.7;
/** From this one on, so is the rest under `DropOldest`. */
const DROPPING = 0.8;
/** Segments end this many times in a retention period, which is how much longer a message can stay. */
const SEGMENTS_PER_RETENTION = 16;
const MIN_SEGMENT_AGE_MS = 1000;
/** Timers and half messages are copied forward only to free at least this share of their size. */
const MIN_GAIN = 1 / 20;
const MAX_NAMED_HOLDERS = 3;

type Storage = BrokerSettings['storage'];

/** `IfConsumed`: only if no group has anything left in it. */
export type Verdict = 'Expired' | 'Dropped' | 'IfConsumed' | 'Kept';

/** Of a sealed segment, with `space` as it will be once those before it are gone. */
export function judgeSegment({ seal }: Segment, space: Space, storage: Storage, nowMs: number): Verdict {
  if (nowMs - seal!.atMs >= storage.retentionMs) return 'Expired';
  if (space.usedBytes >= space.capacityBytes * DROPPING && storage.whenFull === 'DropOldest')
    return 'Dropped';
  return space.usedBytes >= space.capacityBytes * FILLING ? 'IfConsumed' : 'Kept';
}

/** The open segment cannot be deleted, so a quiet log has to end it by the clock. */
export function isDueToEnd({ atMs, messages }: Segment, { retentionMs }: Storage, nowMs: number): boolean {
  return messages > 0 && nowMs - atMs >= Math.max(MIN_SEGMENT_AGE_MS, retentionMs / SEGMENTS_PER_RETENTION);
}

export function isWorthCopying(freedBytes: number, copiedBytes: number): boolean {
  return freedBytes > copiedBytes * MIN_GAIN;
}

export function readersByTopic(state: ShardState): Map<string, (Subscription & { group: string })[]> {
  const subscriptions = [...state.groups.values()].flatMap(({ name, subscriptions: ofGroup }) =>
    [...ofGroup].map(([topic, subscription]) => ({ group: name, topic, ...subscription })),
  );
  return Map.groupBy(
    subscriptions.filter(
      ({ group, mode }) => mode !== 'Dropped' && (group === REDRIVE_GROUP || !isInternalGroup(group)),
    ),
    ({ topic }) => topic,
  );
}

/** Who has yet to consume some of the first `lengths` messages of the queues. */
export function findHolders(state: ShardState, lengths: QueueLengths): string | undefined {
  const byTopic = readersByTopic(state);
  const holders = lengths.flatMap(([topicId, ...ends]) => {
    const topic = state.topicsById.get(topicId);
    const kept = topic?.queues.filter(({ queueId, first }) => first < (ends[queueId] ?? 0)) ?? [];
    if (!topic || kept.length === 0) return [];
    const readers = byTopic.get(topic.name);
    if (!readers) return [`topic ${topic.name} has no consumer group`];
    return readers.flatMap(({ group, mode, offsets }) => {
      if (mode === 'Broadcast') return [`group ${group} broadcasts topic ${topic.name}`];
      const isBehind = kept.some(({ queueId }) => (offsets[queueId] ?? 0) < ends[queueId]!);
      if (!isBehind) return [];
      return group === REDRIVE_GROUP
        ? [`topic ${topic.name} has dead letters that are not redriven`]
        : [`group ${group} has not consumed topic ${topic.name}`];
    });
  });
  if (holders.length === 0) return undefined;
  const more = holders.length > MAX_NAMED_HOLDERS ? `, and ${holders.length - MAX_NAMED_HOLDERS} more` : '';
  return holders.slice(0, MAX_NAMED_HOLDERS).join(', ') + more;
}
