import { Claims, matchesPattern } from '../../runtime/control/patterns.ts';
import { isBrokersOwn, isInternalGroup } from '../../runtime/control/reserved-names.ts';
import type { Deletion, Tenant, User } from '../../runtime/control/settings.ts';
import type { BrokerCluster } from '../api/broker-cluster.ts';
import { type BrokerUser, userNameOf } from '../api/broker-user.ts';
import { RATES, toQuota } from '../api/rights.ts';
import type { TenantSpec } from '../api/tenants.ts';
import { parseBytes } from '../api/units.ts';
import { stalled, type Verdict } from './verdict.ts';

type Names = 'topics' | 'groups';
type Right = 'publish' | 'subscribe' | 'administer' | 'groups';

const NAMES = { Topic: 'topics', ConsumerGroup: 'groups' } as const;

/** This is what a BrokerUser gets, and what it asked for in vain. */
export interface Grant {
  readonly user: User;
  readonly excess?: Verdict;
}

/** Decides what each namespace may have of one BrokerCluster. */
export class Tenancy {
  /** The members are sent these. */
  readonly tenants: Tenant[];
  readonly #cluster: BrokerCluster;
  readonly #specs: ReadonlyMap<string, TenantSpec>;
  readonly #claims: Record<Names, Claims<Tenant>>;

  constructor(cluster: BrokerCluster) {
    const { tenants = [] } = cluster.spec;
    this.#cluster = cluster;
    this.#specs = new Map(tenants.map((it) => [it.namespace, it]));
    this.tenants = tenants.map(toTenant);
    this.#claims = { topics: new Claims(this.tenants, 'topics'), groups: new Claims(this.tenants, 'groups') };
  }

  /** Returns the entry that a namespace is held to. The cluster's own namespace is held to none. */
  limitsOf(namespace: string): TenantSpec | undefined {
    return this.#isOwn(namespace) ? undefined : this.#specs.get(namespace);
  }

  /** Says who can change a field, since a team often cannot even read the BrokerCluster. */
  askOwner(change: string): string {
    const { name, namespace } = this.#cluster.metadata;
    return `ask the owner of the BrokerCluster ${name} in ${namespace} to ${change}`;
  }

  refuseName(namespace: string, { kind, name }: Deletion): Verdict | undefined {
    if (this.#isOwn(namespace)) return undefined;
    const names = NAMES[kind];
    const owner = this.#claims[names].ownerOf(name)?.name;
    const tenant = this.#specs.get(namespace);
    if (!tenant) {
      if (!this.#cluster.spec.allowedNamespaces?.some((it) => it === namespace || it === '*'))
        return stalled(
          'NamespaceNotAllowed',
          this.askOwner(`add ${namespace} to spec.tenants or spec.allowedNamespaces`),
        );
      if (owner === undefined) return undefined;
      return stalled('NameNotOwned', `${name} belongs to a tenant; choose another name`);
    }
    if (kind === 'Topic' ? isBrokersOwn(name) : isInternalGroup(name))
      return stalled('NameNotOwned', `the name ${name} is reserved for the broker; choose another`);
    if (owner === namespace) return undefined;
    const why =
      owner === undefined ? `is not among the ${names} of ${namespace}` : 'belongs to another tenant';
    return stalled(
      'NameNotOwned',
      `${name} ${why}; ${namespace} owns ${listed(tenant[names])}. Choose another name, or ${this.askOwner(`add it to spec.tenants[].${names}`)}`,
    );
  }

  /** While two tenants claim a name alike, it is not known whose the data is, so neither may delete it. */
  mayDelete(namespace: string, subject: Deletion): boolean {
    if (this.refuseName(namespace, subject)) return false;
    if (!this.limitsOf(namespace)) return true;
    return (
      new Claims(this.tenants.toReversed(), NAMES[subject.kind]).ownerOf(subject.name)?.name === namespace
    );
  }

  refuseUser(namespace: string): Verdict | undefined {
    if (this.#isOwn(namespace) || this.#specs.has(namespace)) return undefined;
    return stalled('NamespaceNotAllowed', this.askOwner(`add ${namespace} to spec.tenants`));
  }

  /** Cuts what a user asks for down to what its namespace may have. `refuseUser` must have let it in. */
  grant(resource: BrokerUser): Grant {
    const { spec, metadata } = resource;
    const tenant = this.limitsOf(metadata.namespace);
    const refused: string[] = [];
    const cut = (right: Right): string[] => {
      const asked = spec[right] ?? [];
      if (!tenant) return asked;
      const { kept, dropped, most } = this.#cover(tenant, right, asked);
      if (dropped.length > 0)
        refused.push(
          `spec.${right} asks for ${listed(dropped)}, and ${tenant.namespace} may have ${listed(most)}`,
        );
      return kept;
    };
    const rights = {
      publish: cut('publish'),
      subscribe: cut('subscribe'),
      administer: cut('administer'),
      groups: cut('groups'),
    };
    const rates = { ...spec.quota };
    for (const rate of RATES) {
      const [asked, most] = [rates[rate], tenant?.quota[rate]];
      if (asked === undefined || most === undefined || parseBytes(asked) <= parseBytes(most)) continue;
      refused.push(`spec.quota.${rate} asks for ${asked}, and ${metadata.namespace} may have ${most}`);
      rates[rate] = most;
    }
    const user = { name: userNameOf(resource), ...rights, quota: toQuota(rates), tenant: tenant?.namespace };
    if (refused.length === 0) return { user };
    const message = `only what the namespace may have is in force: ${refused.join('; ')}. Ask for less, or ${this.askOwner('change spec.tenants')}`;
    return { user, excess: stalled('ExceedsTenant', message) };
  }

  /**
   * One pattern covers another if it matches the other's text, `*` and all. A pattern that asks for too much is
   * replaced by those of the tenant's that it covers.
   */
  #cover(
    tenant: TenantSpec,
    right: Right,
    asked: readonly string[],
  ): { kept: string[]; dropped: string[]; most: string[] } {
    const names = right === 'groups' ? right : 'topics';
    const lent = right === 'publish' || right === 'subscribe' ? (tenant[right] ?? []) : [];
    const isCovered = (pattern: string): boolean =>
      this.#claims[names].ownerOf(pattern)?.name === tenant.namespace ||
      lent.some((it) => matchesPattern(it, pattern));
    const most = [...(tenant[names] ?? []).filter(isCovered), ...lent];
    const dropped = asked.filter((it) => !isCovered(it));
    const narrowed = most.filter((it) => dropped.some((pattern) => matchesPattern(pattern, it)));
    return { kept: [...new Set([...asked.filter(isCovered), ...narrowed])], dropped, most };
  }

  #isOwn(namespace: string): boolean {
    return namespace === this.#cluster.metadata.namespace;
  }
}

function toTenant(spec: TenantSpec): Tenant {
  const { namespace, topics = [], groups = [], publish = [], subscribe = [], quota } = spec;
  const storageBytes = quota.storage === undefined ? undefined : parseBytes(quota.storage);
  return {
    name: namespace,
    topics,
    groups,
    publish,
    subscribe,
    quota: toQuota(quota),
    storageBytes,
    maxTopics: quota.topics,
    maxQueues: quota.queues,
    maxGroups: quota.consumerGroups,
  };
}

const MAX_LISTED = 8;

/** The list is cut short, so that a condition has room for the remedy after it. */
function listed(patterns: readonly string[] = []): string {
  const rest = patterns.length > MAX_LISTED ? ` and ${patterns.length - MAX_LISTED} more` : '';
  return `${patterns.slice(0, MAX_LISTED).join(', ') || 'none'}${rest}`;
}
