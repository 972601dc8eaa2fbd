import { matchesAny } from '../../control/patterns.ts';
import type { BrokerSettings, User } from '../../control/settings.ts';
import { Refusal } from '../model/failure.ts';
import { TRUSTED_USER, UNSIGNED_USER } from '../model/messages.ts';
import { TRACE_TOPIC, deadLetterTopic, groupOfTopic, isBrokersOwn, quote } from '../model/names.ts';
import type { ShardState } from '../model/shard-state.ts';

export type Right = 'publish' | 'subscribe' | 'administer';

const EVERYTHING = ['*'];

/** What one user may do. A group, with its retries and dead letters, goes with all the topics that it reads. */
export class Access {
  readonly user: string;
  readonly #grants: Omit<User, 'name'>;

  constructor(user: string, grants: Omit<User, 'name'>) {
    this.user = user;
    this.#grants = grants;
  }

  may(state: ShardState, right: Right, topic: string): boolean {
    if (this.#has('administer', topic)) return true;
    const group = groupOfTopic(topic);
    if (group === undefined) return this.#mayUse(right, topic);
    if (right === 'publish' && topic === deadLetterTopic(group)) return false;
    const needed = right === 'administer' ? right : 'subscribe';
    const sources = state.topics.get(topic)?.sources ?? [];
    return this.mayUseGroup(state, needed, group) && sources.every((source) => this.#mayUse(needed, source));
  }

  /** A group goes by the topics that its members subscribe to or, if they name none, by those that it has offsets in. */
  mayUseGroup(state: ShardState, right: Exclude<Right, 'publish'>, group: string): boolean {
    const { administer } = this.#grants;
    if (administer.length + this.#grants[right].length === 0) return false;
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

  /** A transaction is its user's. One from before signatures were required is any publisher's. */
  mayEnd(state: ShardState, topic: string, owner: string): boolean {
    const isOwn = [this.user, UNSIGNED_USER, TRUSTED_USER].includes(owner);
    return this.may(state, isOwn ? 'publish' : 'administer', topic);
  }

  check(state: ShardState, right: Right, topic: string): void {
    if (this.may(state, right, topic)) return;
    if (isBrokersOwn(topic))
      throw new Refusal(
        'Forbidden',
        `the topic ${quote(topic)} is reserved for the broker and its administrators`,
      );
    throw this.#refuse(right, `${right}${right === 'administer' ? '' : ' to'} the topic ${quote(topic)}`);
  }

  checkGroup(state: ShardState, right: Exclude<Right, 'publish'>, group: string): void {
    if (!this.mayUseGroup(state, right, group))
      throw this.#refuse(
        right,
        `${right === 'administer' ? right : 'subscribe to'} every topic of the group ${quote(group)}`,
      );
  }

  /** For calls about the broker as a whole. */
  checkAdministrator(): void {
    if (this.#grants.administer.length === 0) throw this.#refuse('administer', 'make admin calls');
  }

  /** Resetting a group, or clearing what it has failed on, is for its owner and for administrators. */
  checkGroupOwner(state: ShardState, group: string): void {
    if (!this.#grants.groups || !matchesAny(this.#grants.groups, group))
      this.checkGroup(state, 'administer', group);
  }

  checkConsumer(): void {
    if (this.#grants.administer.length + this.#grants.subscribe.length === 0)
      throw this.#refuse('subscribe', 'reply to requests');
  }

  #mayUse(right: Right, topic: string): boolean {
    if (this.#has('administer', topic)) return true;
    if (!isBrokersOwn(topic)) return this.#has(right, topic);
    return (
      right === 'publish' &&
      topic === TRACE_TOPIC &&
      this.#grants.publish.length + this.#grants.subscribe.length + this.#grants.administer.length > 0
    );
  }

  #has(right: Right, topic: string): boolean {
    return matchesAny(this.#grants[right], topic);
  }

  #refuse(right: Right, what: string): Refusal {
    const who = this.user === UNSIGNED_USER ? 'an unsigned client' : `the key of the Secret ${this.user}`;
    const remedy = right === 'administer' ? "sign with the cluster's admin Secret, or see" : 'see';
    return new Refusal('Forbidden', `${who} may not ${what}; ${remedy} spec.auth.users`);
  }
}

export class Users {
  readonly #byName: Map<string, Access>;

  constructor({ users }: BrokerSettings['auth']) {
    const all = [
      ...users,
      { name: UNSIGNED_USER, publish: EVERYTHING, subscribe: EVERYTHING, administer: [] },
      { name: TRUSTED_USER, publish: [], subscribe: [], administer: EVERYTHING },
    ];
    this.#byName = new Map(all.map((user) => [user.name, new Access(user.name, user)]));
  }

  get(name: string): Access {
    return this.#byName.get(name) ?? new Access(name, { publish: [], subscribe: [], administer: [] });
  }
}
