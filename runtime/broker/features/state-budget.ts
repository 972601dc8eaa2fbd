import { getOrInsert } from '../../control/maps.ts';
import { isBrokerUser } from '../../control/pod-config.ts';
import type { Change } from '../model/changes.ts';
import { Refusal } from '../model/failure.ts';
import { planMemory } from '../model/memory-plan.ts';
import { quote } from '../model/names.ts';
import type { AppendedState } from '../model/shard-state.ts';
import { FairShare, limitForOneUser } from './fair-share.ts';
import type { HolderType, Holders, Holding } from './fair-share.ts';
import type { Ownership } from './ownership.ts';
import { measureState, measureTouched, measureTransaction } from './state-usage.ts';
import type { Resource, StateCount, StatePart, Tally } from './state-usage.ts';

/**
 * Each part has this share of the budget for itself, and the rest goes to whichever needs it first. They add up to under
 * a third, so that nobody is refused until the state has half of the budget.
 */
const RESERVED: Record<StatePart, number> = {
  leases: 0.2,
  offsets: 0.03,
  subscriptions: 0.03,
  transactions: 0.02,
  topics: 0.015,
  groups: 0.015,
  members: 0.015,
  locks: 0.005,
};
const PARTS = Object.keys(RESERVED) as StatePart[];

const MAX_COUNT: Record<StateCount, number> = {
  topicCount: limitForOneUser(20_000),
  queueCount: limitForOneUser(100_000),
  groupCount: limitForOneUser(10_000),
  memberCount: limitForOneUser(50_000),
};

const HOLDER_NOUNS: Record<HolderType, string> = {
  user: 'user',
  topic: 'topic',
  group: 'group',
  producerGroup: 'producer group',
};

/** What is asked for. A group's growth also counts against the user who created the group. */
export interface Growth extends Holders {
  readonly of: Resource;
}

/**
 * Bounds the state, which every replica holds in memory, so that no part of it and no holder crowds out the others.
 * It counts what is logged: to ask reserves nothing. A state that is over its budget can always shrink.
 */
export class StateBudget {
  readonly #state: AppendedState;
  readonly #maxBytes: number;
  #shares = noShares();
  #ownership: Ownership | undefined;
  readonly #lastRefused = new Map<Resource, { readonly amount: number; readonly growth: Growth }>();
  /** A description walks every holder, so a flood of refusals shares one until the next `describeShortage`. */
  readonly #largestHolders = new Map<Resource, string>();

