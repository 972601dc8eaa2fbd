import { isDeepStrictEqual } from 'node:util';
import type { Attendance, Heartbeat, Membership, Pull, SubscriptionData } from '../model/client-calls.ts';
import { Refusal } from '../model/failure.ts';
import { checkGroupIsOpen, checkGroupName, checkTopicName, quote, retryTopic } from '../model/names.ts';
import { callerKey } from './broker-call.ts';
import type { Caller } from './broker-call.ts';
import { compileFilter } from '../filter/filters.ts';
import type { Screen } from '../filter/selectors.ts';
import { subscriptionOf } from '../model/shard-state.ts';
import type { GroupSettings, Subscription } from '../model/shard-state.ts';
import type { Clients } from './clients.ts';
import type { MasterParts, Origin } from './master-parts.ts';
import { Subscriptions } from './subscriptions.ts';
import { ensureTopic } from '../features/topics.ts';

const HEARTBEAT_LIFETIME_MS = 120_000;
/**
 * A new master keeps the logged members for one heartbeat period of 30 s, and a little more. With a partial
 * list, the first consumers to reconnect would take the queues of the rest.
 */
const INHERITED_LIFETIME_MS = 35_000;
const MAX_MEMBERS = 50_000;
const MAX_MEMBERS_PER_GROUP = 2000;
const MAX_GROUPS = 10_000;
const MEMBER_BYTES = 258;

interface Member {
  readonly expiresAtMs: number;
  /** Unknown until a heartbeat reaches this master. */
  readonly caller?: Caller;
}

/** Who is in each consumer group, and what it subscribes to. */
export class Groups {
  readonly subscriptions: Subscriptions;
  readonly #parts: MasterParts;
  readonly #clients: Clients;
  readonly #groups = new Map<string, Map<string, Member>>();
  #memberCount = 0;

  constructor(parts: MasterParts, clients: Clients) {
    this.#parts = parts;
    this.#clients = clients;
    this.subscriptions = new Subscriptions(parts);
    const inherited = { expiresAtMs: performance.now() + INHERITED_LIFETIME_MS };
    for (const { name, members } of parts.journal.state.groups.values()) {
      if (members.size > 0)
        this.#groups.set(name, new Map(members.values().map((clientId) => [clientId, inherited])));
      this.#memberCount += members.size;
    }
  }

