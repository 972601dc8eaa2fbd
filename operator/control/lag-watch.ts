import { type Consumer, type Lag, Lags, MAX_ASKED_CONSUMERS } from '../../runtime/control/census.ts';
import type { Command } from '../../runtime/control/messages.ts';
import type { Report, SubscriptionLoad } from '../../runtime/control/report.ts';
import { type LagSample, subscriptionKeyOf } from '../tuning/backlog.ts';
import { sum } from '../tuning/figures.ts';

const MIN_INTERVAL_MS = 900;
/** A pod that has just started may not be a member of its group yet, so several pods speak for each subscription. */
const ASKERS_PER_SUBSCRIPTION = 4;

export interface Master {
  readonly report?: Report | undefined;
  command(command: Command): Promise<unknown>;
}

interface Dependencies {
  /** These are the latest reports of the RpcCluster's pods. */
  readonly reports: () => readonly Report[];
  /** These are the masters of its broker, by shard. */
  readonly masters: () => ReadonlyMap<string, Master | undefined>;
  readonly measured: (lags: ReadonlyMap<string, Omit<LagSample, 'atMs'>>) => void;
}

/** Asks a broker's masters how far an RpcCluster's subscriptions are behind. */
export class LagWatch {
  readonly #parts: Dependencies;
  #nextAt = -Infinity;

  constructor(parts: Dependencies) {
    this.#parts = parts;
  }

  /** Each report calls this, so a cluster with no pods or no subscriptions costs its broker nothing. */
  async poll(): Promise<void> {
    if (performance.now() < this.#nextAt) return;
    const consumers = chooseConsumers(this.#parts.reports());
    this.#nextAt = Infinity;
    const masters = consumers.length > 0 ? [...this.#parts.masters()] : [];
    const answers = await Promise.all(
      masters.map(async ([shard, master]) => [shard, await askMaster(master, consumers)] as const),
    );
    this.#nextAt = performance.now() + MIN_INTERVAL_MS;
    if (answers.length > 0) this.#parts.measured(addShards(consumers, answers));
  }
}

function chooseConsumers(reports: readonly Report[]): Consumer[] {
  const all: SubscriptionLoad[] = reports.flatMap(({ load }) => load.subscriptions ?? []);
  const byKey = [...Map.groupBy(all, subscriptionKeyOf).values()];
  return Array.from({ length: ASKERS_PER_SUBSCRIPTION }, (_, turn) =>
    byKey.flatMap((pods) => pods[turn] ?? []),
  )
    .flat()
    .slice(0, MAX_ASKED_CONSUMERS)
    .map(({ group, topic, clientId }) => ({ group, topic, clientId }));
}

/** A member of release 0.1.0 hangs up on a command that it does not know. */
async function askMaster(master: Master | undefined, consumers: Consumer[]): Promise<Lags> {
  if (!master?.report || master.report.isOldRelease) return [];
  return Lags.safeParse(await master.command({ name: 'lags', consumers }).catch(() => undefined)).data ?? [];
}

/** Adds up each subscription's lag over the shards that have told it. */
export function addShards(
  consumers: readonly Consumer[],
  answers: readonly (readonly [shard: string, lags: Lags])[],
): Map<string, Omit<LagSample, 'atMs'>> {
  const told = answers.flatMap(([shard, lags]) => [
    ...new Map(
      consumers.flatMap((consumer, at) =>
        lags[at] ? [[subscriptionKeyOf(consumer), { shard, ...lags[at] }]] : [],
      ),
    ),
  ]);
  return new Map(
    Map.groupBy(told, ([key]) => key)
      .entries()
      .map(([key, entries]) => {
        const lags = entries.map(([, lag]) => lag);
        const total = (field: keyof Lag): number => sum(lags.map((it) => it[field] ?? Infinity));
        const sample = {
          shards: lags.map(({ shard }) => shard).join(),
          arrived: total('arrived'),
          unconsumed: total('unconsumed'),
          waiting: total('waiting'),
          maxAtOnce: total('maxAtOnce'),
        };
        return [key, sample];
      }),
  );
}
