import { getOrInsert } from '../../control/maps.ts';
import { quote } from '../model/names.ts';
import { matches } from '../filter/selectors.ts';
import type { Classifier, Selector } from '../filter/selectors.ts';
import { Property, findProperty } from '../model/properties.ts';

/** One member's filter on one topic. */
export interface MemberFilter extends Selector {
  readonly member: string;
  readonly isBroadcast: boolean;
  /** That of the member's subscription, as it was when the filter was set. */
  readonly version: number;
  /** The member has left, and may come back. */
  readonly isAbsent?: boolean;
}

/** What one member subscribes to. */
export interface MemberTopics {
  readonly member: string;
  /** Whether it is known to subscribe to no other topic. */
  readonly isComplete: boolean;
  readonly filters: ReadonlyMap<string, MemberFilter>;
}

/** The different filters of a group, by topic. */
export type FiltersInUse = ReadonlyMap<string, readonly MemberFilter[]>;

/** Of equal filters it keeps the first, with the highest version of them all. */
export function gatherFilters(filters: Iterable<readonly [topic: string, MemberFilter]>): FiltersInUse {
  const byTopic = new Map<string, Map<string, MemberFilter>>();
  for (const [topic, filter] of filters) {
    const distinct = getOrInsert(byTopic, topic, () => new Map());
    const key = `${filter.isBroadcast} ${filter.key}`;
    const first = distinct.get(key) ?? filter;
    distinct.set(key, first.version < filter.version ? { ...first, version: filter.version } : first);
  }
  return new Map(byTopic.entries().map(([topic, distinct]) => [topic, [...distinct.values()]]));
}

/** Broadcast consumers each get every message, so their filters concern nobody else. */
export function sharing(filters: readonly MemberFilter[] = []): MemberFilter[] {
  return filters.filter(({ isBroadcast }) => !isBroadcast);
}

/** Names two members that share the group's messages and do not want the same ones. */
export function findConflict(inUse: FiltersInUse, members: readonly MemberTopics[]): string | undefined {
  for (const [topic, filters] of inUse) {
    const [first, second] = sharing(filters);
    if (!first) continue;
    if (second) return `${describe(first, topic)}, but ${describe(second, topic)}`;
    const other = members.find((it) => it.isComplete && it.filters.size > 0 && !it.filters.has(topic));
    if (!other) continue;
    const [otherTopic, filter] = [...other.filters][0]!;
    return `${describe(first, topic)}, but ${describe(filter, otherTopic)} and not to ${topic}`;
  }
  return undefined;
}

export function describe({ member, language, expression, isAbsent }: MemberFilter, topic: string): string {
  const verb = isAbsent ? 'has left lately, and subscribed' : 'subscribes';
  return `${quote(member)} ${verb} to ${topic} with the ${language === 'Sql' ? 'SQL' : 'tags'} ${quote(expression)}`;
}

/**
 * A group's retry topic has messages of all its topics, and no filter. One waits for a member that subscribes to it.
 * If there is none, any member gets it.
 */
export function classifierForRetries(
  own: MemberTopics['filters'] | undefined,
  inUse: FiltersInUse,
): Classifier {
  return (properties) => {
    const topic = findProperty(properties, Property.retryTopic) ?? '';
    const filter = own?.get(topic);
    if (filter && matches(filter, properties)) return 'Deliver';
    return sharing(inUse.get(topic)).some((it) => matches(it, properties)) ? 'ForOther' : 'Deliver';
  };
}
