import { getOrInsert } from '../../control/maps.ts';
import { deadLetterTopic, groupOfTopic, isBrokersOwn, isInternalGroup } from '../model/names.ts';
import { AT_START, countUnconsumed, ownersPlace } from '../model/progress.ts';
import type { Place } from '../model/progress.ts';
import type { Queue, ShardState, Subscription, Topic } from '../model/shard-state.ts';

const MAX_NAMED_HOLDERS = 3;

/** A keeper is a reason not to delete a topic's messages from its place on. Most are groups that read the topic. */
interface Keeper {
  readonly kind: 'Group' | 'Broadcast' | 'DeadLetters' | 'NoGroup' | 'Awaited';
  readonly group?: string;
  readonly place: Place;
  /** It keeps its messages past the cluster's retention. */
  readonly isProtected: boolean;
}

/** The master knows this much about groups, beyond what its own log has. */
interface GroupFacts {
  readonly declared: readonly string[];
  readonly protectedGroups: ReadonlySet<string>;
}

/** Only the cluster's retention goes by these facts. Making room and counting what is unread need none. */
const NO_FACTS: GroupFacts = { declared: [], protectedGroups: new Set() };

/** Says who keeps which messages. It is valid only until the state changes. */
export class Keepers {
  readonly #state: ShardState;
  readonly #protected: ReadonlySet<string>;
  readonly #groups = new Map<string, Keeper[]>();
  /** This declared group has read nothing yet, so any topic that has no group may be meant for it. */
  readonly #awaited: string | undefined;

  /** Keepers with `onlyTopic` know of no other topic, and cost far less on a shard with many subscriptions. */
  constructor(state: ShardState, { declared, protectedGroups }: GroupFacts = NO_FACTS, onlyTopic?: string) {
    this.#state = state;
    this.#protected = protectedGroups;
    for (const { name, subscriptions } of state.groups.values()) {
      if (onlyTopic !== undefined) this.#add(name, onlyTopic, subscriptions.get(onlyTopic));
      else for (const [topic, subscription] of subscriptions) this.#add(name, topic, subscription);
    }
    const hasRead = (group: string): boolean | undefined =>
      state.groups
        .get(group)
        ?.subscriptions.keys()
        .some((topic) => groupOfTopic(topic) !== group);
    this.#awaited = declared.find((group) => !hasRead(group));
  }

