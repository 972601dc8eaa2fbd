import type { BrokerSettings } from '../../control/settings.ts';
import { REDRIVE_GROUP, isInternalGroup } from '../model/names.ts';
import type { Group, Subscription, Segment, ShardState } from '../model/shard-state.ts';
import type { QueueLengths } from '../model/segment-record.ts';
import type { Journal } from './journal.ts';
import type { Space } from './space.ts';

/** From this share of the capacity on, what every group has consumed is deleted before its time. */
export const FILLING = 0.7;
/** From this share on, `DropOldest` deletes unconsumed messages too. */
const DROPPING = 0.8;
/** Segments end this many times in a retention period, which is how much longer a message can stay. */
const SEGMENTS_PER_RETENTION = 16;
const MIN_SEGMENT_AGE_MS = 1000;
/** Timers and prepared messages are copied forward only to free at least this share of their size. */
const MIN_GAIN = 1 / 20;
const MAX_NAMED_HOLDERS = 3;

type Storage = BrokerSettings['storage'];

/** With `IfConsumed`, a segment goes only if no group has anything left in it. */
export type Verdict = 'Expired' | 'Dropped' | 'IfConsumed' | 'Kept';

/** Judges a sealed segment by its proven age, with `space` as it will be once the segments before it are gone. */
function judgeSegment(provenAgeMs: number, space: Space, storage: Storage): Verdict {
  if (provenAgeMs >= storage.retentionMs) return 'Expired';
  if (space.usedBytes >= space.capacityBytes * DROPPING && storage.whenFull === 'DropOldest')
    return 'Dropped';
  return space.usedBytes >= space.capacityBytes * FILLING ? 'IfConsumed' : 'Kept';
}

/** The open segment cannot be deleted, so a quiet log has to end it by the clock. */
export function isDueToEnd({ atMs, messages }: Segment, { retentionMs }: Storage, nowMs: number): boolean {
  return messages > 0 && nowMs - atMs >= Math.max(MIN_SEGMENT_AGE_MS, retentionMs / SEGMENTS_PER_RETENTION);
}

/** What has been read about a segment that may go. */
export interface SegmentFacts {
  readonly verdict: Verdict;
  /** Its pending timers and open transactions, which have to be copied forward. */
  readonly liveBytes: number;
  /** Whether the record that ends it is sound. If not, it can go only with the next segment. */
  readonly hasEnd: boolean;
}

/** Takes the segments that may go, the oldest first, and deletes as far as that frees enough for what it copies. */
export class TrimPlan {
  readonly #space: Space;
  readonly #storage: Storage;
  readonly #segmentBytes: number;
  readonly #candidates: { readonly segment: Segment; readonly hasCopies: boolean }[] = [];
  #count = 0;
  #freedBytes = 0;
  #copiedBytes = 0;

  constructor(space: Space, storage: Storage, segmentBytes: number) {
    this.#space = space;
    this.#storage = storage;
    this.#segmentBytes = segmentBytes;
  }

  get isHeldByCopies(): boolean {
    return this.#count === 0 && this.#copiedBytes > 0;
  }

  judgeNext(provenAgeMs: number): Verdict {
    const space = { ...this.#space, usedBytes: this.#space.usedBytes - this.#freedBytes };
    return judgeSegment(provenAgeMs, space, this.#storage);
  }

  add(segment: Segment, { verdict, liveBytes, hasEnd }: SegmentFacts): void {
    this.#candidates.push({ segment, hasCopies: liveBytes > 0 });
    this.#freedBytes += segment.seal!.end - segment.offset - liveBytes;
    this.#copiedBytes += liveBytes;
    const hasExpiredMessages = verdict === 'Expired' && segment.messages > 0;
    const freesEnough =
      this.#freedBytes >= this.#segmentBytes / 2 && this.#freedBytes > this.#copiedBytes * MIN_GAIN;
    if (hasEnd && (hasExpiredMessages || freesEnough)) this.#count = this.#candidates.length;
  }

  /**
   * The segments at whose ends to trim. Each trim waits for the replicas, so segments with nothing to copy share one,
   * or fast producers would outrun the trims.
   */
  trims(): Segment[] {
    const doomed = this.#candidates.slice(0, this.#count);
    return doomed
      .filter(({ hasCopies }, at) => hasCopies || (doomed[at + 1]?.hasCopies ?? true))
      .map((it) => it.segment);
  }
}

export function hasSnapshotFrom({ segments }: ShardState, offset: number): boolean {
  return segments.some((segment) => segment.hasSnapshot && segment.offset >= offset);
}

/** Logs that the log starts at `offset`, and returns the groups that lose messages by it. */
export function logTrim(journal: Journal, offset: number, lengths: QueueLengths): Group[] {
  const before = [...journal.state.groups.values()].map((group) => ({ group, expired: group.expired }));
  journal.record({ kind: 'trim', offset, lengths });
  return before.filter(({ group, expired }) => group.expired > expired).map(({ group }) => group);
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
