import { keyText } from '../platform/identity.ts';
import type { ResourceKey } from '../platform/platform.ts';
import { clusterOf, LABELS } from './objects/metadata.ts';
import { isWhole, type Workload } from './objects/workloads.ts';

/** `Wait` leaves the workload as it is. `Upgrade` applies it, and marks it as one of those that are being upgraded. */
export type Turn = 'Apply' | 'Upgrade' | 'Wait';

/**
 * Tells whether the pods of a healthy workload would be replaced because of a new operator, and not a change by the
 * user.
 */
function isUpgrade(live: Workload, wanted: Workload): boolean {
  const differs = (label: string): boolean =>
    live.metadata.labels?.[label] !== wanted.metadata.labels?.[label];
  const hasPods = (live.spec?.replicas ?? 0) > 0;
  return (
    hasPods &&
    isWhole(live) &&
    differs(LABELS.operator) &&
    differs(LABELS.revision) &&
    !differs(LABELS.inputs)
  );
}

/** Lets only a few workloads at a time take a new operator's pod spec, so that a bad spec affects no others. */
export class Upgrades {
  readonly #limit: number;
  readonly #workloads: () => Workload[];
  /** These workloads have begun their upgrade, but the cache does not show that yet. */
  readonly #starting = new Set<string | undefined>();
  readonly #waiting = new Map<string, ResourceKey>();

  constructor(limit: number, workloads: () => Workload[]) {
    this.#limit = limit;
    this.#workloads = workloads;
  }

  async takeTurn<T>(
    live: Workload | undefined,
    wanted: Workload,
    act: (turn: Turn) => Promise<T>,
  ): Promise<T> {
    const cluster = clusterOf(wanted)!;
    if (!live || !isUpgrade(live, wanted)) return act(live && holdsTurn(live, wanted) ? 'Upgrade' : 'Apply');
    const busy = this.#workloads().filter((it) => holdsTurn(it, wanted));
    if (busy.length + this.#starting.size >= this.#limit) {
      this.#waiting.set(keyText(cluster), cluster);
      return act('Wait');
    }
    this.#starting.add(live.metadata.uid);
    return act('Upgrade').finally(() => this.#starting.delete(live.metadata.uid));
  }

  /** Returns the clusters that may be able to upgrade, now that this workload has changed. */
  nextInLine(changed: Workload, isGone: boolean): ResourceKey[] {
    if (!changed.metadata.labels?.[LABELS.upgrading] || !(isGone || isWhole(changed))) return [];
    const next = [...this.#waiting.values().take(this.#limit + 1)];
    for (const key of next) this.#waiting.delete(keyText(key));
    return next;
  }
}

function holdsTurn(live: Workload, wanted: Workload): boolean {
  const { labels = {} } = live.metadata;
  const isOurs = labels[LABELS.operator] === wanted.metadata.labels?.[LABELS.operator];
  return isOurs && LABELS.upgrading in labels && !isWhole(live);
}
