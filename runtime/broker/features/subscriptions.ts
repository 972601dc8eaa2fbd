import { getOrInsert } from '../../control/maps.ts';
import type { Heartbeat, Membership, Pop, Pull, SubscriptionData } from '../model/client-calls.ts';
import { Refusal } from '../model/failure.ts';
import { isInternalGroup, retryTopic } from '../model/names.ts';
import { MAX_FILTERS, classifierAmong, classifierBeside, toSelector } from '../filter/selectors.ts';
import type { Classifier } from '../filter/selectors.ts';
import { subscriptionOf } from '../model/shard-state.ts';
import type { Filter, LoggedFilter, Subscription } from '../model/shard-state.ts';
import { GroupSubscriptions, HEARD_WITHIN_MS, fromLog } from './group-subscriptions.ts';
import type { Journal } from './journal.ts';
import { filterBytes } from './state-usage.ts';
import { describe, sharing } from './subscription-policy.ts';
import type { MemberFilter } from './subscription-policy.ts';

/** A conflict that ends sooner, as when pods take a new filter together, is not worth a report. */
const REPORTED_AFTER_MS = 2000;
const MAX_DEPARTED = 10_000;
const EVERYTHING: Filter = { language: 'Tag', expression: '*' };

type Consumer = Pick<Pop, 'group' | 'topic' | 'filter' | 'clientId'>;

/**
 * Decides which messages each consumer is given. The members of a group share its offsets, so what one of them skips
 * is lost to all. Where their filters differ, a message is therefore held for a member that wants it.
 */
export class Subscriptions {
  readonly #journal: Journal;
  readonly #groups = new Map<string, GroupSubscriptions>();
  /** When each member left. A receive that was under way then must not bring that member's filter back. */
  readonly #departed = new Map<string, number>();

  constructor(journal: Journal, nowMs: number) {
    this.#journal = journal;
    for (const group of journal.state.groups.values())
      if (group.members.size > 0) this.#groups.set(group.name, new GroupSubscriptions(nowMs, group));
  }

  /** Takes all that a member subscribes to. */
  list(
    clientId: string,
    membership: Pick<Membership, 'group' | 'isBroadcast' | 'subscriptions'>,
    nowMs: number,
  ): void {
    const { group, isBroadcast, subscriptions } = membership;
    if (isInternalGroup(group)) return;
    const listed = subscriptions.filter(({ topic }) => topic !== retryTopic(group));
    const known = this.#ensure(group, nowMs);
    known.list(clientId, listed, isBroadcast, nowMs);
    this.#log(group, known);
  }

  mayAskFor(group: string, clientId: string, topic: string, nowMs: number): boolean {
    return this.#groups.get(group)?.mayAskFor(clientId, topic, nowMs) ?? true;
  }

