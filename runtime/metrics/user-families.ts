/** A scrape waits this long for the workers, and then serves what each sent last. */
export const COLLECT_LIMIT_MS = 2000;
export const MAX_USER_SERIES = 20_000;

/** A family is one metric of a module with all its series, as the Prometheus client gives it. */
export interface Family {
  readonly name: string;
  readonly help: string;
  readonly type: string;
  /** This says how the workers' values are joined. */
  readonly aggregator: string;
  readonly values: readonly {
    readonly metricName?: string | undefined;
    readonly labels: Readonly<Record<string, string>>;
    readonly value: number;
  }[];
}

/** A worker sends these families as JSON. Only an update that `isWhole` has its gauges. */
export interface MetricsUpdate {
  readonly json: string;
  readonly isWhole: boolean;
}

/** A worker that has ended has no update. */
export interface WorkerMetrics {
  readonly worker: string;
  readonly instance: number;
  readonly update?: MetricsUpdate;
}

/** Keeps the smallest families that fit, so that one with a runaway label does not hide the others. */
export function limitSeries(families: Iterable<Family>): Family[] {
  let series = 0;
  return [...families]
    .sort((a, b) => a.values.length - b.values.length)
    .filter(({ values }) => (series += Math.max(1, values.length)) <= MAX_USER_SERIES);
}
