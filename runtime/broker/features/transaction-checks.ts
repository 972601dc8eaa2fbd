import type { Now } from '../model/clock.ts';
import type { PreparedMessage } from '../model/shard-state.ts';
import type { Access } from './access.ts';
import { MAX_TRANSACTION_AGE_MS } from './deferral.ts';
import type { Journal } from './journal.ts';
import type { Growth } from './state-budget.ts';
import { holdersOfTransaction } from './state-usage.ts';
import { CHECK_INTERVAL_MS, topicOf } from './transactions.ts';

const MAX_CHECKS = 15;
/** A round does no more than this, since a producer queues only so many checks. */
const ROUND = { count: 256, bytes: 4 * 1024 * 1024 };
/** A round looks at every open transaction, so rounds are further apart when there are more than this many. */
const TRANSACTIONS_PER_TICK = 8192;
/** When its room is needed, a transaction with no producer gets as long as all its checks would have taken. */
export const CROWDED_AGE_MS = MAX_CHECKS * CHECK_INTERVAL_MS;
/** A producer that is running finds a new master within this time. */
const RECONNECT_MS = 2 * CHECK_INTERVAL_MS;

export type Step<Producer> = { readonly prepared: PreparedMessage } & (
  { readonly kind: 'Commit' | 'Abandon' } | { readonly kind: 'Check'; readonly producer: Producer }
);

export interface RoundContext<Producer> {
  readonly now: Now;
  readonly provenAgeMs: (sinceMs: number) => number;
  /** Tells whether transactions are being refused for want of the room that these holders have. */
  readonly isCrowdedBy: (growth: Growth) => boolean;
  readonly findProducer: (prepared: PreparedMessage, topic: string) => Producer | undefined;
}

/** Decides which open transactions are checked, committed late or abandoned. Producer groups take turns. */
export class TransactionChecks {
  readonly #journal: Journal;
  readonly #startedAtMs: number;
  /** By producer group, the transactions that were due at the last round. */
  #due = new Map<string, PreparedMessage[]>();
  #ticks = 0;

  constructor(journal: Journal, monotonicMs: number) {
    this.#journal = journal;
    this.#startedAtMs = monotonicMs;
  }

  /** Tells whether it is time for a round. */
  tick(): boolean {
    const { size } = this.#journal.state.preparedMessages;
    if (size === 0) this.#due.clear();
    if (size === 0 || ++this.#ticks * TRANSACTIONS_PER_TICK < size) return false;
    this.#ticks = 0;
    return true;
  }

  planRound<Producer>(context: RoundContext<Producer>): Step<Producer>[] {
    const { wallMs } = context.now;
    const all = this.#journal.state.preparedMessages.values();
    // A producer may put off the first check for days, which must not keep the room from others.
    const lingering = all.filter(
      ({ dueMs, storedAtMs, topicId }) =>
        dueMs <= wallMs ||
        !this.#journal.state.topicsById.has(topicId) ||
        wallMs - storedAtMs > CROWDED_AGE_MS,
    );
    this.#due = Map.groupBy(lingering, ({ producerGroup }) => producerGroup);
    const turns = [...this.#due.values()]
      .sort((a, b) => a[0]!.dueMs - b[0]!.dueMs)
      .map((ofGroup) => ofGroup.values().flatMap((prepared) => this.#nextSteps(prepared, context)));
    const steps: Step<Producer>[] = [];
    let bytes = 0;
    // A group that has had its turn goes to the end of the list, which the loop then reaches too.
    for (const turn of turns) {
      const { value: step } = turn.next();
      if (!step) continue;
      steps.push(step);
      turns.push(turn);
      bytes += step.prepared.size;
      if (steps.length === ROUND.count || bytes >= ROUND.bytes) break;
    }
    return steps;
  }

  /** Finds a transaction to ask a gRPC producer about. Such a producer has its topic for a group. */
  findDue(topics: readonly string[], access: Access, nowMs: number): PreparedMessage | undefined {
    const { state } = this.#journal;
    const isDue = (it: PreparedMessage | undefined): it is PreparedMessage =>
      it !== undefined && it.dueMs <= nowMs && it.checks < MAX_CHECKS && !it.isCommitted;
    return topics
      .values()
      .flatMap((topic) => this.#due.get(topic) ?? [])
      .map(({ id }) => state.preparedMessages.get(id))
      .filter(isDue)
      .find(
        (it) => topicOf(state, it) === it.producerGroup && access.mayEnd(state, it.producerGroup, it.user),
      );
  }

  /** Returns no step if the transaction has to wait, for its time, for a producer or for room on the disk. */
  #nextSteps<Producer>(prepared: PreparedMessage, context: RoundContext<Producer>): Step<Producer>[] {
    const journal = this.#journal;
    const hasRoom = (): boolean => !journal.findNoRoom('release', prepared.size);
    const topic = topicOf(journal.state, prepared);
    // To commit a transaction whose topic is gone is to roll it back.
    if (!topic || prepared.isCommitted) return !topic || hasRoom() ? [{ kind: 'Commit', prepared }] : [];
    const isDue = prepared.dueMs <= context.now.wallMs;
    const producer = context.findProducer(prepared, topic);
    if (producer && prepared.checks < MAX_CHECKS) return isDue ? [{ kind: 'Check', prepared, producer }] : [];
    const isGivenUp = (isDue && prepared.checks >= MAX_CHECKS) || this.#hasWaitedTooLong(prepared, context);
    return isGivenUp && hasRoom() ? [{ kind: 'Abandon', prepared }] : [];
  }

  #hasWaitedTooLong(prepared: PreparedMessage, context: RoundContext<unknown>): boolean {
    const { wallMs, monotonicMs } = context.now;
    if (wallMs - prepared.storedAtMs <= CROWDED_AGE_MS || monotonicMs - this.#startedAtMs < RECONNECT_MS)
      return false;
    // A gRPC producer is known to be there only by the checks that it takes.
    if (prepared.checks > 0 && wallMs - prepared.dueMs < RECONNECT_MS) return false;
    const isInTheWay = context.isCrowdedBy({ of: 'transactions', ...holdersOfTransaction(prepared) });
    const maxAgeMs = isInTheWay ? CROWDED_AGE_MS : MAX_TRANSACTION_AGE_MS;
    return wallMs - prepared.storedAtMs > maxAgeMs && context.provenAgeMs(prepared.storedAtMs) > maxAgeMs;
  }
}
