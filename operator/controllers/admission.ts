import type { BrokerCluster } from '../api/broker-cluster.ts';
import type { BrokerUser } from '../api/broker-user.ts';
import { type Declaration, declaredGroup, declaredTopic } from '../api/declarations.ts';
import type { Dependent } from '../api/kinds.ts';
import { idOf } from '../platform/identity.ts';
import { subjectOf, subjectText } from './declaration-owners.ts';
import { FairParts } from './fair-parts.ts';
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
  readonly #declarationBytes: FairParts;
  readonly #userBytes: FairParts;
  readonly #userCount: FairParts;

  constructor(cluster: BrokerCluster, dependents: readonly Dependent[]) {
    this.tenancy = new Tenancy(cluster);
    const [declarations, users] = [Array<Declaration>(), Array<AdmittedUser>()];
    for (const resource of oldestFirst(dependents)) {
      const { namespace } = resource.metadata;
      const isUser = resource.kind === 'BrokerUser';
      const refusal = isUser
        ? this.tenancy.refuseUser(namespace)
        : this.tenancy.refuseName(namespace, subjectOf(resource));
      if (refusal) this.refusals.set(idOf(resource), refusal);
      else if (isUser) users.push({ ...this.tenancy.grant(resource), resource });
      else declarations.push(resource);
    }
    const ofTenants = declarations.filter(({ metadata }) => this.tenancy.limitsOf(metadata.namespace));
    this.#declarationBytes = new FairParts(
      MAX_TOTAL_BYTES,
      ofTenants.map((it) => [it.metadata.namespace, sizeOfDeclared(it)]),
    );
    this.#userBytes = new FairParts(
      MAX_TOTAL_BYTES,
      users.map(({ resource, user }) => [resource.metadata.namespace, sizeOf(user)]),
    );
    this.#userCount = new FairParts(
      MAX_USERS,
      users.map(({ resource }) => [resource.metadata.namespace, 1]),
    );
    for (const declaration of declarations) this.#note(declaration, this.#declare(declaration));
    for (const user of users) this.#note(user.resource, this.#admitUser(user));
  }

  #note(resource: Dependent, refusal: Verdict | undefined): void {
    if (refusal) this.refusals.set(idOf(resource), refusal);
  }

  #declare(declaration: Declaration): Verdict | undefined {
    const { namespace } = declaration.metadata;
    const subject = subjectOf(declaration);
    const owner = this.owners.get(subjectText(subject));
    if (owner) {
      const message = `the ${owner.kind} ${owner.metadata.name} in ${owner.metadata.namespace} already declares ${subject.name}; delete one of the two`;
      return stalled('Conflict', message);
    }
    if (this.tenancy.limitsOf(namespace)) {
      const isTopic = declaration.kind === 'Topic';
      const bytes = sizeOfDeclared(declaration);
      if (!this.#declarationBytes.hasRoom(namespace, bytes)) return this.#full('Topics and ConsumerGroups');
      const needs = isTopic ? { topics: 1, queues: declaration.spec.queues } : { consumerGroups: 1 };
      const shortage = this.#take(namespace, needs);
      if (shortage) return shortage;
      this.#declarationBytes.take(namespace, bytes);
    }
    this.owners.set(subjectText(subject), declaration);
    return undefined;
  }

  #admitUser(admitted: AdmittedUser): Verdict | undefined {
    const { namespace } = admitted.resource.metadata;
    const bytes = sizeOf(admitted.user);
    if (bytes > MAX_USER_BYTES)
      return stalled(
        'TooManyPatterns',
        `its rights take ${bytes} bytes, and a user may have ${MAX_USER_BYTES}; replace some names by a pattern with *`,
      );
    if (!this.#userCount.hasRoom(namespace, 1) || !this.#userBytes.hasRoom(namespace, bytes))
      return this.#full('BrokerUsers');
    const shortage = this.#take(namespace, { brokerUsers: 1 });
    if (shortage) return shortage;
    this.#userBytes.take(namespace, bytes);
    this.#userCount.take(namespace, 1);
    this.users.set(idOf(admitted.resource), admitted);
    return undefined;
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
