import type { WorkerNotice } from '../model/messages.ts';
import type { Registries } from './registries.ts';

const INTERVAL_MS = 1000;
/** Sending takes at most about this share of the worker's time, however many series there are. */
const TIME_SHARE = 0.005;

/** Sends a module's metrics to its pod: all of them for a scrape, and the totals often, in case the worker is lost. */
export class MetricsSender {
  readonly #registries: Registries;
  readonly #tell: (notice: WorkerNotice) => void;
  #lastTotals = '';

  constructor(registries: Registries, tell: (notice: WorkerNotice) => void) {
    this.#registries = registries;
    this.#tell = tell;
  }

  async sendAll(): Promise<void> {
    this.#tell({ type: 'metrics', json: await this.#registries.read(true), isWhole: true });
  }

  async sendTotals(): Promise<void> {
    if (this.#registries.isEmpty) return;
    const json = await this.#registries.read(false);
    if (json !== this.#lastTotals) this.#tell({ type: 'metrics', json, isWhole: false });
    this.#lastTotals = json;
  }

  async keepSending(): Promise<void> {
    const startedAt = performance.now();
    await this.sendTotals();
    const pauseMs = Math.max(INTERVAL_MS, (performance.now() - startedAt) / TIME_SHARE);
    setTimeout(() => void this.keepSending(), pauseMs).unref();
  }
}