  /** Returns the queue offset before which everyone has consumed a queue. */
  consumedTo(topic: Topic): (queue: Queue) => number {
    return earliestOf(this.#of(topic));
  }

  /** Returns the queue offset from which the cluster's retention deletes nothing of a queue. */
  protectedFrom(topic: Topic): (queue: Queue) => number {
    return earliestOf(this.#of(topic).filter(({ isProtected }) => isProtected));
  }

  /** Returns the share of a topic's records that making room cannot take. */
  keptShare(topic: Topic): number {
    const consumedTo = this.consumedTo(topic);
    const consumed = topic.queues.reduce(
      (sum, queue) => sum + Math.max(0, consumedTo(queue) - queue.first),
      0,
    );
    return 1 - consumed / Math.max(1, topic.usage.records);
  }

  /** Counts the messages before the new first offsets that go unread, and names the groups that lose some. */
  findLosses(topic: Topic, firsts: ReadonlyMap<Queue, number>): { unread: number; groups: string[] } {
    const keepers = this.#of(topic).filter(({ kind }) => kind !== 'Broadcast');
    const groups = new Set<string>();
    let unread = 0;
    for (const [queue, first] of firsts) {
      let most = 0;
      for (const { kind, group, place } of keepers) {
        const count = countUnconsumed(place, queue, first);
        if (count > 0 && group !== undefined && kind !== 'Awaited') groups.add(group);
        most = Math.max(most, count);
      }
      unread += most;
    }
    return { unread, groups: [...groups] };
  }

  /** Counts the messages that a topic keeps for whoever is furthest behind. */
  countUnread(topic: Topic): number {
    return this.#of(topic).reduce((most, keeper) => Math.max(most, countKept(keeper, topic)), 0);
  }

  /** Says why a topic's messages are kept, beginning with whoever is furthest behind. */
  explain(topic: Topic): string[] {
    const { name, queues, usage } = topic;
    const behind = this.#of(topic)
      .map((keeper) => ({ keeper, count: countKept(keeper, topic) }))
      .filter(({ count }) => count > 0)
      .sort((a, b) => b.count - a.count);
    const inQueues = queues.reduce((sum, { first, length }) => sum + length - first, 0);
    return [
      ...behind.map(({ keeper }) => describe(keeper, name)),
      ...(usage.timers > 0 ? [`topic ${name} has pending timers`] : []),
      ...(usage.records > inQueues + usage.timers ? [`topic ${name} has open transactions`] : []),
    ];
  }

  #add(group: string, topic: string, place: Subscription | undefined): void {
    if (!place || place.mode === 'Dropped' || isInternalGroup(group) || groupOfTopic(topic) === group) return;
    // A broadcast consumer keeps its offsets to itself, so nothing is known to be consumed.
    const keeper: Keeper =
      place.mode === 'Broadcast'
        ? { kind: 'Broadcast', group, place: AT_START, isProtected: false }
        : { kind: 'Group', group, place, isProtected: this.#protected.has(group) };
    getOrInsert(this.#groups, topic, () => []).push(keeper);
  }

  #of({ name, awaitsGroups }: Topic): Keeper[] {
    const groups = this.#groups.get(name) ?? [];
    const owner = groupOfTopic(name);
    if (owner !== undefined) {
      const place = ownersPlace(this.#state, name);
      return name === deadLetterTopic(owner)
        ? [...groups, { kind: 'DeadLetters', group: owner, place, isProtected: true }]
        : [...groups, { kind: 'Group', group: owner, place, isProtected: this.#protected.has(owner) }];
    }
    if (awaitsGroups) return [...groups, { kind: 'Awaited', place: AT_START, isProtected: true }];
    if (groups.length > 0) return groups;
    return this.#awaited === undefined || isBrokersOwn(name)
      ? [{ kind: 'NoGroup', place: AT_START, isProtected: false }]
      : [{ kind: 'Awaited', group: this.#awaited, place: AT_START, isProtected: true }];
  }
}

/** Joins the first few of the reasons that `explain` has given. */
export function listHolders(holders: readonly string[]): string | undefined {
  if (holders.length === 0) return undefined;
  const more = holders.length > MAX_NAMED_HOLDERS ? `, and ${holders.length - MAX_NAMED_HOLDERS} more` : '';
  return holders.slice(0, MAX_NAMED_HOLDERS).join(', ') + more;
}

function countKept({ place }: Keeper, { queues }: Topic): number {
  return queues.reduce((sum, queue) => sum + countUnconsumed(place, queue, queue.length), 0);
}

function earliestOf(keepers: readonly Keeper[]): (queue: Queue) => number {
  return ({ queueId, length }) =>
    keepers.reduce((least, { place }) => Math.min(least, place.offsets[queueId] ?? 0), length);
}

function describe({ kind, group }: Keeper, topic: string): string {
  switch (kind) {
    case 'Group':
      return `group ${group} has not consumed topic ${topic}`;
    case 'Broadcast':
      return `group ${group} broadcasts topic ${topic}`;
    case 'DeadLetters':
      return `topic ${topic} has dead letters that are not redriven or purged`;
    case 'NoGroup':
      return `topic ${topic} has no consumer group`;
    case 'Awaited':
      return group === undefined
        ? `the other shards have not said which groups read topic ${topic}`
        : `topic ${topic} has no consumer group, and the declared group ${group} has not connected yet`;
  }
}
