import { createRequire } from 'node:module';
import { setTimeout } from 'node:timers/promises';
import { isMainThread } from 'node:worker_threads';
import type { Logger } from 'pino';
import { warnRarely } from '../../logging/logger.ts';
import { COLLECT_LIMIT_MS, type Family, limitSeries, MAX_USER_SERIES } from '../../metrics/user-families.ts';

const MAX_REGISTRIES = 64;
const MAX_NAMED = 10;
const MAX_EMPTIED = 1000;
const MAX_TEXT_LENGTH = 4 * 1024 * 1024;
/** The library's default metrics with these names describe the whole process, which all threads share. */
const OF_PROCESS =
  /process_(cpu_(?<mode>user_|system_)?seconds_total|(resident_memory|virtual_memory|heap)_bytes|(open|max)_fds)$/;

interface Metric {
  readonly name: string;
  readonly type: string;
  readonly collect?: unknown;
}

/** This much is the same in `prom-client` and in its successor, `@prometheus-io/client`. */
interface Registry {
  registerMetric(this: Registry, metric: Metric): void;
  getMetricsAsArray(): Metric[];
  getMetricsAsJSON(): Promise<Family[]>;
}

/** Finds the Prometheus registries of a worker's module, and reads them. */
export class Registries {
  readonly #files = new Set<string>();
  readonly #registries = new Set<Registry>();
  /** A metric whose `collect` has not returned is not asked again. */
  readonly #reading = new WeakMap<Metric, Promise<Family[]>>();
  readonly #warn: (cause: string) => void;

  constructor(log: Logger) {
    this.#warn = warnRarely(log, 'left metrics out');
  }

  get isEmpty(): boolean {
    return this.#registries.size === 0;
  }

  /** Watches a copy of the library before the module uses it, since nothing else lists the registries that it makes. */
  watch(file: string): void {
    if (this.#files.has(file)) return;
    this.#files.add(file);
    const { prototype } = (createRequire(import.meta.url)(file) as { Registry: { prototype: Registry } })
      .Registry;
    const register = Reflect.get(prototype, 'registerMetric');
    const registries = this.#registries;
    prototype.registerMetric = function (metric) {
      if (registries.size < MAX_REGISTRIES) registries.add(this);
      register.call(this, metric);
    };
  }

  /** Returns the families as JSON. Unless `isWhole`, it reads only the totals, and so runs none of the module's code. */
  async read(isWhole: boolean): Promise<string> {
    // The totals are read last, so that they are never older than any that were sent while the rest was collected.
    const collected = isWhole ? await this.#readEach((metric) => !isTotal(metric)) : [];
    return this.#encode(joinNamesakes([...collected, ...(await this.#readEach(isTotal))]).map(shareProcess));
  }

  async #readEach(isWanted: (metric: Metric) => boolean): Promise<Family[]> {
    // A metric is often in the default registry and in the module's own, which has the labels that it wants.
    const registryOf = new Map<Metric, Registry>();
    for (const registry of this.#registries)
      for (const metric of registry.getMetricsAsArray())
        if (isWanted(metric)) registryOf.set(metric, registry);
    const tooLate = setTimeout(COLLECT_LIMIT_MS / 2, undefined, { ref: false });
    const families = await Promise.all(
      registryOf.entries().map(([metric, registry]) => this.#readOne(registry, metric, tooLate)),
    );
    return families.flat();
  }

  async #readOne(registry: Registry, metric: Metric, tooLate: Promise<void>): Promise<Family[]> {
    const alone = Object.create(registry, { getMetricsAsArray: { value: () => [metric] } }) as Registry;
    const reading =
      this.#reading.get(metric) ?? alone.getMetricsAsJSON().finally(() => this.#reading.delete(metric));
    this.#reading.set(metric, reading);
    const families = await Promise.race([reading, tooLate]).catch((error: unknown) =>
      String(Object(error).message),
    );
    if (Array.isArray(families)) return families;
    this.#warn(`the collect function of ${metric.name} ${families ? `failed: ${families}` : 'is too slow'}`);
    return [];
  }

  #encode(families: Family[]): string {
    const texts = new Map<Family, string>();
    let length = 0;
    for (const family of limitSeries(families.filter(({ name }) => !name.startsWith('sluice_')))) {
      const text = JSON.stringify(family, keepSpecial);
      if ((length += text.length) <= MAX_TEXT_LENGTH) texts.set(family, text);
    }
    const omitted = families.filter((family) => !texts.has(family));
    if (omitted.length > 0)
      this.#warn(
        `${omitted
          .slice(0, MAX_NAMED)
          .map(({ name }) => name)
          .join(
            ', ',
          )}: a name may not begin with sluice_, and a module may have ${MAX_USER_SERIES} series or 4 MiB`,
      );
    // The pod would otherwise go on serving the last values that fitted.
    const emptied = omitted.slice(0, MAX_EMPTIED).map((family) => JSON.stringify({ ...family, values: [] }));
    return `[${[...texts.values(), ...emptied].join()}]`;
  }
}

/** Two registries may each have a metric of one name, and tell them apart by their default labels. */
function joinNamesakes(families: Family[]): Family[] {
  return [...Map.groupBy(families, ({ name }) => name).values()].map((same) => ({
    ...same[0]!,
    values: same.flatMap(({ type, values }) => (type === same[0]!.type ? values : [])),
  }));
}

function isTotal({ type, collect }: Metric): boolean {
  return type !== 'gauge' && !collect;
}

/** Keeps a pod from counting its process once for each thread. The library counts CPU time from a thread's start. */
function shareProcess(family: Family): Family {
  const match = isMainThread ? null : OF_PROCESS.exec(family.name);
  if (!match) return family;
  const { user, system } = process.cpuUsage();
  const seconds = ({ user_: user, system_: system }[match.groups?.mode ?? ''] ?? user + system) / 1e6;
  const values =
    family.type === 'counter' ? family.values.map((it) => ({ ...it, value: seconds })) : family.values;
  return { ...family, aggregator: 'max', values };
}

/** JSON has no NaN, Infinity or BigInt, and exemplars are not served. */
function keepSpecial(key: string, value: unknown): unknown {
  if (key === 'exemplar') return undefined;
  return typeof value === 'bigint' || (typeof value === 'number' && !Number.isFinite(value))
    ? String(value)
    : value;
}
