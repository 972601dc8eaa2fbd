import type { BrokerSettings, DeclaredTopic } from '../../control/settings.ts';
import { footprint, liveBytesOf } from '../model/fill-limits.ts';
import type { AppendedState, Queue, Topic } from '../model/shard-state.ts';
import type { Journal } from './journal.ts';
import { listHolders } from './keepers.ts';
import type { Keepers } from './keepers.ts';
import { findHeavyBytes } from './send-limits.ts';
import { joinRanges } from './sweep.ts';
import type { Candidate, Cut } from './sweep.ts';
import { footprintOf } from './tenant-usage.ts';
import type { TenantUsage } from './tenant-usage.ts';

/**
 * Messages begin to go at these shares of a limit. On a usual volume, where sends stop at 90%, that is at 70% and 75%.
 * The rest of the way is for what the store has yet to free.
 */
export const VOLUME_SHARES = { consumed: 7 / 9, dropped: 5 / 6, step: 1 / 60 };
export const TOPIC_SHARES = { consumed: 0.9, dropped: 0.95, step: 0.05 };

type AppendedTopic = Topic<'Appended'>;

export type RoomCause = 'Consumed' | 'DropOldest';
export type Cause = RoomCause | 'TopicRetention' | 'ClusterRetention';

export type SizedTopic = Pick<DeclaredTopic, 'name' | 'maxBytes'>;

/** The oldest messages of these topics are to go: all that are older than `ageMs`, or enough to free `bytes`. */
export interface Order {
  readonly cause: Cause;
  readonly topics: readonly AppendedTopic[];
  readonly ageMs?: number;
  readonly bytes?: number;
}

export interface Loss {
  readonly topic: string;
  readonly cause: Cause;
  readonly unread: number;
  readonly groups: readonly string[];
}

/** Gives one order for each retention period that any topic has. */
export function ordersByAge(
  { topics }: AppendedState,
  settings: BrokerSettings,
): (Order & { readonly ageMs: number })[] {
  const own = new Map(settings.topics.map(({ name, retentionMs }) => [name, retentionMs]));
  const ruleOf = ({ name, settings: { retentionMs = 0 } }: Topic): { cause: Cause; ageMs: number } => {
    const ageMs = own.get(name);
    return ageMs === undefined
      ? { cause: 'ClusterRetention', ageMs: Math.max(settings.storage.retentionMs, retentionMs) }
      : { cause: 'TopicRetention', ageMs };
  };
  const byRule = Map.groupBy(topics.values(), (topic) => Object.values(ruleOf(topic)).join());
  return [...byRule.values()].map((alike) => ({ ...ruleOf(alike[0]!), topics: alike }));
}

/** The causes that may make room, in the order in which they are tried. */
export function causesOfRoom({ storage }: BrokerSettings): RoomCause[] {
  return storage.whenFull === 'DropOldest' ? ['Consumed', 'DropOldest'] : ['Consumed'];
}

/** Keeps each topic under its `maxSize`. */
export function ordersForTopics(
  cause: RoomCause,
  state: AppendedState,
  topics: readonly SizedTopic[],
): Order[] {
  return topics.flatMap(({ name, maxBytes }) => {
    const topic = state.topics.get(name);
    const bytes = topic && maxBytes ? findExcess(cause, footprint(topic.usage), maxBytes, TOPIC_SHARES) : 0;
    return bytes > 0 ? { cause, topics: [topic!], bytes } : [];
  });
}

/** Keeps each tenant under its `storage`, as a topic is kept under its `maxSize`, and the broker's own topics under theirs. */
export function ordersForTenants(cause: RoomCause, owned: TenantUsage): Order[] {
  const ofBroker =
    cause === 'Consumed' ? ordersForTopics('DropOldest', owned.state, owned.brokersTopics) : [];
  const ofTenants = owned.tenants.flatMap((tenant) => {
    if (tenant.storageBytes === undefined) return [];
    const topics = owned.of(tenant);
    const bytes = findExcess(cause, footprintOf(topics), tenant.storageBytes, TOPIC_SHARES);
    if (bytes <= 0) return [];
    return cause === 'Consumed' ? { cause, topics, bytes } : dropFromLargest(topics, bytes);
  });
  return [...ofBroker, ...ofTenants];
}

/**
 * Keeps the volume's live bytes well under the limit for sends. Only the largest topics and tenants lose unread
 * messages. With `isStuck`, some go however few the topics seem to have.
 */
