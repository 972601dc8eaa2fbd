import { Claims, matchesAny } from '../../control/patterns.ts';
import type { BrokerSettings, Tenant } from '../../control/settings.ts';
import { groupOfTopic, isBrokersOwn, isInternalGroup } from '../model/names.ts';

/** Says whose each topic and group is. That follows from the settings alone, so using a name first gains nothing. */
export class Ownership {
  readonly #topics: Claims<Tenant>;
  readonly #groups: Claims<Tenant>;
  /** These are the groups of the users that have no tenant. */
  readonly #usersGroups: string[];

  constructor({ users, tenants = [] }: BrokerSettings['auth']) {
    this.#topics = new Claims(tenants, 'topics');
    this.#groups = new Claims(tenants, 'groups');
    this.#usersGroups = users.flatMap(({ tenant, groups = [] }) => (tenant === undefined ? groups : []));
  }

  /** A group's retries and dead letters belong to the group's owner. */
  ownerOfTopic(topic: string): Tenant | undefined {
    const group = groupOfTopic(topic);
    if (group !== undefined) return this.ownerOfGroup(group);
    const owner = this.#topics.ownerOf(topic);
    return owner && !isBrokersOwn(topic) ? owner : undefined;
  }

  ownerOfGroup(group: string): Tenant | undefined {
    return isInternalGroup(group) ? undefined : this.#groups.ownerOf(group);
  }

  isGroupClaimed(group: string): boolean {
    if (isInternalGroup(group)) return false;
    return this.ownerOfGroup(group) !== undefined || matchesAny(this.#usersGroups, group);
  }
}
