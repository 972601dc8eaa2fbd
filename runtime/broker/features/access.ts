import { matchesAny } from '../../control/patterns.ts';
import { isBrokerUser } from '../../control/pod-config.ts';
import type { BrokerSettings, Quota, Tenant, User } from '../../control/settings.ts';
import { Refusal } from '../model/failure.ts';
import { TRUSTED_USER, UNSIGNED_USER } from '../model/messages.ts';
import {
  TRACE_TOPIC,
  deadLetterTopic,
  groupOfTopic,
  isBrokersOwn,
  isInternalGroup,
  quote,
} from '../model/names.ts';
import type { ShardState } from '../model/shard-state.ts';
import { shareOf } from '../model/shares.ts';
import { Ownership } from './ownership.ts';

export type Right = 'publish' | 'subscribe' | 'administer';
type GroupRight = Exclude<Right, 'publish'>;
type Rights = Omit<User, 'name'>;

const EVERYTHING = ['*'];
const NO_RIGHTS: Rights = { publish: [], subscribe: [], administer: [] };
const NO_OWNERS = new Ownership({ mode: 'Required', users: [] });

/** What one user may do. A tenant's user has only those of its rights that the tenant has too. */
export class Access {
  readonly user: string;
  readonly tenant: Tenant | undefined;
  readonly share: string;
  readonly #rights: Rights;
  readonly #ownership: Ownership;
  /** These users are known to send to a topic that this one consumes. */
  readonly #requesters = new WeakSet<Access>();

  constructor(user: string, rights: Rights, ownership: Ownership = NO_OWNERS, tenant?: Tenant) {
    this.user = user;
    this.tenant = tenant;
    this.share = shareOf(user, tenant?.name);
    this.#rights = rights;
    this.#ownership = ownership;
  }

  get isTenant(): boolean {
    return this.tenant !== undefined;
  }

  get quota(): Quota | undefined {
    return this.#rights.quota;
  }

