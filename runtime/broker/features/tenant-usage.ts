import { isDeepStrictEqual } from 'node:util';
import type { BrokerSettings, DeclaredTopic, Tenant } from '../../control/settings.ts';
import { Refusal } from '../model/failure.ts';
import { footprint } from '../model/fill-limits.ts';
import { ABANDONED_TOPIC, TRACE_TOPIC, groupOfTopic } from '../model/names.ts';
import type { AppendedState, Topic } from '../model/shard-state.ts';
import { Ownership } from './ownership.ts';

/** Every tenant can add to two topics that none of them owns, so each of those is held to this share of the volume. */
const BROKERS_TOPIC_SHARE = 0.05;

type Topics = readonly Topic<'Appended'>[];

export function footprintOf(topics: readonly Topic[]): number {
  return topics.reduce((sum, { usage }) => sum + footprint(usage), 0);
}

/** Knows what each tenant has in a shard. It sorts the topics again only once they or the tenants have changed. */
export class TenantUsage {
  readonly state: AppendedState;
  readonly #settings: () => BrokerSettings;
  #given: BrokerSettings['auth']['tenants'];
  #tenants: readonly Tenant[] = [];
  #ownership: Ownership | undefined;
  #sorted: { readonly changedAt: number; readonly byOwner: Map<Tenant | undefined, Topics> } | undefined;
  /** This is kept only after a refusal, so that a flood of those costs little. */
  #counted: { readonly total: number; readonly byOwner: Map<Tenant | undefined, string[]> } | undefined;

  constructor(state: AppendedState, settings: () => BrokerSettings) {
    this.state = state;
    this.#settings = settings;
  }

  get tenants(): readonly Tenant[] {
    this.#refresh();
    return this.#tenants;
  }

  /** It is undefined while there are no tenants, and stays the same object until they change. */
  get ownership(): Ownership | undefined {
    this.#refresh();
    return this.#ownership;
  }

  get brokersTopics(): Pick<DeclaredTopic, 'name' | 'maxBytes'>[] {
    if (!this.ownership) return [];
    const maxBytes = Math.ceil(BROKERS_TOPIC_SHARE * this.#settings().storage.sizeBytes);
    return [TRACE_TOPIC, ABANDONED_TOPIC].map((name) => ({ name, maxBytes }));
  }

  ownerOf(topic: string): Tenant | undefined {
    return this.ownership?.ownerOfTopic(topic);
  }

  /** These include the retries and dead letters of its groups. */
  of(tenant: Tenant): Topics {
    return this.#byOwner().get(tenant) ?? [];
  }

  /** Where the volume is divided fairly, a tenant's topics count as one, so more topics win it nothing. */
  holdings(): Topics[] {
    return [...this.#byOwner()].flatMap(([owner, topics]) => (owner ? [topics] : topics.map((it) => [it])));
  }

  /** What outlives its resource counts too, or a team could declare and abandon topics until the shard had no room. */
  checkTopic(name: string, addedQueues: number): void {
    const owner = addedQueues > 0 ? this.ownerOf(name) : undefined;
    if (!owner) return;
    const topics = this.of(owner).filter((it) => groupOfTopic(it.name) === undefined);
    const queues = topics.reduce((sum, it) => sum + it.queues.length, 0);
    if (!this.state.topics.has(name)) checkCount(owner, 'topics', topics.length + 1, owner.maxTopics);
    checkCount(owner, 'queues', queues + addedQueues, owner.maxQueues);
  }

  checkGroup(name: string): void {
    const { ownership } = this;
    const owner = ownership?.ownerOfGroup(name);
    if (!ownership || !owner) return void (this.#counted = undefined);
    const { groups } = this.state;
    if (this.#counted?.total !== groups.size)
      this.#counted = {
        total: groups.size,
        byOwner: Map.groupBy(groups.keys(), (it) => ownership.ownerOfGroup(it)),
      };
    checkCount(owner, 'consumerGroups', (this.#counted.byOwner.get(owner)?.length ?? 0) + 1, owner.maxGroups);
    this.#counted = undefined;
  }

  #refresh(): void {
    const { auth } = this.#settings();
    if (auth.tenants === this.#given) return;
    this.#given = auth.tenants;
    if (isDeepStrictEqual(auth.tenants ?? [], this.#tenants)) return;
    this.#tenants = auth.tenants ?? [];
    this.#ownership = this.#tenants.length > 0 ? new Ownership(auth) : undefined;
    this.#sorted = this.#counted = undefined;
  }

  #byOwner(): Map<Tenant | undefined, Topics> {
    const { ownership } = this;
    const { topics, topicsChangedAt: changedAt } = this.state;
    if (this.#sorted?.changedAt !== changedAt)
      this.#sorted = {
        changedAt,
        byOwner: Map.groupBy(topics.values(), ({ name }) => ownership?.ownerOfTopic(name)),
      };
    return this.#sorted.byOwner;
  }
}

function checkCount({ name }: Tenant, field: string, count: number, max = Infinity): void {
  if (count <= max) return;
  throw new Refusal(
    'Forbidden',
    `the namespace ${name} would have ${count} ${field}, and its quota in spec.tenants allows ${max}; those that no resource declares count too, so delete some with deletionPolicy: Delete`,
  );
}
