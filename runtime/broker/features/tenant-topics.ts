import type { BrokerSettings, Tenant } from '../../control/settings.ts';
import { footprint } from '../model/fill-limits.ts';
import type { AppendedState, Topic } from '../model/shard-state.ts';
import { Ownership } from './ownership.ts';

type Topics = readonly Topic<'Appended'>[];

export function footprintOf(topics: readonly Topic[]): number {
  return topics.reduce((sum, { usage }) => sum + footprint(usage), 0);
}

/** Sorts a shard's topics by tenant. It does so again only once the topics or the settings have changed. */
export class TenantTopics {
  readonly #state: AppendedState;
  readonly #settings: () => BrokerSettings;
  #owners: { readonly auth: BrokerSettings['auth']; readonly ownership: Ownership } | undefined;
  #sorted: { readonly changedAt: number; readonly byOwner: Map<Tenant | undefined, Topics> } | undefined;

  constructor(state: AppendedState, settings: () => BrokerSettings) {
    this.#state = state;
    this.#settings = settings;
  }

  get tenants(): readonly Tenant[] {
    return this.#settings().auth.tenants ?? [];
  }

  ownerOf(topic: string): Tenant | undefined {
    return this.tenants.length === 0 ? undefined : this.#ownership().ownerOfTopic(topic);
  }

  /** These include the retries and dead letters of its groups. */
  of(tenant: Tenant): Topics {
    return this.#byOwner().get(tenant) ?? [];
  }

  /** Where the volume is divided fairly, a tenant's topics count as one, so more topics win it nothing. */
  holdings(): Topics[] {
    return [...this.#byOwner()].flatMap(([owner, topics]) => (owner ? [topics] : topics.map((it) => [it])));
  }

  #ownership(): Ownership {
    const { auth } = this.#settings();
    if (this.#owners?.auth !== auth) {
      this.#owners = { auth, ownership: new Ownership(auth) };
      this.#sorted = undefined;
    }
    return this.#owners.ownership;
  }

  #byOwner(): Map<Tenant | undefined, Topics> {
    const ownership = this.#ownership();
    const { topics, topicsChangedAt: changedAt } = this.#state;
    if (this.#sorted?.changedAt !== changedAt)
      this.#sorted = {
        changedAt,
        byOwner: Map.groupBy(topics.values(), ({ name }) => ownership.ownerOfTopic(name)),
      };
    return this.#sorted.byOwner;
  }
}
