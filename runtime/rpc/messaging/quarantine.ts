import { addAbortListener } from 'node:events';
import { LRUCache } from 'lru-cache';
import type { SpareWorker } from '../workers/spare-worker.ts';

const MAX_REMEMBERED = 1024;
/** A producer chooses a message's id, so only this much of a key is kept. */
const MAX_KEY_LENGTH = 512;

/**
 * This says how one run of a message ended. `Interrupted` means that its handler had it when the worker was lost or
 * blocked, which any code in that worker may have caused. `NotRun` means that no handler was given it.
 */
export type RunOutcome = 'Handled' | 'Failed' | 'Interrupted' | 'NotRun';
export type DeliveryOutcome = Exclude<RunOutcome, 'Interrupted'>;

export interface Delivery {
  readonly method: string;
  readonly messageId: string;
  readonly attempt: number;
  /** This signal aborts when the pod wants to give the message back. */
  readonly signal: AbortSignal;
  /** Runs the message on the given worker, or else on the method's usual ones. */
  run(worker?: SpareWorker): Promise<RunOutcome>;
}

export interface QuarantineHost {
  readonly maxSpareWorkers: number;
  createSpareWorker(): SpareWorker;
  /** Tells the user which message ended or blocked a worker that ran nothing else. */
  reportPoison(method: string, messageId: string): void;
}

/**
 * Finds out which message is to blame for a lost worker, so that only that one spends a try. Each interrupted
 * message runs again on a worker of its own. It keeps its lease meanwhile, so its order holds and no other pod gets it.
 */
export class Quarantine {
  readonly #host: QuarantineHost;
  /** The retries of these messages run alone from the start, so that they harm no other call again. */
  readonly #poisonous = new LRUCache<string, true>({ max: MAX_REMEMBERED });
  /** The subscribers' windows bound this queue. */
  readonly #waiting = new Set<(worker: SpareWorker | undefined) => void>();
  readonly #idle: SpareWorker[];

  constructor(host: QuarantineHost) {
    this.#host = host;
    this.#idle = Array.from({ length: host.maxSpareWorkers }, () => host.createSpareWorker());
  }

  async deliver(delivery: Delivery): Promise<DeliveryOutcome> {
    const isKnown = delivery.attempt > 1 && this.#poisonous.get(keyOf(delivery));
    const outcome = isKnown ? 'Interrupted' : await delivery.run();
    if (outcome !== 'Interrupted') return outcome;
    const worker = await this.#acquire(delivery.signal);
    if (!worker) return 'NotRun';
    return this.#runAlone(delivery, worker).finally(() => this.#release(worker));
  }

  /** This runs the message twice at most, because the second run is on a new worker. */
  async #runAlone(delivery: Delivery, worker: SpareWorker): Promise<DeliveryOutcome> {
    // With no worker to test it on, the message spends the try. Otherwise it could hold up its group for ever.
    if (!(await worker.start(delivery.signal))) {
      worker.stop();
      return delivery.signal.aborted ? 'NotRun' : 'Failed';
    }
    const wasUsed = worker.isUsed;
    const outcome = await delivery.run(worker);
    if (outcome === 'Handled' || outcome === 'NotRun') return outcome;
    worker.stop();
    if (outcome === 'Failed') return outcome;
    // A timer that an earlier message left behind may have ended the worker.
    if (wasUsed) return this.#runAlone(delivery, worker);
    this.#poisonous.set(keyOf(delivery), true);
    this.#host.reportPoison(delivery.method, delivery.messageId);
    return 'Failed';
  }

  /** Resolves to undefined if the signal aborts first. */
  async #acquire(signal: AbortSignal): Promise<SpareWorker | undefined> {
    if (this.#idle.length > 0) return this.#idle.shift();
    const { promise, resolve } = Promise.withResolvers<SpareWorker | undefined>();
    this.#waiting.add(resolve);
    using _ = addAbortListener(signal, () => {
      this.#waiting.delete(resolve);
      resolve(undefined);
    });
    return await promise;
  }

  #release(worker: SpareWorker): void {
    const [next] = this.#waiting;
    if (next) {
      this.#waiting.delete(next);
      return next(worker);
    }
    worker.stop();
    this.#idle.push(worker);
  }
}

function keyOf({ method, messageId }: Delivery): string {
  return `${method} ${messageId}`.slice(0, MAX_KEY_LENGTH);
}
