import { Registry } from '@prometheus-io/client';
import { z } from 'zod';
import { type Family, limitSeries, type WorkerMetrics } from './user-families.ts';

const Name = z.string().regex(/^(?!sluice_)[a-zA-Z_:][\w:]*$/);
const SentFamily = z.object({
  name: Name,
  help: z.string(),
  type: z.enum(['counter', 'gauge', 'histogram', 'summary']),
  aggregator: z.enum(['sum', 'first', 'average', 'min', 'max']).default('sum'),
  values: z.array(
    z.object({
      metricName: Name.optional(),
      labels: z.record(z.string().regex(/^[a-zA-Z_]\w*$/), z.coerce.string()).default({}),
      value: z.unknown().transform(Number),
    }),
  ),
});

type Families = ReadonlyMap<string, Family>;

/** Joins the metrics of a module's workers. What a worker has counted stays in the totals after it has gone. */
export class UserMetrics {
  /** The oldest worker comes first. */
  readonly #byWorker = new Map<string, Families>();
  #ofEnded: Family[] = [];

  get isEmpty(): boolean {
    return this.#byWorker.size === 0;
  }

  add({ worker, instance, update }: WorkerMetrics): void {
    const known = [...(this.#byWorker.get(worker)?.values() ?? [])];
    if (!update) {
      this.#byWorker.delete(worker);
      this.#ofEnded = limitSeries(join([...this.#ofEnded, ...known.flatMap(keepTotals)]));
      return;
    }
    const sent = (JSON.parse(update.json) as unknown[]).flatMap((it) => SentFamily.safeParse(it).data ?? []);
    // A total that is missing once, as when its `collect` was slow, must not look like a reset.
    const kept = update.isWhole ? known.filter(({ type }) => type !== 'gauge') : known;
    const latest = byName([...kept, ...sent.map((family) => labelQuantiles(family, instance))]);
    this.#byWorker.set(worker, byName(limitSeries(latest.values())));
  }

  snapshot(): Registry {
    const live = this.#byWorker.values().flatMap((families) => families.values());
    return Registry.aggregate([limitSeries(join([...this.#ofEnded, ...live]))]);
  }
}

function byName(families: readonly Family[]): Families {
  return new Map(families.map((family) => [family.name, family]));
}

/** A reload may change a metric's type or its buckets, and then only the families like the newest are joined. */
function join(oldestFirst: readonly Family[]): Family[] {
  return [...Map.groupBy(oldestFirst, ({ name }) => name)].map(([name, families]) => {
    const newest = families.findLast(({ values }) => values.length > 0) ?? families.at(-1)!;
    const shape = shapeOf(newest);
    const alike = families.filter((family) => shapeOf(family) === shape);
    return Registry.aggregate([alike]).getSingleMetric(name) as unknown as Family;
  });
}

function shapeOf({ type, aggregator, values }: Family): string {
  const bounds = type === 'histogram' ? new Set(values.map(({ labels }) => labels.le)) : [];
  return [type, aggregator, ...bounds].join();
}

function keepTotals(family: Family): Family[] {
  if (family.type === 'gauge' || family.aggregator !== 'sum') return [];
  return [{ ...family, values: family.values.filter((series) => !isQuantile(family, series)) }];
}

/** Quantiles cannot be added up, so each worker's stay apart. Two workers share a number only during a reload. */
function labelQuantiles(family: Family, instance: number): Family {
  if (family.type !== 'summary') return family;
  const values = family.values.map((series) =>
    isQuantile(family, series)
      ? { ...series, labels: { ...series.labels, worker: String(instance) } }
      : series,
  );
  return { ...family, values };
}

function isQuantile({ type }: Family, { labels }: Family['values'][number]): boolean {
  return type === 'summary' && 'quantile' in labels;
}
