import type { BrokerSettings } from '../../control/settings.ts';
import { SLOW_CALL_MS } from '../../metrics/slow-calls.ts';
import type { StageTimes } from '../../metrics/stages.ts';
import type { Clock } from '../model/clock.ts';
import { Refusal } from '../model/failure.ts';
import { result } from '../model/messages.ts';
import type { Stored } from '../model/send-bundle.ts';
import type { ShardStore } from '../store/shard-store.ts';
import type { BrokerCall } from './broker-call.ts';
import { TimedQueue } from './timed-queue.ts';

interface Dependencies {
  readonly store: ShardStore;
  readonly clock: Clock;
  readonly stages: StageTimes;
  readonly settings: () => BrokerSettings;
}

/** A send waits with no promise, since sends are most of what a master does. */
type Waiter = { readonly endOffset: number; readonly sinceMs: number } & (
  | { readonly call: BrokerCall; readonly stored: Stored }
  | { readonly call: undefined; readonly done: PromiseWithResolvers<void> }
);

/** The calls that wait for the log to be acknowledged up to some offset, each for at most `spec.replication.timeout`. */
export class Acknowledgements {
  readonly #parts: Dependencies;
  readonly #waiters: TimedQueue<Waiter>;

  constructor(parts: Dependencies) {
    this.#parts = parts;
    this.#waiters = new TimedQueue(
      () => parts.settings().replication.timeoutMs,
      (waiter) => this.#timeOut(waiter),
      parts.clock,
    );
  }

  answerAt(endOffset: number, call: BrokerCall, stored: Stored): void {
    this.#waiters.push({ endOffset, sinceMs: this.#parts.clock.monotonicMs(), call, stored });
  }

  reach(endOffset: number): Promise<void> | undefined {
    const { store, clock } = this.#parts;
    if (endOffset === store.state.appliedOffset) return undefined;
    const done = Promise.withResolvers<void>();
    this.#waiters.push({ endOffset, sinceMs: clock.monotonicMs(), call: undefined, done });
    return done.promise;
  }

  /** Lets go of the waiters whose records the store has applied. */
  advance(): void {
    const offset = this.#parts.store.state.appliedOffset;
    const nowMs = this.#parts.clock.monotonicMs();
    for (let waiter; (waiter = this.#waiters.first) && waiter.endOffset <= offset;) {
      this.#waiters.dropFirst();
      this.#time(waiter, nowMs);
      if (waiter.call) waiter.call.answer(result(waiter.stored));
      else waiter.done.resolve();
    }
  }

  /** Returns the sends unanswered, and fails the other waiters with the error. */
  abandon(error: Error): BrokerCall[] {
    return this.#waiters.takeAll().flatMap((waiter) => waiter.call ?? (waiter.done.reject(error), []));
  }

  #time({ call, sinceMs }: Waiter, nowMs: number): void {
    const { stages } = this.#parts;
    const replica = nowMs - sinceMs;
    stages.replica.record(replica, call?.count);
    if (!call) return;
    stages.store.record(replica, call.count);
    stages.send.record(nowMs - call.submittedAt, call.count);
    if (replica < SLOW_CALL_MS) return;
    const stagesMs = { queue: call.startedAt - call.submittedAt, append: sinceMs - call.startedAt, replica };
    stages.slowCalls.record(call.callClass.name, nowMs - call.submittedAt, stagesMs);
  }

  #timeOut(waiter: Waiter): void {
    this.#time(waiter, this.#parts.clock.monotonicMs());
    const { timeoutMs, onTimeout } = this.#parts.settings().replication;
    const flushed = this.#parts.store.log.durableEnd >= waiter.endOffset;
    if (onTimeout === 'RocketMQCodes' && waiter.call)
      return waiter.call.answer(
        result({ ...waiter.stored, status: flushed ? 'ReplicaTimeout' : 'FlushTimeout' }),
      );
    const cause = flushed ? 'FLUSH_SLAVE_TIMEOUT: the replicas' : "FLUSH_DISK_TIMEOUT: the master's disk";
    const refusal = new Refusal(
      'Unavailable',
      `${cause} took over ${timeoutMs} ms (spec.replication.timeout); the write may or may not be kept`,
    );
    if (!waiter.call) return waiter.done.reject(refusal);
    // A send that was refused keeps its own cause.
    const refusals = waiter.stored.refusals?.map((own) => own ?? refusal.failure);
    waiter.call.answer(refusals ? result({ ...waiter.stored, refusals }) : refusal.failure);
  }
}
