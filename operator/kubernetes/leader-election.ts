import type { Logger } from 'pino';
import { pause } from '../platform/pause.ts';
import { messageOf } from '../platform/errors.ts';
import { type ApiClient, ignoreStatus } from './api-client.ts';
import { type KubeObject, type Target, typeOf } from './objects/resources.ts';

export interface LeaseTimes {
  readonly durationMs: number;
  /** A leader that has not renewed for this long gives up, well before anyone may take over. */
  readonly renewDeadlineMs: number;
  readonly retryMs: number;
}

export const LEASE_NAME = 'sluice-operator';

export const TIMES: LeaseTimes = { durationMs: 15_000, renewDeadlineMs: 10_000, retryMs: 2000 };

export interface Lease extends KubeObject {
  readonly spec?: {
    readonly holderIdentity?: string;
    readonly leaseDurationSeconds?: number;
    readonly acquireTime?: string;
    readonly renewTime?: string;
    readonly leaseTransitions?: number;
  };
}

export interface Candidate {
  readonly namespace: string;
  readonly leaseName: string;
  readonly identity: string;
}

/** Keeps operators from doing the same work twice. The safety of acknowledged messages does not depend on it. */
export class LeaderElection {
  readonly #client: ApiClient;
  readonly #logger: Logger;
  readonly #candidate: Candidate;
  readonly #target: Target;
  readonly #times: LeaseTimes;
  /** A lease is timed from when this operator last saw it change, never by the clock of whoever wrote it. */
  #seen: { version?: string; at: number } = { at: 0 };
  #renewedAt = 0;
  /** This is the Lease's count of transitions when this operator last held it. */
  #transitions: number | undefined;

  constructor(client: ApiClient, logger: Logger, candidate: Candidate, times = TIMES) {
    this.#client = client;
    this.#logger = logger;
    this.#candidate = candidate;
    this.#target = { kind: 'Lease', namespace: candidate.namespace, name: candidate.leaseName };
    this.#times = times;
  }

  /** Waits until this operator holds the Lease. It resolves to false if the signal aborts first. */
  async acquire(signal: AbortSignal): Promise<boolean> {
    while (!signal.aborted) {
      if ((await this.#tryToHold()) === 'held') return true;
      await pause(this.#times.retryMs / 2, signal);
    }
    return false;
  }

  /** Renews the lease, and resolves when it is lost or the signal aborts. */
  async hold(signal: AbortSignal): Promise<void> {
    for (;;) {
      await pause(this.#times.retryMs, signal);
      if (signal.aborted) return;
      const leftMs = this.#renewedAt + this.#times.renewDeadlineMs - performance.now();
      if (leftMs <= 0) return;
      const renewal = new AbortController();
      const outcome = await Promise.race([this.#tryToHold(), pause(leftMs, renewal.signal)]);
      renewal.abort();
      if (outcome === undefined || outcome === 'taken') return;
    }
  }

  /** Lets a standby take over without waiting out the lease. */
  async release(): Promise<void> {
    try {
      const lease = await this.#client.get<Lease>(this.#target);
      if (lease?.spec?.holderIdentity !== this.#candidate.identity) return;
      await this.#client.replace(this.#target, { ...lease, spec: { ...lease.spec, holderIdentity: '' } });
    } catch (error) {
      this.#logger.warn({ error: messageOf(error) }, 'cannot release the lease; it will run out');
    }
  }

  /**
   * Releases the Lease, and takes it back unless another operator takes it within `waitMs`. Resolves to true if it took
   * it back.
   */
  async offer(waitMs: number): Promise<boolean> {
    await this.release();
    const limit = AbortSignal.timeout(waitMs);
    while (!limit.aborted) {
      const spec = (await this.#client.get<Lease>(this.#target).catch(() => undefined))?.spec;
      if (spec && spec.leaseTransitions !== this.#transitions) return false;
      await pause(this.#times.retryMs / 8, limit);
    }
    return (await this.#tryToHold()) === 'held';
  }

  async #tryToHold(): Promise<'held' | 'taken' | 'unknown'> {
    const startedAt = performance.now();
    try {
      const lease = await this.#client.get<Lease>(this.#target);
      if (lease && this.#isAnothers(lease)) return 'taken';
      const { namespace, leaseName: name } = this.#candidate;
      const spec = this.#claim(lease);
      const write = lease
        ? this.#client.replace(this.#target, { ...lease, spec })
        : this.#client.create(this.#target, { ...typeOf('Lease'), metadata: { namespace, name }, spec });
      if (!(await write.catch(ignoreStatus(409)))) return 'unknown';
      this.#renewedAt = startedAt;
      this.#transitions = spec?.leaseTransitions;
      return 'held';
    } catch (error) {
      this.#logger.warn({ error: messageOf(error) }, 'cannot read or write the lease');
      return 'unknown';
    }
  }

  #isAnothers({ metadata: { resourceVersion: version }, spec }: Lease): boolean {
    if (version !== this.#seen.version) this.#seen = { version, at: performance.now() };
    if (!spec?.holderIdentity || spec.holderIdentity === this.#candidate.identity) return false;
    return performance.now() - this.#seen.at < (spec.leaseDurationSeconds ?? 0) * 1000;
  }

  #claim(lease: Lease | undefined): Lease['spec'] {
    const { identity } = this.#candidate;
    // The API server requires a time with six decimals.
    const now = new Date().toISOString().replace('Z', '000Z');
    const renewal = { renewTime: now, leaseDurationSeconds: Math.ceil(this.#times.durationMs / 1000) };
    if (lease?.spec?.holderIdentity === identity) return { ...lease.spec, ...renewal };
    const leaseTransitions = (lease?.spec?.leaseTransitions ?? -1) + 1;
    return { ...renewal, holderIdentity: identity, acquireTime: now, leaseTransitions };
  }
}
