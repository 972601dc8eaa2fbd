import type { BrokerCluster } from '../api/broker-cluster.ts';
import type { BrokerUser } from '../api/broker-user.ts';
import { type Declaration, declaredGroup, declaredTopic } from '../api/declarations.ts';
import type { Dependent } from '../api/kinds.ts';
import { idOf } from '../platform/identity.ts';
import { subjectOf, subjectText } from './declaration-owners.ts';
import { findOverflow } from './fair-parts.ts';
import { type Grant, Tenancy } from './tenancy.ts';
import { stalled, type Verdict } from './verdict.ts';

/**
 * Members read their settings from a ConfigMap and their keys from a Secret, and Kubernetes holds each to 1 MiB. These
 * bounds keep what teams ask for inside that, with room left for the owner's own resources.
 */
export const MAX_USERS = 500;
export const MAX_USER_BYTES = 2048;
export const MAX_TOTAL_BYTES = 256 * 1024;

type Count = 'topics' | 'queues' | 'consumerGroups' | 'brokerUsers';

export interface AdmittedUser extends Grant {
  readonly resource: BrokerUser;
}

/**
 * Decides which of the resources that name a BrokerCluster it takes. Within a namespace the oldest win. What all share
 * is divided fairly, so that no team can push out another that has less than it.
 */
export class Admission {
  readonly tenancy: Tenancy;
  /** Each topic and group has one declaration, which is found by its `subjectText`. */
  readonly owners = new Map<string, Declaration>();
  /** `users` and `refusals` are keyed by the resource's id. */
  readonly users = new Map<string, AdmittedUser>();
  readonly refusals = new Map<string, Verdict>();
  readonly #counts = new Map<string, number>();

  constructor(cluster: BrokerCluster, dependents: readonly Dependent[]) {
    this.tenancy = new Tenancy(cluster);
    for (const resource of oldestFirst(dependents)) {
      const refusal = resource.kind === 'BrokerUser' ? this.#admitUser(resource) : this.#declare(resource);
      if (refusal) this.refusals.set(idOf(resource), refusal);
    }
    // This comes last, so that what a namespace may not have anyway takes nothing from the others.
    this.#divideRoom();
  }

  #declare(declaration: Declaration): Verdict | undefined {
    const { namespace } = declaration.metadata;
    const subject = subjectOf(declaration);
    const refusal = this.tenancy.refuseName(namespace, subject);
    if (refusal) return refusal;
    const owner = this.owners.get(subjectText(subject));
    if (owner) {
      const message = `the ${owner.kind} ${owner.metadata.name} in ${owner.metadata.namespace} already declares ${subject.name}; delete one of the two`;
      return stalled('Conflict', message);
    }
    const needs =
      declaration.kind === 'Topic' ? { topics: 1, queues: declaration.spec.queues } : { consumerGroups: 1 };
    const shortage = this.#take(namespace, needs);
    if (!shortage) this.owners.set(subjectText(subject), declaration);
    return shortage;
  }

  #admitUser(resource: BrokerUser): Verdict | undefined {
    const { namespace } = resource.metadata;
    const refusal = this.tenancy.refuseUser(namespace);
    if (refusal) return refusal;
    const grant = this.tenancy.grant(resource);
    const bytes = sizeOf(grant.user);
    if (bytes > MAX_USER_BYTES)
      return stalled(
        'TooManyPatterns',
        `its rights take ${bytes} bytes, and a user may have ${MAX_USER_BYTES}; replace some names by a pattern with *`,
      );
    const shortage = this.#take(namespace, { brokerUsers: 1 });
    if (!shortage) this.users.set(idOf(resource), { ...grant, resource });
    return shortage;
  }

  #divideRoom(): void {
    const ofTenants = [...this.owners.values()].filter(({ metadata }) =>
      this.tenancy.limitsOf(metadata.namespace),
    );
    for (const declaration of findOverflow(ofTenants, MAX_TOTAL_BYTES, sizeOfDeclared)) {
      this.owners.delete(subjectText(subjectOf(declaration)));
      this.refusals.set(idOf(declaration), this.#full('Topics and ConsumerGroups'));
    }
    const sizeOfUser = (resource: BrokerUser): number => sizeOf(this.users.get(idOf(resource))!.user);
    for (const [total, amountOf] of [
      [MAX_USERS, () => 1],
      [MAX_TOTAL_BYTES, sizeOfUser],
    ] as const) {
      const users = [...this.users.values()].map(({ resource }) => resource);
      for (const user of findOverflow(users, total, amountOf)) {
        this.users.delete(idOf(user));
        this.refusals.set(idOf(user), this.#full('BrokerUsers'));
      }
    }
  }

  /** Counts all that a resource needs against its tenant's quota, or nothing. */
  #take(namespace: string, needs: Partial<Record<Count, number>>): Verdict | undefined {
    const quota = this.tenancy.limitsOf(namespace)?.quota;
    const totals = (Object.entries(needs) as [Count, number][]).map(([count, needed]) => {
      const used = this.#counts.get(`${namespace} ${count}`) ?? 0;
      return { count, needed, used };
    });
    const over = quota && totals.find(({ count, needed, used }) => used + needed > quota[count]);
    if (over)
      return stalled(
        'QuotaExceeded',
        `${namespace} may have ${quota[over.count]} ${over.count}, of which older resources have ${over.used}, and this needs ${over.needed}; delete one, or ${this.tenancy.askOwner(`raise spec.tenants[].quota.${over.count}`)}`,
      );
    for (const { count, needed, used } of totals) this.#counts.set(`${namespace} ${count}`, used + needed);
    return undefined;
  }

  #full(what: string): Verdict {
    const remedy = this.tenancy.askOwner('free some, or to start another cluster');
    return stalled(
      'ClusterFull',
      `the cluster has no room for more ${what}, and this namespace has its fair part of it; ${remedy}`,
    );
  }
}

function oldestFirst(dependents: readonly Dependent[]): Dependent[] {
  return dependents
    .map((resource) => {
      const { creationTimestamp, namespace, name } = resource.metadata;
      return { resource, seniority: `${creationTimestamp ?? ''} ${namespace} ${name}` };
    })
    .sort((a, b) => (a.seniority < b.seniority ? -1 : 1))
    .map(({ resource }) => resource);
}

function sizeOfDeclared(declaration: Declaration): number {
  return sizeOf(declaration.kind === 'Topic' ? declaredTopic(declaration) : declaredGroup(declaration));
}

function sizeOf(settings: object): number {
  return JSON.stringify(settings).length;
}
