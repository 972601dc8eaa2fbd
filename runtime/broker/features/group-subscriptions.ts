import { getOrInsert } from '../../control/maps.ts';
import type { SubscriptionData } from '../model/client-calls.ts';
import { covers, classifierBeside, toSelector } from '../filter/selectors.ts';
import type { Classifier, Selector } from '../filter/selectors.ts';
import type { Group, LoggedFilter } from '../model/shard-state.ts';
import { findConflict, gatherFilters, classifierForRetries, sharing } from './subscription-policy.ts';
import type { FiltersInUse, MemberFilter, MemberTopics } from './subscription-policy.ts';

/** Every client that is alive sends a heartbeat in this time. */
export const HEARD_WITHIN_MS = 35_000;
/** A consumer that lists its topics does so with a heartbeat, which gRPC clients send every 10 s. */
const LISTED_WITHIN_MS = 15_000;
/** A simple consumer takes its topics in turn, with a long poll for each. */
const ASKED_WITHIN_MS = 120_000;

/**
 * How long a filter counts after its member has left a group whose members differ. A member that restarts comes back
 * under a new id, so it cannot be told from one that a rolling deploy has replaced. But the conflict of a deploy is
 * brief, so the filter counts for as long as the conflict had lasted, within these bounds.
 */
const ABSENCE_MS = { min: HEARD_WITHIN_MS, max: 10 * 60_000 };
/** The log does not say how long a conflict has lasted. */
const LOGGED_ABSENCE_MS = 2 * 60_000;
const MAX_ABSENCES = 4096;
const MAX_CLASSIFIERS = 4096;

interface Subscriber {
  readonly sinceMs: number;
  heardAtMs: number;
  isBroadcast: boolean;
  /** By topic, from its heartbeats. Undefined for a consumer that names a topic only as it receives from it. */
  listed?: ReadonlyMap<string, MemberFilter>;
  /** By topic, from its pulls and pops. These override what it listed. */
  readonly asked: Map<string, { readonly filter: MemberFilter; atMs: number }>;
  /** Every topic that it has asked for, however long ago, and has not struck from its list since. */
  readonly used: Set<string>;
  /** It has been there long enough to have named all its topics. */
  hasNamedAllTopics: boolean;
}

/** The filter of a member that may come back. */
export interface Absence {
  readonly topic: string;
  readonly filter: MemberFilter;
  readonly untilMs: number;
}

interface Summary {
  readonly inUse: FiltersInUse;
  readonly conflict: string | undefined;
  readonly members: ReadonlyMap<string, MemberTopics>;
  /** The absences that want messages which no present member does. */
  readonly awaited: readonly Absence[];
  readonly classifiers: Map<string, Classifier | undefined>;
}

export function fromLog(filter: LoggedFilter, isBroadcast: boolean): MemberFilter {
  return { ...toSelector(filter), member: filter.member, version: filter.version, isBroadcast };
}

/** What the members of one group subscribe to, as far as this master knows. It does no I/O and reads no clock. */
export class GroupSubscriptions {
  /** The filters in use may differ from those in the log. */
  isUnlogged = false;
  readonly #subscribers = new Map<string, Subscriber>();
  /** An earlier master's members, whose filters are among the logged ones until they say what they are. */
  readonly #unheard: Set<string>;
  readonly #inherited: (readonly [topic: string, MemberFilter])[];
  /** By topic and filter. */
  readonly #absences = new Map<string, Absence>();
  readonly #sinceMs: number;
  #conflictSinceMs: number | undefined;
  /** Whether a topic had several filters in the last summary. Many members can then leave without a new summary for each. */
  #wasMixed = false;
  #summary: Summary | undefined;

