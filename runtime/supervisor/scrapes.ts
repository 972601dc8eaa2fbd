import { setTimeout } from 'node:timers/promises';
import { Registry } from '@prometheus-io/client';
import type { PodMetrics } from '../metrics/pod-metrics.ts';
import { COLLECT_LIMIT_MS } from '../metrics/user-families.ts';
import { UserMetrics } from '../metrics/user-metrics.ts';
import type { Censuses } from './censuses.ts';

/** Answers scrapes with the pod's metrics, and its module's or its shard's. Scrapes that overlap share one round of the workers. */
export class Scrapes {
  readonly userMetrics = new UserMetrics();
  readonly #podMetrics: PodMetrics;
  readonly #censuses: Censuses;
  readonly #askWorkers: () => void;
  #collected: PromiseWithResolvers<void> | undefined;

  constructor(podMetrics: PodMetrics, censuses: Censuses, askWorkers: () => void) {
    this.#censuses = censuses;
    this.#podMetrics = podMetrics;
    this.#askWorkers = askWorkers;
  }

  async scrape(): Promise<Registry> {
    if (!this.userMetrics.isEmpty) {
      if (!this.#collected) this.#askWorkers();
      this.#collected ??= Promise.withResolvers();
      // The core's thread may be blocked too.
      await Promise.race([this.#collected.promise, setTimeout(COLLECT_LIMIT_MS, undefined, { ref: false })]);
    }
    const ofShard = (await this.#censuses.read()) ?? new Registry();
    return Registry.merge([this.#podMetrics.snapshot(), this.userMetrics.snapshot(), ofShard]);
  }

  noteCollected(): void {
    this.#collected?.resolve();
    this.#collected = undefined;
  }
}