  remove(group: string, clientId: string, nowMs: number): void {
    const known = this.#groups.get(group);
    if (known?.has(clientId) && this.#departed.size < MAX_DEPARTED)
      this.#departed.set(`${group} ${clientId}`, nowMs);
    known?.remove(clientId, nowMs);
  }

  classifierForPull(request: Pull, heartbeat: Heartbeat | undefined, nowMs: number): Classifier | undefined {
    const { group, topic, filter, filterVersion } = request;
    const known = this.#groups.get(group);
    const clientId = heartbeat?.client.clientId;
    if (filter && clientId && known?.has(clientId)) this.#ask(clientId, request, nowMs);
    if (filter || topic === retryTopic(group)) return this.classifierOf({ group, topic, filter, clientId });
    const subscription = findSubscription(heartbeat, request);
    return subscription && subscription.version >= filterVersion
      ? this.classifierOf({ group, topic, filter: subscription, clientId })
      : this.#classifierForUnknown(request);
  }

  classifierForPop(request: Pop, nowMs: number): Classifier | undefined {
    const { group, clientId } = request;
    if (clientId && !isInternalGroup(group)) {
      const hasLeft = !this.#groups.get(group)?.has(clientId) && this.#departed.has(`${group} ${clientId}`);
      if (!hasLeft) this.#ask(clientId, request, nowMs);
    }
    return this.classifierOf(request);
  }

  /** For a consumer that names its filter. Unlike a pull or a pop, this does not make the filter count for the group. */
  classifierOf({ group, topic, filter = EVERYTHING, clientId }: Consumer): Classifier | undefined {
    const known = this.#groups.get(group);
    if (known?.conflict && topic === retryTopic(group)) return known.classifierForRetries(clientId);
    // Most consumers take every message.
    if (filter.expression === '*' && filter.language === 'Tag') return undefined;
    const own = toSelector(filter);
    return known ? known.classifier(clientId, topic, own) : classifierBeside(own, []);
  }

  /** Returns a warning for each group that has begun to skip messages. */
  tick(nowMs: number): string[] {
    const warnings: string[] = [];
    for (const [key, leftAtMs] of this.#departed)
      if (nowMs - leftAtMs > HEARD_WITHIN_MS) this.#departed.delete(key);
    for (const [group, known] of this.#groups) {
      const over = known.expire(this.#journal.state.groups.get(group)?.members, nowMs);
      if (over.length > 0) {
        const who = over.map(({ topic, filter }) => describe(filter, topic)).join('; ');
        warnings.push(`the group ${group} now skips the messages that only these members wanted: ${who}`);
      }
      this.#log(group, known);
      if (known.isEmpty) this.#groups.delete(group);
    }
    return warnings;
  }

  conflicts(nowMs: number): { group: string; message: string }[] {
    return [...this.#groups].flatMap(([group, { conflict: message, conflictSinceMs = nowMs }]) =>
      message && nowMs - conflictSinceMs >= REPORTED_AFTER_MS ? [{ group, message }] : [],
    );
  }

  #ask(clientId: string, { group, topic, filter = EVERYTHING }: Consumer, nowMs: number): void {
    if (topic !== retryTopic(group))
      this.#ensure(group, nowMs).ask(clientId, topic, toSelector(filter), nowMs);
  }

  /** For a pull that names no filter and comes before its connection's heartbeat, as after a change of master. */
  #classifierForUnknown({ group, topic, filterVersion }: Pull): Classifier | undefined {
    const candidates =
      this.#groups.get(group)?.inUse.get(topic) ??
      loggedFilters(subscriptionOf(this.#journal.state, group, topic));
    // The consumer may have subscribed anew. Clients that give their pulls a version also check tags themselves.
    const isNewer = candidates.every(
      ({ language, version }) => language === 'Tag' && version < filterVersion,
    );
    return isNewer && sharing(candidates).length <= 1 ? undefined : classifierAmong(candidates);
  }

  /** Members that were all away come back one by one, so the first must heed the logged filters of the others. */
  #ensure(group: string, nowMs: number): GroupSubscriptions {
    return getOrInsert(this.#groups, group, () => {
      const logged = this.#journal.state.groups.get(group);
      return new GroupSubscriptions(nowMs, logged && { ...logged, members: new Set() });
    });
  }

  /** A topic that has no subscriber now keeps the filters that it had last. */
  #log(group: string, known: GroupSubscriptions): void {
    if (!known.isUnlogged && !this.#lacksFilters(group, known)) return;
    try {
      for (const [topic, filters] of known.inUse) this.#logFilters(group, topic, filters);
      known.isUnlogged = false;
    } catch (error) {
      // There is no room now, and the next tick tries again.
      if (!(error instanceof Refusal)) throw error;
    }
  }

  /** A subscription has no filters when it is first logged, and loses them when its mode changes. */
  #lacksFilters(group: string, { inUse }: GroupSubscriptions): boolean {
    return inUse.entries().some(([topic, filters]) => {
      const logged =
        filters.some(({ matcher }) => matcher) && subscriptionOf(this.#journal.state, group, topic);
      return logged && logged.mode && !logged.filters;
    });
  }

  #logFilters(group: string, topic: string, inUse: readonly MemberFilter[]): void {
    const subscription = subscriptionOf(this.#journal.state, group, topic);
    if (!subscription?.mode) return;
    const wanted = inUse.some(({ matcher }) => matcher) ? inUse.slice(0, MAX_FILTERS) : [];
    const logged = loggedFilters(subscription);
    const isLogged = (filter: MemberFilter): boolean =>
      logged.some(
        ({ key, version, member }) => key === filter.key && version >= filter.version && member !== '',
      );
    if (wanted.length === logged.length && wanted.every(isLogged)) return;
    const filters = wanted.map(({ language, expression, member, version }): LoggedFilter => ({
      language,
      expression,
      member,
      version,
    }));
    const sql = filters.find(({ language }) => language === 'Sql')?.expression;
    const change = {
      mode: subscription.mode,
      sql,
      filters: filters.length > 0 ? filters : undefined,
    };
    this.#journal.checkGrowth(filterBytes(change) - filterBytes(subscription), {
      of: 'subscriptions',
      group,
      topic,
    });
    this.#journal.record({ kind: 'subscription', group, topic, ...change });
  }
}

function findSubscription(
  heartbeat: Heartbeat | undefined,
  { group, topic }: Pull,
): SubscriptionData | undefined {
  return heartbeat?.memberships
    .find((membership) => membership.group === group)
    ?.subscriptions.find((subscription) => subscription.topic === topic);
}

function loggedFilters({ filters, sql, mode }: Partial<Subscription> = {}): MemberFilter[] {
  const ofSql: LoggedFilter[] =
    sql === undefined ? [] : [{ language: 'Sql', expression: sql, member: '', version: 0 }];
  return (filters ?? ofSql).map((filter) => fromLog(filter, mode === 'Broadcast'));
}
