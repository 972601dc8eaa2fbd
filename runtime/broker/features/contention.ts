/** What a tenant has moved counts half as much after this long. */
const HALF_LIFE_MS = 1000;
/** A tenant that moves less than this share of what the heaviest does is light. */
const LIGHT_SHARE = 0.5;
/** A light tenant is protected for this long after its last call. */
const PROTECTED_MS = 5000;
/** The shard counts as shared for this long after a call of any tenant but the heaviest. */
const SHARED_MS = 60_000;

/**
 * `Alone`: nobody else uses the shard. `Shared`: others do, and none of them is lighter. `Yielding`: a lighter tenant
 * uses it now, whose calls must not wait behind a long queue of this one's.
 */
export type Standing = 'Alone' | 'Shared' | 'Yielding';

/** Compares the bytes that tenants have sent and received lately, to tell who must make way for whom. */
export class Contention {
  readonly #recentBytes = new Map<string, number>();
  #heaviest = { tenant: '', bytes: 0 };
  /** This has each tenant that was light at its last call, with the time at which its protection ends. */
  readonly #protected = new Map<string, number>();
  #sharedUntilMs = -Infinity;
  #decayedAtMs: number;

  constructor(nowMs: number) {
    this.#decayedAtMs = nowMs;
  }

  note(tenant: string, bytes: number, nowMs: number): void {
    const total = (this.#recentBytes.get(tenant) ?? 0) + bytes;
    this.#recentBytes.set(tenant, total);
    if (total >= this.#heaviest.bytes) {
      // The tenant that is overtaken may well go on, and a flood must not fill the queues before its next call.
      if (tenant !== this.#heaviest.tenant && this.#heaviest.bytes > 0)
        this.#sharedUntilMs = nowMs + SHARED_MS;
      this.#heaviest.tenant = tenant;
      this.#heaviest.bytes = total;
    } else this.#sharedUntilMs = nowMs + SHARED_MS;
    if (this.#isLight(tenant)) this.#protected.set(tenant, nowMs + PROTECTED_MS);
    else this.#protected.delete(tenant);
  }

  standingOf(tenant: string, nowMs: number): Standing {
    if (nowMs >= this.#sharedUntilMs) return 'Alone';
    return this.#protected.size > 0 && !this.#isLight(tenant) ? 'Yielding' : 'Shared';
  }

  tick(nowMs: number): void {
    const factor = 0.5 ** ((nowMs - this.#decayedAtMs) / HALF_LIFE_MS);
    this.#decayedAtMs = nowMs;
    for (const [tenant, untilMs] of this.#protected) if (untilMs <= nowMs) this.#protected.delete(tenant);
    this.#heaviest.bytes = this.#heaviest.bytes * factor < 1 ? 0 : this.#heaviest.bytes * factor;
    for (const [tenant, bytes] of this.#recentBytes) {
      if (bytes * factor < 1) this.#recentBytes.delete(tenant);
      else this.#recentBytes.set(tenant, bytes * factor);
    }
  }

  #isLight(tenant: string): boolean {
    return (this.#recentBytes.get(tenant) ?? 0) < LIGHT_SHARE * this.#heaviest.bytes;
  }
}
