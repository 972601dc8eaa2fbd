import { logClockStep } from '../features/clock-steps.ts';
import type { Journal } from '../features/journal.ts';
import type { Keepers } from '../features/keepers.ts';
import type { LossReports } from '../features/loss-reports.ts';
import { ageingSinceMs, needsBreak } from '../features/message-age.ts';
import { candidatesOf, logCuts } from '../features/retention-policy.ts';
import type { Order } from '../features/retention-policy.ts';
import { Sweep } from '../features/sweep.ts';
import type { Cut, Heads } from '../features/sweep.ts';
import type { ShardClock } from '../model/clock.ts';
import type { IndexLookups } from './index-lookups.ts';

/** A sweep logs what it has found after this many lookups, and the next one goes on from there. */
const LOOKUPS_PER_SWEEP = 32_768;

interface Dependencies {
  readonly journal: Journal;
  readonly clock: ShardClock;
  readonly index: IndexLookups;
  readonly losses: LossReports;
}

/** Carries out retention's orders: it finds their messages in the index, and logs that they have gone. */
export class Sweeper {
  readonly #parts: Dependencies;
  readonly #heads: Heads = new WeakMap();

  constructor(parts: Dependencies) {
    this.#parts = parts;
  }

  /**
   * Takes orders that have no topic in common, and returns those whose sweeps got to their end. All cuts are chosen
   * before any is logged, since the keepers have to be found again after each change to the log.
   */
  async sweep(orders: readonly Order[], findKeepers: () => Keepers): Promise<Set<Order>> {
    const { journal, clock, index, losses } = this.#parts;
    const finished = new Set<Order>();
    if (orders.length === 0) return finished;
    const { timeBreaks = [] } = journal.state;
    let hasFutureTime = false;
    const ageOf = (storedAtMs: number): number => {
      const nowMs = clock.wallMs();
      hasFutureTime ||= needsBreak(timeBreaks, storedAtMs, nowMs);
      return clock.provenAgeMs(ageingSinceMs(timeBreaks, storedAtMs, nowMs));
    };
    const chosen = new Map<Order, Cut[]>();
    const keepersAtStart = findKeepers();
    for (const order of orders) {
      const { ageMs, bytes = Infinity } = order;
      const mayGo = (storedAtMs: number): boolean => ageMs === undefined || ageOf(storedAtMs) >= ageMs;
      const sweep = new Sweep(candidatesOf(order, keepersAtStart), this.#heads, { bytes, mayGo });
      let lookups = 0;
      for (let lookup; lookups < LOOKUPS_PER_SWEEP && (lookup = sweep.next()); lookups++)
        sweep.take(await index.find(lookup));
      if (lookups < LOOKUPS_PER_SWEEP) finished.add(order);
      const { cuts } = sweep;
      if (cuts.length > 0) chosen.set(order, cuts);
    }
    // Ages that were worked out across a step of the clock are wrong.
    if ((journal.state.timeBreaks ?? timeBreaks) !== timeBreaks) return new Set();
    let keepers;
    for (const [{ cause }, cuts] of chosen)
      for (const loss of logCuts(journal, cause, cuts, (keepers ??= findKeepers()))) losses.add(loss);
    if (hasFutureTime) logClockStep(journal, 0, clock.wallMs());
    return finished;
  }
}
