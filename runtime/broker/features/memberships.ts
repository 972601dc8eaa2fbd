import { getOrInsert } from '../../control/maps.ts';
import type { PopHeartbeat, Membership, SubscriptionData } from '../model/client-calls.ts';
import { Refusal } from '../model/failure.ts';
import { MAX_TOPIC_LENGTH, checkTopicName, quote, retryTopic } from '../model/names.ts';
import type { GroupSettings } from '../model/shard-state.ts';
import { compileFilter } from '../filter/filters.ts';
import type { Access } from './access.ts';
import { ensureGroup, ensureSubscription } from './groups.ts';
import type { Journal } from './journal.ts';
import { nameBytes } from './state-usage.ts';
import type { Subscriptions } from './subscriptions.ts';
import { ensureTopic } from './topics.ts';

/** A member whose connection is open stays this long after its last heartbeat, as in RocketMQ. */
const CONNECTED_LIFETIME_MS = 120_000;
/**
 * A member with no connection to this master stays for one heartbeat period of 30 s, and a little more. If a new
 * master dropped the logged members sooner, the first consumers to reconnect would take the queues of the rest.
 */
const UNCONNECTED_LIFETIME_MS = 35_000;
const MAX_MEMBERS_PER_GROUP = 2000;

interface GroupMember<Connection> {
  readonly expiresAtMs: number;
  /** These two come with a remoting heartbeat. */
  readonly connection?: Connection;
  readonly membership?: Membership;
  /** A consumer that pops has listed these topics, whether or not it may read them now. */
  readonly listed?: readonly string[];
}

export interface Joiner<Connection> {
  readonly clientId: string;
  readonly access: Access;
  readonly connection: Connection;
}

/** A connection that has to be told that the members of a group have changed. */
export interface Notice<Connection> {
  readonly connection: Connection;
  readonly group: string;
}

/** Who is in each consumer group. Joins and departures are logged, and connections and expiry times are not. */
export class Memberships<Connection = unknown> {
  readonly #journal: Journal;
  readonly #subscriptions: Subscriptions;
  readonly #groups = new Map<string, Map<string, GroupMember<Connection>>>();
  readonly #changedGroups = new Set<string>();
  #notices: Notice<Connection>[] = [];

  constructor(journal: Journal, subscriptions: Subscriptions, nowMs: number) {
    this.#journal = journal;
    this.#subscriptions = subscriptions;
    const logged = { expiresAtMs: nowMs + UNCONNECTED_LIFETIME_MS };
    for (const { name, members } of journal.state.groups.values()) {
      if (members.size > 0)
        this.#groups.set(name, new Map(members.values().map((clientId) => [clientId, logged])));
    }
  }

