import type { Clock } from '../model/clock.ts';
import type { Replica } from '../replication/replica.ts';
import type { Dispatcher } from './dispatcher.ts';

/** If the replicas or the operator take longer than these, the master goes on serving. */
const DRAIN_LIMIT_MS = 500;
const ELECTION_LIMIT_MS = 1500;
/** A master that is shutting down cannot go on, so it waits this much longer for what only it has. */
const LAST_DRAIN_LIMIT_MS = 2500;

interface Parts {
  readonly clock: Clock;
  readonly replica: Replica<Buffer>;
  readonly dispatcher: Dispatcher;
  readonly log: { readonly end: number };
  /** Publishes the replica's status. */
  readonly react: () => void;
}

/**
 * A planned change of master. New calls wait while those in flight are answered, and only then is the operator
 * asked for an election. So no send is stored twice, the chosen successor is safe to elect, and in Async mode the
 * replicas have all that was acknowledged.
 */
export class Handover {
  readonly #parts: Parts;
  #draining: { readonly isDone: () => boolean; readonly done: () => void } | undefined;
  #running: Promise<void> | undefined;
  #onEnd: (() => void) | undefined;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** Resolves when this member follows another, or has given up. With `isLeaving` it wants no role again. */
  run(isLeaving: boolean, to?: string): Promise<void> {
    const { replica, dispatcher, react } = this.#parts;
    const hasSuccessor = dispatcher.term !== undefined && (replica.record?.inSync.length ?? 0) > 1;
    if (isLeaving && (this.#running || !hasSuccessor)) {
      replica.leaving = true;
      react();
    }
    if (hasSuccessor && !this.#running) {
      replica.isDraining = true;
      this.#running = this.#handOver(isLeaving, to).finally(() => {
        this.#running = undefined;
        // A master that is shutting down may be replaced at any moment.
        replica.isDraining = replica.leaving;
      });
    }
    return this.#running ?? Promise.resolve();
  }

  /** Called after every input to the replica. */
  observe(): void {
    const { replica } = this.#parts;
    if (this.#draining?.isDone()) this.#draining.done();
    if (replica.following) this.#onEnd?.();
  }

  async #handOver(isLeaving: boolean, to: string | undefined): Promise<void> {
    const { clock, replica, dispatcher, react } = this.#parts;
    dispatcher.hold();
    dispatcher.term?.tick();
    const isDrained = await this.#drain(DRAIN_LIMIT_MS, () => replica.isDrainedTo(to));
    if (!isDrained && !isLeaving && !replica.leaving) {
      dispatcher.release();
      throw new Error(
        `${to ?? 'the replicas'} did not catch up within ${DRAIN_LIMIT_MS} ms, so the master stays`,
      );
    }
    // Only Async mode acknowledges ahead of the replicas.
    await this.#drain(LAST_DRAIN_LIMIT_MS, () => replica.replicatedOffset >= replica.commit);
    replica.leaving ||= isLeaving;
    if (replica.isMaster) replica.handover = { to };
    react();
    await within(clock, ELECTION_LIMIT_MS, (done) => (this.#onEnd = done));
    this.#onEnd = undefined;
    if (replica.isMaster) replica.handover = undefined;
    dispatcher.release();
  }

  async #drain(limitMs: number, isDone: () => boolean): Promise<boolean> {
    await within(this.#parts.clock, limitMs, (done) => {
      this.#draining = { isDone, done };
      this.observe();
    });
    this.#draining = undefined;
    return isDone();
  }
}

function within(clock: Clock, limitMs: number, start: (done: () => void) => void): Promise<void> {
  return new Promise((resolve) => {
    clock.after(limitMs, resolve);
    start(resolve);
  });
}