  /** Retries and dead letters go with their group, and with all the topics that they came from. */
  may(state: ShardState, right: Right, topic: string): boolean {
    const group = groupOfTopic(topic);
    if (group === undefined) return this.#mayUse(right, topic);
    if (!this.tenant && this.#has('administer', topic)) return true;
    if (right === 'publish' && topic === deadLetterTopic(group)) return false;
    const needed = right === 'administer' ? right : 'subscribe';
    return this.mayUseGroup(state, needed, group) && !this.#findClosedSource(state, needed, topic);
  }

  /**
   * A user that lists its groups has those and no other. Any other user has the groups that are nobody's, and then goes
   * by their topics. A right to every topic opens every group.
   */
  mayUseGroup(state: ShardState, right: GroupRight, group: string): boolean {
    const { administer, groups } = this.#rights;
    if (administer.length + this.#rights[right].length === 0) return false;
    if (this.tenant) return this.ownsGroup(group);
    if (administer.includes('*')) return true;
    if (groups) return this.ownsGroup(group);
    if (!this.#rights[right].includes('*') && this.#ownership.isGroupClaimed(group)) return false;
    return this.#mayUseTopicsOf(state, right, group);
  }

  /** Tells whether the user's own `groups` have this one. */
  ownsGroup(group: string): boolean {
    if (!matchesAny(this.#rights.groups ?? [], group)) return false;
    return !this.tenant || this.#ownership.ownerOfGroup(group) === this.tenant;
  }

  /** A topic counts against its owner's quota, so a tenant that may only send to it cannot create it. */
  mayCreate(topic: string): boolean {
    return !this.tenant || this.#ownership.ownerOfTopic(topic) === this.tenant;
  }

  /** A transaction is its user's. One from before signatures were required is any publisher's. */
  mayEnd(state: ShardState, topic: string, owner: string): boolean {
    const isOwn = [this.user, UNSIGNED_USER, TRUSTED_USER].includes(owner);
    return this.may(state, isOwn ? 'publish' : 'administer', topic);
  }

  /** Clients choose their own ids, so a reply crosses between tenants only where a request could have come from. */
  mayReplyTo(state: ShardState, requester: Access): boolean {
    if (this.tenant === requester.tenant || this.#requesters.has(requester)) return true;
    const isShared = (topic: string): boolean =>
      this.may(state, 'subscribe', topic) && !isBrokersOwn(topic) && requester.may(state, 'publish', topic);
    if (!state.topics.keys().some(isShared)) return false;
    this.#requesters.add(requester);
    return true;
  }

  check(state: ShardState, right: Right, topic: string): void {
    if (this.may(state, right, topic)) return;
    if (isBrokersOwn(topic))
      throw new Refusal(
        'Forbidden',
        `the topic ${quote(topic)} is reserved for the broker and its administrators`,
      );
    const what = `${right}${right === 'administer' ? '' : ' to'} the topic ${quote(topic)}`;
    const group = groupOfTopic(topic);
    if (group !== undefined && this.ownsGroup(group) && this.#findClosedSource(state, 'subscribe', topic))
      throw new Refusal(
        'Forbidden',
        `${this.#who} may not ${what}, which has messages from a topic that it may not consume; sluice purge deletes them`,
      );
    throw this.#refuse(right, what);
  }

  checkGroup(state: ShardState, right: GroupRight, group: string): void {
    if (this.mayUseGroup(state, right, group)) return;
    const verb = right === 'administer' ? right : 'use';
    if (this.ownsGroup(group))
      throw this.#refuse(right, `${right === 'administer' ? right : 'consume'} any topic`);
    if (this.#listsGroups || this.#ownership.isGroupClaimed(group))
      throw this.#refuse(right, `${verb} the group ${quote(group)}, which is not one of its groups`);
    throw this.#refuse(
      right,
      `${right === 'administer' ? right : 'subscribe to'} every topic of the group ${quote(group)}`,
    );
  }

  /**
   * For reads that name a group without joining it. They tell the master the group's filter and place, so they must not
   * name another's. Tools read under no name, or under one that they all share.
   */
  checkReader(state: ShardState, group: string): void {
    if (group === '' || isInternalGroup(group)) return;
    if (this.#listsGroups || this.#ownership.isGroupClaimed(group))
      this.checkGroup(state, 'subscribe', group);
  }

  /** Resetting a group, or clearing what it has failed on, is for its owner and for administrators. */
  checkGroupOwner(state: ShardState, group: string): void {
    this.checkGroup(state, this.#listsGroups ? 'subscribe' : 'administer', group);
  }

  /** For calls about the broker as a whole. */
  checkAdministrator(): void {
    if (this.#rights.administer.length === 0) throw this.#refuse('administer', 'make admin calls');
  }

  checkConsumer(): void {
    if (this.#rights.administer.length + this.#rights.subscribe.length === 0)
      throw this.#refuse('subscribe', 'reply to requests');
  }

  get #listsGroups(): boolean {
    return this.tenant !== undefined || this.#rights.groups !== undefined;
  }

  get #who(): string {
    if (this.user === UNSIGNED_USER) return 'an unsigned client';
    return isBrokerUser(this.user) ? `the BrokerUser ${this.user}` : `the key of the Secret ${this.user}`;
  }

  /** A group goes by the topics that its members subscribe to or, if they name none, by those that it has offsets in. */
  #mayUseTopicsOf(state: ShardState, right: GroupRight, group: string): boolean {
    let [hasSubscription, mayUseRest] = [false, true];
    for (const [topic, { mode }] of state.groups.get(group)?.subscriptions ?? []) {
      if (mode === 'Dropped' || groupOfTopic(topic) !== undefined) continue;
      const isAllowed = this.#mayUse(right, topic);
      if (mode && !isAllowed) return false;
      hasSubscription ||= mode !== undefined;
      mayUseRest &&= isAllowed;
    }
    return hasSubscription || mayUseRest;
  }

  #findClosedSource(state: ShardState, right: GroupRight, topic: string): string | undefined {
    return state.topics.get(topic)?.sources?.find((source) => !this.#mayUse(right, source));
  }

  #mayUse(right: Right, topic: string): boolean {
    if (this.#has('administer', topic)) return true;
    if (!isBrokersOwn(topic)) return this.#has(right, topic);
    const { publish, subscribe, administer } = this.#rights;
    return (
      right === 'publish' &&
      topic === TRACE_TOPIC &&
      publish.length + subscribe.length + administer.length > 0
    );
  }

  #has(right: Right, topic: string): boolean {
    if (!matchesAny(this.#rights[right], topic)) return false;
    const { tenant } = this;
    if (!tenant || this.#ownership.ownerOfTopic(topic) === tenant) return true;
    return right !== 'administer' && matchesAny(tenant[right], topic);
  }

  #refuse(right: Right, what: string): Refusal {
    const remedy = isBrokerUser(this.user)
      ? 'see its spec and its conditions'
      : `${right === 'administer' ? "sign with the cluster's admin Secret, or see" : 'see'} spec.auth.users`;
    return new Refusal('Forbidden', `${this.#who} may not ${what}; ${remedy}`);
  }
}

export class Users {
  readonly #byName = new Map<string, Access>();

  constructor(auth: BrokerSettings['auth']) {
    const ownership = new Ownership(auth);
    const tenants = new Map(auth.tenants?.map((tenant) => [tenant.name, tenant]));
    const all: User[] = [
      ...auth.users,
      { name: UNSIGNED_USER, ...NO_RIGHTS, publish: EVERYTHING, subscribe: EVERYTHING },
      { name: TRUSTED_USER, ...NO_RIGHTS, administer: EVERYTHING },
    ];
    for (const user of all) {
      const tenant = user.tenant === undefined ? undefined : tenants.get(user.tenant);
      // A user whose tenant is gone must not be taken for one that has no limits.
      const rights = user.tenant !== undefined && !tenant ? NO_RIGHTS : user;
      this.#byName.set(user.name, new Access(user.name, rights, ownership, tenant));
    }
  }

  has(name: string): boolean {
    return this.#byName.has(name);
  }

  get(name: string): Access {
    return this.#byName.get(name) ?? new Access(name, NO_RIGHTS);
  }
}
