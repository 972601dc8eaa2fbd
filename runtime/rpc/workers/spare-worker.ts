import { addAbortListener } from 'node:events';
import { LOAD_TIMEOUT_MS } from '../model/limits.ts';
import type { WorkerPool } from './pool.ts';

/** Starts a pool of one worker with the current module. `onChange` is called when its workers change. */
export type OpenPool = (onChange: () => void) => WorkerPool;

/**
 * A spare worker runs beside the shared ones, and gets only the calls that its holder sends to it. It starts on demand.
 */
export class SpareWorker {
  /** This is true if the present worker has been given a call, whose code may still be running in it. */
  isUsed = false;
  readonly #openPool: OpenPool;
  #pool: WorkerPool | undefined;
  #onChange: (() => void) | undefined;

  constructor(openPool: OpenPool) {
    this.#openPool = openPool;
  }

  /** Resolves to true once the worker has loaded the module, or to false if it does not or the signal aborts. */
  async start(signal: AbortSignal): Promise<boolean> {
    let isLate = false;
    using _timer = setTimeout(() => {
      isLate = true;
      this.#onChange?.();
    }, LOAD_TIMEOUT_MS);
    using _listener = addAbortListener(signal, () => this.#onChange?.());
    while (!isLate && !signal.aborted) {
      // The last worker must have gone first, or workers whose calls hang would pile up.
      const isLeaving = this.#pool?.isClosing && !this.#pool.isClosed;
      if (!isLeaving && this.#currentPool().workerSet.online.length > 0) return true;
      await new Promise<void>((resolve) => (this.#onChange = resolve));
    }
    return false;
  }

  /** Returns the pool to which the next call must go. */
  use(): WorkerPool {
    const pool = this.#currentPool();
    this.isUsed = true;
    return pool;
  }

  /** Stops the worker once its call has ended. A later call gets a new worker. */
  stop(): void {
    this.#pool?.close();
  }

  /** A reload closes every pool of the old module, so the pool is looked at before each use. */
  #currentPool(): WorkerPool {
    if (this.#pool && !this.#pool.isClosing) return this.#pool;
    this.isUsed = false;
    this.#pool = this.#openPool(() => this.#onChange?.());
    return this.#pool;
  }
}