  constructor(state: AppendedState, maxBytes: number) {
    this.#state = state;
    this.#maxBytes = maxBytes;
    measureState(state, this.#add);
  }

  /** Counts the state again if the groups' owners may have changed. */
  assign(ownership: Ownership | undefined): void {
    if (ownership === this.#ownership) return;
    this.#ownership = ownership;
    this.#shares = noShares();
    measureState(this.#state, this.#add);
  }

  /** About what a snapshot of the state takes. */
  get usedBytes(): number {
    return PARTS.reduce((sum, part) => sum + this.#shares[part].used, 0);
  }

  get hasLeasesToSpare(): boolean {
    return this.#shares.leases.used < this.#limitOf('leases') / 2;
  }

  /** Counts what `apply` does to the state, as it applies the change. */
  countChange(change: Change, apply: () => void): void {
    measureTouched(this.#state, change, this.#subtract);
    apply();
    measureTouched(this.#state, change, this.#add);
  }

  /** The same for a record that opens, moves or commits a transaction. */
  countTransaction(id: number, apply: () => void): void {
    measureTransaction(this.#state.preparedMessages.get(id), this.#subtract);
    apply();
    measureTransaction(this.#state.preparedMessages.get(id), this.#add);
  }

  allows(amount: number, growth: Growth): boolean {
    if (!this.#findObstacle(amount, growth)) return true;
    this.#lastRefused.set(growth.of, { amount, growth });
    return false;
  }

  check(amount: number, growth: Growth): void {
    if (!this.allows(amount, growth))
      throw new Refusal(isCount(growth.of) ? 'Forbidden' : 'Unavailable', this.#explain(amount, growth));
  }

  /** Tells whether a resource is short, and these holders are among those who have too much of it. */
  isCrowdedBy(growth: Growth): boolean {
    return (
      this.#isShortOf(growth.of) &&
      this.#findObstacle(this.#lastRefused.get(growth.of)!.amount, growth) !== undefined
    );
  }

  describeShortage(): string | undefined {
    this.#largestHolders.clear();
    const causes = [...this.#lastRefused]
      .filter(([resource]) => this.#isShortOf(resource))
      .map(([, { amount, growth }]) => this.#explain(amount, growth));
    return causes.join('; ') || undefined;
  }

  readonly #add: Tally = (resource, amount, holders) => {
    if (amount !== 0) this.#shares[resource].add(amount, this.#byTenant(holders));
  };

  readonly #subtract: Tally = (resource, amount, holders) => this.#add(resource, -amount, holders);

  /** A resource is short from a refusal until what was refused would be taken. */
  #isShortOf(resource: Resource): boolean {
    const refused = this.#lastRefused.get(resource);
    if (refused && this.#findObstacle(refused.amount, refused.growth)) return true;
    this.#lastRefused.delete(resource);
    return false;
  }

  #limitOf(resource: Resource): number {
    if (isCount(resource)) return MAX_COUNT[resource];
    let left = this.#maxBytes;
    for (const other of PARTS)
      if (other !== resource) left -= Math.max(this.#shares[other].used, RESERVED[other] * this.#maxBytes);
    return Math.floor(Math.max(left, RESERVED[resource] * this.#maxBytes));
  }

  #findObstacle(amount: number, { of, ...holders }: Growth): Holding | 'Full' | undefined {
    const user = holders.user ?? this.#state.groups.get(holders.group ?? '')?.creator;
    return this.#shares[of].findObstacle(amount, this.#byTenant({ ...holders, user }), this.#limitOf(of));
  }

  /**
   * All that a namespace holds counts as one user's, so more users win it nothing. Other namespaces can use the same
   * topic or the same name of a producer group, so those are counted apart for each.
   */
  #byTenant(holders: Holders): Holders {
    const { user, group, topic, producerGroup } = holders;
    const owner = group === undefined ? undefined : this.#ownership?.ownerOfGroup(group)?.name;
    const namespace = owner ?? (user && isBrokerUser(user) ? user.slice(0, user.indexOf('/')) : undefined);
    if (namespace === undefined) return holders;
    const within = (name: string | undefined): string | undefined => name && `${namespace}/${name}`;
    return { user: within('*'), group, topic: within(topic), producerGroup: within(producerGroup) };
  }

  #explain(amount: number, growth: Growth): string {
    const { of } = growth;
    const [share, limit] = [this.#shares[of], this.#limitOf(of)];
    const obstacle = this.#findObstacle(amount, growth)!;
    const describe = (holding: Holding): string => `${this.#nameOf(of, holding)} holds ${holding.amount}`;
    const things = isCount(of) ? of.replace('Count', 's') : of;
    const [whose, holdings] =
      obstacle === 'Full'
        ? ['', getOrInsert(this.#largestHolders, of, () => share.largest().map(describe).join(', '))]
        : [` of ${this.#nameOf(of, obstacle)}`, `it holds ${obstacle.amount}`];
    const [usage, remedy] = isCount(of)
      ? [`the shard has ${share.used} of at most ${limit}`, '']
      : [
          `${things} take ${share.used} of the ${limit} bytes that a shard has for them`,
          this.#maxBytes < planMemory().state
            ? ', or raise spec.resources.limits.memory to as much as 2Gi'
            : '',
        ];
    return `more ${things}${whose} are refused: ${usage}${holdings && `, and ${holdings}`}; end or delete some${remedy}`;
  }

  #nameOf(resource: Resource, { type, name }: Holding): string {
    const isById = resource === 'transactions' && type === 'topic';
    const shown = isById ? (this.#state.topicsById.get(Number(name.split('/').at(-1)))?.name ?? name) : name;
    return `the ${HOLDER_NOUNS[type]} ${quote(shown)}`;
  }
}

function noShares(): Record<Resource, FairShare> {
  const resources = [...PARTS, ...Object.keys(MAX_COUNT)];
  return Object.fromEntries(resources.map((it) => [it, new FairShare()])) as Record<Resource, FairShare>;
}

function isCount(resource: Resource): resource is StateCount {
  return resource in MAX_COUNT;
}
