/** Those on whose behalf something is held. */
export interface Holders {
  readonly user?: string;
  readonly topic?: string;
  readonly group?: string;
  readonly producerGroup?: string;
}

export type HolderType = keyof Holders;

/** Up to this part of a limit, nobody is refused. */
const UNCROWDED = 0.75;

/**
 * Past that, a holder may have this many times what is still free. So one group stops at 75% of the limit, the groups
 * of one topic at 80% and all that one user has at 89%, and each leaves room for the others of its sort.
 */
const ALLOWANCE: Record<HolderType, number> = { producerGroup: 0.5, group: 0.5, topic: 4, user: 8 };
const HOLDER_TYPES = Object.keys(ALLOWANCE) as HolderType[];

/** Returns the limit under which one user may have `amount`. */
export function limitForOneUser(amount: number): number {
  return amount + amount / ALLOWANCE.user;
}

export interface Holding {
  readonly type: HolderType;
  readonly name: string;
  readonly amount: number;
}

/** Counts who holds how much of one limited thing. As that runs short, those who hold most are refused first. */
export class FairShare {
  readonly #held: Record<HolderType, Map<string, number>> = {
    producerGroup: new Map(),
    group: new Map(),
    topic: new Map(),
    user: new Map(),
  };
  #used = 0;

  get used(): number {
    return this.#used;
  }

  /** A negative amount gives back. */
  add(amount: number, holders: Holders): void {
    this.#used += amount;
    for (const type of HOLDER_TYPES) {
      const name = holders[type];
      if (name === undefined) continue;
      const held = this.#held[type];
      const total = (held.get(name) ?? 0) + amount;
      if (total === 0) held.delete(name);
      else held.set(name, total);
    }
  }

  /** Says why `amount` more is refused, if it is: nothing is left, or one of the holders has too much of it. */
  findObstacle(amount: number, holders: Holders, limit: number): Holding | 'Full' | undefined {
    const free = limit - this.#used - amount;
    if (amount <= 0 || free >= limit * (1 - UNCROWDED)) return undefined;
    for (const type of HOLDER_TYPES) {
      const name = holders[type];
      const held = name === undefined ? 0 : (this.#held[type].get(name) ?? 0);
      if (held > 0 && held + amount > free * ALLOWANCE[type]) return { type, name: name!, amount: held };
    }
    return free < 0 ? 'Full' : undefined;
  }

  /** The largest holder of each type. */
  largest(): Holding[] {
    return HOLDER_TYPES.flatMap((type) => {
      let largest: Holding | undefined;
      for (const [name, amount] of this.#held[type])
        if (amount > (largest?.amount ?? 0)) largest = { type, name, amount };
      return largest ?? [];
    });
  }
}