export function ordersForVolume(
  cause: RoomCause,
  state: AppendedState,
  limitBytes: number,
  isStuck: boolean,
  owned: TenantUsage,
): Order[] {
  const excess = findExcess(cause, liveBytesOf(state), limitBytes, VOLUME_SHARES);
  const bytes = Math.max(excess, isStuck ? 2 * VOLUME_SHARES.step * limitBytes : 0);
  if (bytes <= 0) return [];
  const topics = [...state.topics.values()];
  if (cause === 'Consumed') return [{ cause, topics, bytes }];
  const sizeOf = (holding: readonly Topic[]): number =>
    holding.reduce((sum, it) => sum + queuedBytesOf(it), 0);
  return levelDown(owned.holdings(), sizeOf, bytes).flatMap(([holding, share]) =>
    dropFromLargest(holding, share),
  );
}

/** Says what keeps the messages of the largest topics, unless those have mostly been consumed. */
export function explainVolume(
  state: AppendedState,
  keepers: Keepers,
  limitBytes: number,
): string | undefined {
  const sized = [...state.topics.values()].map((topic) => ({ topic, size: footprint(topic.usage) }));
  const heavyBytes = findHeavyBytes(sized.map(({ size }) => size));
  const kept = sized.reduce((sum, { topic, size }) => sum + size * keepers.keptShare(topic), 0);
  if (kept < (VOLUME_SHARES.consumed - 2 * VOLUME_SHARES.step) * limitBytes) return undefined;
  const heavy = sized.filter(({ size }) => size >= heavyBytes).sort((a, b) => b.size - a.size);
  const holders = listHolders(heavy.flatMap(({ topic }) => keepers.explain(topic)));
  return holders && `most of the space is kept because ${holders}`;
}

/** Returns how much of the disk the messages in a topic's queues take. */
export function queuedBytesOf({ queues }: Topic): number {
  return queues.reduce((sum, it) => sum + footprint({ records: it.length - it.first, bytes: it.bytes }), 0);
}

/** A topic that has yet to be measured is left alone, since the bytes that go could not be taken off its usage. */
export function candidatesOf({ cause, topics }: Order, keepers: Keepers): Candidate[] {
  return topics.flatMap((topic) => {
    if (topic.isUnmeasured) return [];
    const limitOf = limitFor(cause, topic, keepers);
    return topic.queues.map((queue) => ({ queue, to: limitOf(queue) }));
  });
}

/** Logs the cuts that a sweep has chosen. One is passed over if a group has come to want its messages meanwhile. */
export function logCuts(journal: Journal, cause: Cause, cuts: readonly Cut[], keepers: Keepers): Loss[] {
  const losses = [];
  for (const [topicId, ofTopic] of Map.groupBy(cuts, ({ queue }) => queue.topicId)) {
    const topic = journal.state.topicsById.get(topicId);
    if (!topic) continue;
    const limitOf = limitFor(cause, topic, keepers);
    const allowed = ofTopic.filter(({ queue, first }) => first <= limitOf(queue));
    if (allowed.length === 0) continue;
    const { unread, groups } = keepers.findLosses(topic, new Map(allowed.map((it) => [it.queue, it.first])));
    journal.record({
      kind: 'expired',
      topicId,
      // The index has no size for a lost message, so a queue's last message takes whatever bytes are left.
      queues: allowed.map(({ queue, first, bytes }) => [
        queue.queueId,
        first,
        first === queue.length ? queue.bytes : Math.min(bytes, queue.bytes),
      ]),
      range: allowed.map(({ range }) => range).reduce(joinRanges),
      unread: unread || undefined,
    });
    if (unread > 0) losses.push({ topic: topic.name, cause, unread, groups });
  }
  return losses;
}

function limitFor(cause: Cause, topic: Topic, keepers: Keepers): (queue: Queue) => number {
  if (cause === 'Consumed') return keepers.consumedTo(topic);
  return cause === 'ClusterRetention' ? keepers.protectedFrom(topic) : ({ length }) => length;
}

/** A step more than the excess goes, so that the next send does not need another sweep. */
function findExcess(cause: Cause, bytes: number, limitBytes: number, shares: typeof VOLUME_SHARES): number {
  const excess = bytes - limitBytes * (cause === 'Consumed' ? shares.consumed : shares.dropped);
  return excess > 0 ? excess + limitBytes * shares.step : 0;
}

function dropFromLargest(topics: readonly AppendedTopic[], bytes: number): Order[] {
  return levelDown(topics, queuedBytesOf, bytes).map(([topic, share]) => ({
    cause: 'DropOldest',
    topics: [topic],
    bytes: share,
  }));
}

/** Takes `bytes` from the holders that have most, so that those end up with equally much. */
function levelDown<Holder>(
  holders: readonly Holder[],
  sizeOf: (holder: Holder) => number,
  bytes: number,
): [Holder, number][] {
  const sized = holders.map((holder) => ({ holder, size: sizeOf(holder) })).sort((a, b) => b.size - a.size);
  let [count, sum, level] = [0, 0, 0];
  for (const { size } of sized) {
    if (size <= level) break;
    level = Math.max(0, ((sum += size) - bytes) / ++count);
  }
  return sized.slice(0, count).map(({ holder, size }) => [holder, size - level]);
}