  clientIds(group: string): string[] {
    return [...(this.#groups.get(group)?.keys() ?? [])];
  }

  /** The members that have a connection, by client id. */
  connections(group: string): Map<string, Connection> {
    const members = [...(this.#groups.get(group) ?? [])];
    return new Map(
      members.flatMap(([clientId, { connection }]) =>
        connection === undefined ? [] : [[clientId, connection]],
      ),
    );
  }

  /** Takes one group of a remoting heartbeat. */
  join(membership: Membership, { clientId, access, connection }: Joiner<Connection>, nowMs: number): void {
    const journal = this.#journal;
    const { group, isBroadcast, subscriptions } = membership;
    const known = this.#groups.get(group)?.get(clientId);
    checkMayJoin(journal, membership, access);
    if (!known) this.#makeRoomForMember(group, clientId, access);
    if (!isBroadcast) ensureTopic(journal, retryTopic(group));
    for (const { topic } of subscriptions)
      ensureSubscription(journal, group, topic, isBroadcast ? 'Broadcast' : 'Shared');
    this.#subscriptions.list(
      clientId,
      { ...membership, subscriptions: statedSubscriptions(membership) },
      nowMs,
    );
    this.#put(group, clientId, { connection, membership, expiresAtMs: nowMs + CONNECTED_LIFETIME_MS });
    // The member may have missed changes while this master had no connection to it.
    if (known && known.connection === undefined) this.#notices.push({ connection, group });
    if (subscriptions.some(({ topic }) => topic !== retryTopic(group)))
      this.#dropUnsubscribed(group, clientId, nowMs);
  }

  /** Takes the heartbeat of a consumer that pops. No connection stands for it, so it stays while it repeats this. */
  popHeartbeat(
    { group, clientId, subscriptions }: PopHeartbeat,
    access: Access,
    nowMs: number,
  ): GroupSettings {
    const journal = this.#journal;
    access.checkGroup(journal.state, 'subscribe', group);
    if (!this.#groups.get(group)?.has(clientId)) this.#makeRoomForMember(group, clientId, access);
    ensureTopic(journal, retryTopic(group));
    const listed = subscriptions
      ?.map(({ topic }) => topic)
      .filter(({ length }) => length <= MAX_TOPIC_LENGTH);
    this.#put(group, clientId, { listed, expiresAtMs: nowMs + UNCONNECTED_LIFETIME_MS });
    const served = subscriptions?.filter((it) => wouldServe(journal, it, access));
    if (served)
      this.#subscriptions.list(clientId, { group, isBroadcast: false, subscriptions: served }, nowMs);
    this.#dropUnsubscribed(group, clientId, nowMs);
    return journal.state.groups.get(group)!.settings;
  }

  leave(group: string, clientId: string, nowMs: number): void {
    this.#subscriptions.remove(group, clientId, nowMs);
    const members = this.#groups.get(group);
    if (!members?.delete(clientId)) return;
    if (members.size === 0) this.#groups.delete(group);
    this.#journal.record({ kind: 'left', group, clientId });
    this.#changedGroups.add(group);
  }

  /** The member has closed a connection to some member of the shard. It stays if it has a newer one to this master. */
  depart(group: string, clientId: string, nowMs: number): void {
    if (this.#groups.get(group)?.get(clientId)?.connection === undefined) this.leave(group, clientId, nowMs);
  }

  removeAll(group: string, nowMs: number): void {
    for (const clientId of this.clientIds(group)) this.leave(group, clientId, nowMs);
  }

  disconnect(connection: Connection, nowMs: number): void {
    this.#removeWhere((member) => member.connection === connection, nowMs);
  }

  expire(nowMs: number): void {
    this.#removeWhere((member) => member.expiresAtMs <= nowMs, nowMs);
  }

  /** Each member gets one notice for all the changes to its group since the last call. */
  takeNotices(): Notice<Connection>[] {
    const notices = this.#notices;
    for (const group of this.#changedGroups)
      for (const connection of this.connections(group).values()) notices.push({ connection, group });
    this.#changedGroups.clear();
    this.#notices = [];
    return notices;
  }

  #put(group: string, clientId: string, member: GroupMember<Connection>): void {
    const members = getOrInsert(this.#groups, group, () => new Map());
    const isNew = !members.has(clientId);
    members.set(clientId, member);
    if (!isNew) return;
    this.#journal.record({ kind: 'joined', group, clientId });
    this.#changedGroups.add(group);
  }

  /** A topic that no member subscribes to any more keeps the group's offsets, but keeps no messages for it. */
  #dropUnsubscribed(group: string, clientId: string, nowMs: number): void {
    const members = this.#groups.get(group)!;
    for (const [topic, { mode }] of this.#journal.state.groups.get(group)?.subscriptions ?? []) {
      if (!mode || mode === 'Dropped') continue;
      const mayWant = (id: string): boolean => {
        const { membership, listed } = members.get(id)!;
        if (membership) return membership.subscriptions.some((it) => it.topic === topic);
        if (!listed?.length || topic === retryTopic(group)) return true;
        return listed.includes(topic) || this.#subscriptions.mayAskFor(group, id, topic, nowMs);
      };
      if (!mayWant(clientId) && !members.keys().some(mayWant))
        ensureSubscription(this.#journal, group, topic, 'Dropped');
    }
  }

  #makeRoomForMember(group: string, clientId: string, { user }: Access): void {
    const journal = this.#journal;
    if ((this.#groups.get(group)?.size ?? 0) >= MAX_MEMBERS_PER_GROUP)
      throw new Refusal('Forbidden', `a group has at most ${MAX_MEMBERS_PER_GROUP} members`);
    ensureGroup(journal, group, user);
    journal.checkGrowth(1, { of: 'memberCount', group });
    journal.checkGrowth(nameBytes(clientId), { of: 'members', group });
  }

  #removeWhere(isGone: (member: GroupMember<Connection>) => boolean, nowMs: number): void {
    for (const [group, members] of this.#groups)
      for (const [clientId, member] of members) if (isGone(member)) this.leave(group, clientId, nowMs);
  }
}

function checkMayJoin(
  { state }: Journal,
  { group, isBroadcast, subscriptions }: Membership,
  access: Access,
): void {
  access.checkGroup(state, 'subscribe', group);
  for (const subscription of subscriptions) {
    // The retries are checked when they are read. What an earlier user of the name left there must not shut the group.
    if (subscription.topic !== retryTopic(group)) access.check(state, 'subscribe', subscription.topic);
    compileFilter(subscription);
  }
  if (isBroadcast && state.groups.get(group)?.settings.canBroadcast === false)
    throw new Refusal('Forbidden', `the group ${quote(group)} may not broadcast`);
}

/** A heartbeat passes over a subscription that would be refused. Its consumer hears the cause when it receives. */
function wouldServe({ state }: Journal, subscription: SubscriptionData, access: Access): boolean {
  try {
    checkTopicName(subscription.topic);
    compileFilter(subscription);
  } catch (error) {
    if (error instanceof Refusal) return false;
    throw error;
  }
  return access.may(state, 'subscribe', subscription.topic);
}

/** Java's DefaultMQPullConsumer lists its topics with `*` and no version, whatever filter its pulls have. */
function statedSubscriptions({ consumeType, subscriptions }: Membership): readonly SubscriptionData[] {
  return consumeType === 'CONSUME_ACTIVELY'
    ? subscriptions.filter(({ expression, version }) => expression !== '*' || version > 0)
    : subscriptions;
}
