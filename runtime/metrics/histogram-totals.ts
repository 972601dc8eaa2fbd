import { Histogram, type HistogramSample } from './stages.ts';

/** Adds up threads' samples of one histogram. The library's histogram would take only one observation at a time. */
export class HistogramTotals {
  readonly #bounds: readonly (number | string)[];
  #total: HistogramSample;

  constructor(boundsMs: number[]) {
    this.#bounds = [...boundsMs.map((bound) => Number((bound / 1000).toPrecision(9))), '+Inf'];
    this.#total = new Histogram(boundsMs).take();
  }

  add({ counts, sumMs }: HistogramSample): void {
    this.#total = {
      counts: this.#total.counts.map((count, bucket) => count + counts[bucket]!),
      sumMs: this.#total.sumMs + sumMs,
    };
  }

  /** Returns the histogram's series in the form that `Registry.aggregate` takes. */
  series(name: string, labels: object = {}): object[] {
    const { counts, sumMs } = this.#total;
    let calls = 0;
    const buckets = this.#bounds.map((le, bucket) => {
      calls += counts[bucket]!;
      return { metricName: `${name}_bucket`, labels: { ...labels, le }, value: calls };
    });
    return [
      ...buckets,
      { metricName: `${name}_sum`, labels, value: sumMs / 1000 },
      { metricName: `${name}_count`, labels, value: calls },
    ];
  }
}