  constructor(nowMs: number, inherited?: Pick<Group, 'members' | 'subscriptions'>) {
    this.#sinceMs = nowMs;
    this.#unheard = new Set(inherited?.members);
    this.#inherited = [...(inherited?.subscriptions ?? [])].flatMap(([topic, { filters = [], mode }]) =>
      filters.map((filter) => [topic, fromLog(filter, mode === 'Broadcast')] as const),
    );
    for (const [topic, filters] of gatherFilters(this.#inherited))
      if (sharing(filters).length > 1)
        for (const filter of sharing(filters)) this.#await(topic, filter, nowMs + LOGGED_ABSENCE_MS);
  }

  get isEmpty(): boolean {
    return this.#subscribers.size + this.#unheard.size === 0;
  }

  get inUse(): FiltersInUse {
    return this.#summarize().inUse;
  }

  get conflict(): string | undefined {
    return this.#summarize().conflict;
  }

  get conflictSinceMs(): number | undefined {
    return this.#conflictSinceMs;
  }

  has(member: string): boolean {
    return this.#subscribers.has(member);
  }

  /** A consumer that pops can subscribe long before it lists the topic, so what it asks for counts too. */
  mayAskFor(member: string, topic: string, nowMs: number): boolean {
    const subscriber = this.#subscribers.get(member);
    return !subscriber || nowMs - subscriber.sinceMs <= ASKED_WITHIN_MS || subscriber.used.has(topic);
  }

  /** Takes all of a member's subscriptions. */
  list(
    member: string,
    subscriptions: readonly SubscriptionData[],
    isBroadcast: boolean,
    nowMs: number,
  ): void {
    const subscriber = this.#hear(member, nowMs);
    const before = subscriber.listed;
    const listed = new Map(
      subscriptions.map((it) => [it.topic, { ...toSelector(it), version: it.version, member, isBroadcast }]),
    );
    const differs = (topic: string): boolean => before?.get(topic)?.key !== listed.get(topic)?.key;
    for (const [topic, { atMs }] of subscriber.asked) {
      const isDisused = !listed.has(topic) && nowMs - atMs > ASKED_WITHIN_MS;
      if (isDisused || (before && differs(topic))) this.#forget(subscriber.asked, topic);
    }
    const isSame = before?.size === listed.size && !listed.keys().some(differs);
    if (isSame && subscriber.isBroadcast === isBroadcast) return;
    for (const topic of before?.keys() ?? []) if (!listed.has(topic)) subscriber.used.delete(topic);
    Object.assign(subscriber, { listed, isBroadcast });
    this.#unheard.delete(member);
    this.#changed();
  }

  /** Takes the filter that a pull or a pop came with. */
  ask(member: string, topic: string, selector: Selector, nowMs: number): void {
    const { asked, used, listed, isBroadcast } = this.#hear(member, nowMs);
    used.add(topic);
    const known = asked.get(topic);
    if (known?.filter.key === selector.key) return void (known.atMs = nowMs);
    const ofHeartbeat = listed?.get(topic);
    const filter = { ...selector, member, isBroadcast, version: ofHeartbeat?.version ?? 0 };
    asked.set(topic, { filter, atMs: nowMs });
    if ((known?.filter ?? ofHeartbeat)?.key !== selector.key) this.#changed();
  }

  remove(member: string, nowMs: number): void {
    const subscriber = this.#subscribers.get(member);
    // One that broadcasts goes on pulling after a lost connection, and must not be given another's filter then.
    if (subscriber?.isBroadcast) subscriber.heardAtMs = nowMs;
    else this.#depart(member, nowMs);
    this.#forget(this.#unheard, member);
  }

  /** Returns the absences that are over, and whose messages are skipped from now on. */
  expire(members: ReadonlySet<string> | undefined, nowMs: number): Absence[] {
    const over = this.#summarize().awaited.filter(({ untilMs }) => untilMs <= nowMs);
    for (const [key, { untilMs }] of this.#absences) if (untilMs <= nowMs) this.#forget(this.#absences, key);
    if (nowMs - this.#sinceMs > HEARD_WITHIN_MS)
      for (const member of this.#unheard) this.#forget(this.#unheard, member);
    for (const [member, subscriber] of this.#subscribers) {
      if (nowMs - subscriber.heardAtMs > HEARD_WITHIN_MS && !members?.has(member))
        this.#depart(member, nowMs);
      if (subscriber.hasNamedAllTopics || nowMs - subscriber.sinceMs < LISTED_WITHIN_MS) continue;
      subscriber.hasNamedAllTopics = true;
      if (!subscriber.listed) this.#changed();
    }
    this.#conflictSinceMs = this.conflict ? (this.#conflictSinceMs ?? nowMs) : undefined;
    return over;
  }

  /** During a conflict it is the same function each time, for as long as no subscription changes. */
  classifier(member: string | undefined, topic: string, own: Selector): Classifier | undefined {
    const { inUse, classifiers } = this.#summarize();
    const others = sharing(inUse.get(topic)).filter(({ key }) => key !== own.key);
    if (others.length === 0 || this.#broadcasts(member)) return classifierBeside(own, []);
    // A consumer that is no member can ask with any number of filters.
    if (classifiers.size > MAX_CLASSIFIERS) classifiers.clear();
    return getOrInsert(classifiers, `${topic} ${own.key}`, () => classifierBeside(own, others));
  }

  classifierForRetries(member: string | undefined): Classifier | undefined {
    const { inUse, conflict, members, classifiers } = this.#summarize();
    if (!conflict || this.#broadcasts(member)) return undefined;
    const own = members.get(member ?? '');
    return getOrInsert(classifiers, `% ${own?.member ?? ''}`, () =>
      classifierForRetries(own?.filters, inUse),
    );
  }

  #broadcasts(member: string | undefined): boolean {
    return this.#subscribers.get(member ?? '')?.isBroadcast === true;
  }

  #hear(member: string, nowMs: number): Subscriber {
    const subscriber = getOrInsert(this.#subscribers, member, () => ({
      sinceMs: nowMs,
      heardAtMs: nowMs,
      isBroadcast: false,
      asked: new Map(),
      used: new Set<string>(),
      hasNamedAllTopics: false,
    }));
    subscriber.heardAtMs = nowMs;
    return subscriber;
  }

  #depart(member: string, nowMs: number): void {
    const subscriber = this.#subscribers.get(member);
    if (subscriber && !subscriber.isBroadcast && this.#wasMixed) {
      const lastedMs = nowMs - (this.#conflictSinceMs ?? nowMs);
      const untilMs = nowMs + Math.min(Math.max(lastedMs, ABSENCE_MS.min), ABSENCE_MS.max);
      for (const [topic, filter] of filtersOf(subscriber)) this.#await(topic, filter, untilMs);
    }
    this.#forget(this.#subscribers, member);
  }

  #await(topic: string, filter: MemberFilter, untilMs: number): void {
    const key = `${topic} ${filter.key}`;
    if (this.#absences.has(key) || this.#absences.size < MAX_ABSENCES)
      this.#absences.set(key, { topic, filter: { ...filter, isAbsent: true }, untilMs });
  }

  #forget(from: { delete(key: string): boolean }, key: string): void {
    if (from.delete(key)) this.#changed();
  }

  #changed(): void {
    this.#summary = undefined;
    this.isUnlogged = true;
  }