  async heartbeat(heartbeat: Heartbeat, origin: Origin): Promise<void> {
    const refusals: unknown[] = [];
    // One client may hold several groups, and a refused one must not keep the others out.
    const memberships = heartbeat.memberships.filter((membership) => {
      try {
        return (this.#join(membership, heartbeat.client.clientId, origin), true);
      } catch (error) {
        return (refusals.push(error), false);
      }
    });
    this.#clients.note(origin, { ...heartbeat, memberships });
    for (const membership of memberships) this.#dropUnsubscribed(membership);
    if (refusals.length > 0) throw refusals[0];
    if (memberships.length > 0) await this.#parts.journal.acknowledged();
  }

  /** The heartbeat of a consumer that pops. No connection stands for it, so it stays only as long as it repeats this. */
  attend({ group, clientId, subscriptions }: Attendance, origin: Origin): GroupSettings {
    const { journal } = this.#parts;
    origin.access.checkGroup(journal.state, 'subscribe', group);
    const members = this.#groups.get(group) ?? new Map<string, Member>();
    const isNew = !members.has(clientId);
    if (isNew) this.#checkRoomForMember(group, members.size);
    ensureTopic(journal, retryTopic(group));
    this.#groups.set(
      group,
      members.set(clientId, { expiresAtMs: performance.now() + INHERITED_LIFETIME_MS }),
    );
    this.#memberCount += Number(isNew);
    if (isNew) this.#announce('joined', group, clientId);
    const served = subscriptions?.filter((it) => this.#wouldServe(it, origin));
    if (served) this.subscriptions.list(clientId, { group, isBroadcast: false, subscriptions: served });
    return journal.state.groups.get(group)!.settings;
  }

  members(group: string): string[] {
    return [...(this.#groups.get(group)?.keys() ?? [])];
  }

  callers(group: string): Map<string, Caller> {
    const members = [...(this.#groups.get(group) ?? [])];
    return new Map(members.flatMap(([clientId, { caller }]) => (caller ? [[clientId, caller]] : [])));
  }

  screenPull(caller: Caller, request: Pull): Screen | undefined {
    return this.subscriptions.screenPull(request, this.#clients.find(caller));
  }

  checkRoomForGroup(group: string): void {
    const { groups } = this.#parts.journal.state;
    checkGroupName(group);
    if (!groups.has(group) && groups.size >= MAX_GROUPS)
      throw new Refusal('Forbidden', `a shard holds at most ${MAX_GROUPS} groups`);
  }

  configure(name: string, settings: GroupSettings): void {
    const { journal } = this.#parts;
    this.checkRoomForGroup(name);
    // RocketMQ's tools find a group's brokers by this topic's route.
    ensureTopic(journal, retryTopic(name));
    if (isDeepStrictEqual(journal.state.groups.get(name)?.settings, settings)) return;
    journal.checkGrowth(200 + name.length);
    journal.record({ kind: 'group', name, settings });
  }

  /** Logs that the group reads the topic, which is what keeps its unread messages. */
  ensureSubscription(group: string, topic: string, mode?: Subscription['mode']): void {
    const { journal } = this.#parts;
    checkGroupIsOpen(group);
    const known = subscriptionOf(journal.state, group, topic);
    if (known && (!mode || known.mode === mode)) return;
    this.checkRoomForGroup(group);
    checkTopicName(topic);
    journal.checkGrowth(known ? 0 : 300 + group.length + topic.length);
    journal.record({ kind: 'subscription', group, topic, mode });
    this.subscriptions.logAgain(group);
  }

  leave(group: string, clientId: string): void {
    this.subscriptions.remove(group, clientId);
    const members = this.#groups.get(group);
    if (!members?.delete(clientId)) return;
    this.#memberCount--;
    if (members.size === 0) this.#groups.delete(group);
    this.#announce('left', group, clientId);
  }

  disconnect(caller: Caller): void {
    const key = callerKey(caller);
    if (!this.#clients.find(caller)?.heartbeat) return;
    this.#removeWhere((member) => member.caller !== undefined && callerKey(member.caller) === key);
  }

  expire(): void {
    const nowMs = performance.now();
    this.#removeWhere((member) => member.expiresAtMs <= nowMs);
    this.subscriptions.tick();
  }

  #join(membership: Membership, clientId: string, origin: Origin): void {
    const { group, isBroadcast, subscriptions } = membership;
    const { journal } = this.#parts;
    const members = this.#groups.get(group) ?? new Map<string, Member>();
    const known = members.get(clientId);
    this.#checkAllowed(membership, origin);
    if (!known) this.#checkRoomForMember(group, members.size);
    if (!isBroadcast) ensureTopic(journal, retryTopic(group));
    for (const { topic } of subscriptions)
      this.ensureSubscription(group, topic, isBroadcast ? 'Broadcast' : 'Shared');
    this.subscriptions.list(clientId, { ...membership, subscriptions: statedSubscriptions(membership) });
    const member = { caller: origin, expiresAtMs: performance.now() + HEARTBEAT_LIFETIME_MS };
    this.#groups.set(group, members.set(clientId, member));
    if (!known) {
      this.#memberCount++;
      this.#announce('joined', group, clientId);
    } else if (!known.caller) {
      // It may have missed changes while this master had no connection to it.
      this.#clients.push(origin, { kind: 'membersChanged', group });
    }
  }

  /** A topic that no member subscribes to any more keeps its offsets, but no messages for the group. */
  #dropUnsubscribed({ group, subscriptions }: Membership): void {
    const isIn = (list: Membership['subscriptions'], topic: string): boolean =>
      list.some((it) => it.topic === topic);
    if (subscriptions.every(({ topic }) => topic === retryTopic(group))) return;
    for (const [topic, { mode }] of this.#parts.journal.state.groups.get(group)?.subscriptions ?? []) {
      if (!mode || mode === 'Dropped' || isIn(subscriptions, topic)) continue;
      const isWanted = this.#groups
        .get(group)!
        .values()
        .some(({ caller }) => {
          const theirs =
            caller && this.#clients.find(caller)?.heartbeat?.memberships.find((it) => it.group === group);
          return !theirs || isIn(theirs.subscriptions, topic);
        });
      if (!isWanted) this.ensureSubscription(group, topic, 'Dropped');
    }
  }

  #checkAllowed({ group, isBroadcast, subscriptions }: Membership, { access }: Origin): void {
    const { state } = this.#parts.journal;
    access.checkGroup(state, 'subscribe', group);
    for (const subscription of subscriptions) {
      access.check(state, 'subscribe', subscription.topic);
      compileFilter(subscription);
    }
    if (isBroadcast && state.groups.get(group)?.settings.canBroadcast === false)
      throw new Refusal('Forbidden', `the group ${quote(group)} may not broadcast`);
  }

  /** A consumer that pops hears why not when it receives. */
  #wouldServe(subscription: SubscriptionData, { access }: Origin): boolean {
    try {
      checkTopicName(subscription.topic);
      compileFilter(subscription);
    } catch (error) {
      if (error instanceof Refusal) return false;
      throw error;
    }
    return access.may(this.#parts.journal.state, 'subscribe', subscription.topic);
  }

  #checkRoomForMember(group: string, size: number): void {
    this.checkRoomForGroup(group);
    this.#parts.journal.checkGrowth(MEMBER_BYTES);
    if (size >= MAX_MEMBERS_PER_GROUP || this.#memberCount >= MAX_MEMBERS)
      throw new Refusal(
        'Forbidden',
        `a group has at most ${MAX_MEMBERS_PER_GROUP} members, and a shard ${MAX_MEMBERS}`,
      );
  }

  #removeWhere(isGone: (member: Member) => boolean): void {
    for (const [group, members] of this.#groups) {
      for (const [clientId, member] of members) if (isGone(member)) this.leave(group, clientId);
    }
  }

  #announce(kind: 'joined' | 'left', group: string, clientId: string): void {
    this.#parts.journal.record({ kind, group, clientId });
    for (const caller of this.callers(group).values())
      this.#clients.push(caller, { kind: 'membersChanged', group });
  }
}

/** Java's DefaultMQPullConsumer lists its topics with `*` and no version, whatever filter its pulls have. */
function statedSubscriptions({ consumeType, subscriptions }: Membership): readonly SubscriptionData[] {
  return consumeType === 'CONSUME_ACTIVELY'
    ? subscriptions.filter(({ expression, version }) => expression !== '*' || version > 0)
    : subscriptions;
}
