import { setTimeout } from 'node:timers/promises';
import type { Registry } from '@prometheus-io/client';
import type { Settings } from '../control/settings.ts';
import { CensusMetrics } from '../metrics/census-metrics.ts';
import type { Census } from '../metrics/census-rows.ts';
import { COLLECT_LIMIT_MS } from '../metrics/user-families.ts';

/** Anyone may scrape. So a census is used again for this many times as long as it took, within these bounds. */
const REUSE = { factor: 20, minMs: 500, maxMs: 5000 };

/** Asks a broker's core for a census when the pod is scraped. Scrapes that overlap share one. */
export class Censuses {
  readonly #metrics = new CensusMetrics();
  readonly #settings: () => Settings;
  readonly #askCore: () => Promise<unknown>;
  #latest: Promise<Registry | undefined> | undefined;
  #staleAt = -Infinity;

  constructor(settings: () => Settings, askCore: () => Promise<unknown>) {
    this.#settings = settings;
    this.#askCore = askCore;
  }

  /** Resolves to nothing unless the member is master. A core that does not answer in time may be master no longer. */
  read(): Promise<Registry | undefined> {
    if (performance.now() >= this.#staleAt) this.#latest = this.#take();
    return Promise.race([this.#latest, setTimeout(COLLECT_LIMIT_MS, undefined, { ref: false })]);
  }

  async #take(): Promise<Registry | undefined> {
    const settings = this.#settings();
    if (settings.kind !== 'BrokerCluster') return undefined;
    const askedAt = performance.now();
    this.#staleAt = Infinity;
    // The pod's other metrics are served even if the census fails.
    const census = (await this.#askCore().catch(() => undefined)) as Census | undefined;
    const now = performance.now();
    this.#staleAt = now + Math.min(REUSE.maxMs, Math.max(REUSE.minMs, REUSE.factor * (now - askedAt)));
    return census && this.#metrics.add(census, settings.auth, now);
  }
}