  #summarize(): Summary {
    if (this.#summary) return this.#summary;
    const members = [...this.#subscribers].map(([member, it]) => ({
      member,
      isComplete: !it.isBroadcast && (it.listed ? it.listed.size > 0 : it.hasNamedAllTopics),
      filters: filtersOf(it),
    }));
    const byName = new Map(members.map((it) => [it.member, it]));
    const inherited = this.#inherited.filter(([topic]) =>
      this.#unheard.values().some((member) => !this.#subscribers.get(member)?.asked.has(topic)),
    );
    const present = [...members.flatMap(({ filters }) => [...filters]), ...inherited];
    const ofPresent = gatherFilters(present);
    // A member that is back under its id has said what it wants now.
    const absent = [...this.#absences.values()].filter(
      ({ topic, filter }) =>
        !byName.get(filter.member)?.filters.has(topic) && sharing(ofPresent.get(topic)).length > 0,
    );
    const awaited = absent.filter(
      ({ topic, filter }) => !sharing(ofPresent.get(topic)).some((it) => covers(it, filter)),
    );
    const together = (absences: readonly Absence[]): FiltersInUse =>
      gatherFilters([...present, ...absences.map(({ topic, filter }) => [topic, filter] as const)]);
    const inUse = together(absent);
    const conflict = findConflict(together(awaited), members);
    this.#wasMixed = inUse.values().some((filters) => sharing(filters).length > 1);
    return (this.#summary = { inUse, conflict, members: byName, awaited, classifiers: new Map() });
  }
}

function filtersOf({ listed, asked }: Subscriber): Map<string, MemberFilter> {
  return new Map([...(listed ?? []), ...asked.entries().map(([topic, it]) => [topic, it.filter] as const)]);
}
