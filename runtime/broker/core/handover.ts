import type { Replica } from '../replication/replica.ts';
import type { Dispatcher } from './dispatcher.ts';

/** If the replicas or the operator take longer than these, the master goes on serving. */
const DRAIN_LIMIT_MS = 500;
const ELECTION_LIMIT_MS = 1500;

interface Parts {
  readonly replica: Replica<Buffer>;
  readonly dispatcher: Dispatcher;
  readonly log: { readonly end: number };
  /** Publishes the replica's status. */
  readonly settle: () => void;
}

/**
 * A planned change of master. New calls wait while those in flight are answered, and only then is the operator
 * asked for an election. So no send is stored twice, and Async mode loses nothing.
 */
export class Handover {
  readonly #parts: Parts;
  #draining: { readonly endOffset: number; readonly done: () => void } | undefined;
  #running: Promise<void> | undefined;
  #onEnd: (() => void) | undefined;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** Resolves when this member follows another, or has given up. With `isLeaving` it wants no role again. */
  run(isLeaving: boolean, to?: string): Promise<void> {
    const { replica, dispatcher, settle } = this.#parts;
    const hasHeir = dispatcher.term !== undefined && (replica.record?.inSync.length ?? 0) > 1;
    if (isLeaving && (this.#running || !hasHeir)) {
      replica.leaving = true;
      settle();
    }
    if (hasHeir) this.#running ??= this.#handOver(isLeaving, to).finally(() => (this.#running = undefined));
    return this.#running ?? Promise.resolve();
  }

  /** Called after every input to the replica. */
  observe(): void {
    const { replica } = this.#parts;
    if (this.#draining && replica.replicatedOffset >= this.#draining.endOffset) this.#draining.done();
    if (replica.following) this.#onEnd?.();
  }

  async #handOver(isLeaving: boolean, to: string | undefined): Promise<void> {
    const { replica, dispatcher, log, settle } = this.#parts;
    dispatcher.hold();
    dispatcher.term?.tick();
    await within(DRAIN_LIMIT_MS, (done) => {
      this.#draining = { endOffset: log.end, done };
      this.observe();
    });
    this.#draining = undefined;
    replica.leaving ||= isLeaving;
    replica.handover = { to };
    settle();
    await within(ELECTION_LIMIT_MS, (done) => (this.#onEnd = done));
    this.#onEnd = undefined;
    if (replica.isMaster) replica.handover = undefined;
    dispatcher.release();
  }
}

function within(limitMs: number, start: (done: () => void) => void): Promise<void> {
  return new Promise((resolve) => {
    setTimeout(resolve, limitMs).unref();
    start(resolve);
  });
}
