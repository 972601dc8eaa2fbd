import type { WorkerSample } from '../metrics/samples.ts';

/** Measures the cores that the pod uses: those of this process, and those that its worker processes report. */
export class CpuMeter {
  #at = performance.now();
  #usedMs = new Map<string, number>();

  constructor() {
    this.take([]);
  }

  /** Returns the mean number of cores used since the last call. */
  take(processes: WorkerSample['processes']): number {
    const { user, system } = process.cpuUsage();
    const usedMs = new Map([
      ['', (user + system) / 1000],
      ...processes.map(({ name, cpuMs }) => [name, cpuMs] as const),
    ]);
    const spentMs = usedMs.entries().reduce((sum, [name, ms]) => sum + ms - (this.#usedMs.get(name) ?? 0), 0);
    const before = this.#at;
    this.#usedMs = usedMs;
    this.#at = performance.now();
    return spentMs / (this.#at - before);
  }
}
