import { EqualShares } from '../io/equal-shares.ts';

/** The room that one request has, or waits for. */
export interface Reservation {
  bytes: number;
  /** Called if it has had to wait, once it has the room. */
  readonly onGranted: () => void;
}

/** One connection's part of a budget. */
export class Account {
  bytes = 0;
  readonly waiting = new Set<Reservation>();
}

/** A thread has a budget for each share that its service names, such as a broker's tenants. */
export function createBudgets(totalBytes: number): EqualShares<RequestBudget> {
  const budgets: EqualShares<RequestBudget> = new EqualShares(totalBytes, () => new RequestBudget(budgets));
  return budgets;
}

/**
 * Bounds the large requests that one thread holds for one share. A connection's first request may take any of the room, and its
 * others only the first half, so that no connection takes it all. Connections that wait are served in turn.
 */
export class RequestBudget {
  readonly #shares: EqualShares<RequestBudget>;
  readonly #waiting = new Set<Account>();
  #usedBytes = 0;

  constructor(shares: EqualShares<RequestBudget>) {
    this.#shares = shares;
  }

  /** Whether a connection waits that has no room at all. */
  get isAnyShutOut(): boolean {
    return this.#waiting.values().some(({ bytes }) => bytes === 0);
  }

  /** Returns whether it has the room now. */
  reserve(account: Account, reservation: Reservation): boolean {
    const isNext = account.waiting.size === 0 && (this.#waiting.size === 0 || !this.isAnyShutOut);
    if (isNext && this.#fits(account.bytes, reservation.bytes)) {
      this.#count(account, reservation.bytes);
      return true;
    }
    account.waiting.add(reservation);
    this.#waiting.add(account);
    return false;
  }

  /** Returns whether there was room. It never waits, since requests that hold room and wait for more could deadlock. */
  enlarge(account: Account, reservation: Reservation, moreBytes: number): boolean {
    const { bytes } = reservation;
    if (!this.#fits(account.bytes - bytes, moreBytes, bytes)) return false;
    reservation.bytes += moreBytes;
    this.#count(account, moreBytes);
    return true;
  }

  /** Gives its room back, or ends its wait. */
  release(account: Account, reservation: Reservation): void {
    if (!account.waiting.delete(reservation)) this.#count(account, -reservation.bytes);
    else if (account.waiting.size === 0) this.#waiting.delete(account);
    if (this.#waiting.size > 0) this.#admit();
  }

  #admit(): void {
    // An account that is served goes to the back, where this loop comes to it again.
    for (const account of this.#waiting) {
      const next = account.waiting.values().next().value!;
      if (!this.#fits(account.bytes, next.bytes)) {
        if (account.bytes === 0) return;
        continue;
      }
      account.waiting.delete(next);
      this.#waiting.delete(account);
      if (account.waiting.size > 0) this.#waiting.add(account);
      this.#count(account, next.bytes);
      next.onGranted();
    }
  }

  /** `otherBytes` is what the connection's other requests have, and `ownBytes` what this one has already. */
  #fits(otherBytes: number, bytes: number, ownBytes = 0): boolean {
    const limitBytes = this.#shares.bytesOfEach / (otherBytes === 0 ? 1 : 2);
    return this.#usedBytes === ownBytes || this.#usedBytes + bytes <= limitBytes;
  }

  #count(account: Account, bytes: number): void {
    account.bytes += bytes;
    this.#usedBytes += bytes;
    this.#shares.noteUse(this, this.#usedBytes > 0);
  }
}
