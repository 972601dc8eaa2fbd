import type { Problem } from '../../control/report.ts';
import type { Declaration } from '../model/messages.ts';
import type { WorkerContext } from './worker-set.ts';
import { WorkerPool } from './pool.ts';

export const SHARED_POOL = 'shared';

/** These are the pools besides the shared one, keyed by what they serve. */
export type DedicatedPools = ReadonlyMap<string, { readonly workers: number; readonly isExclusive: boolean }>;

export interface RevisionListener {
  /** This is called when the revision has its declaration, and must be given its dedicated pools. */
  declared(revision: Revision): void;
  roomChanged(): void;
  changed(): void;
}

/** A revision has all the workers that were started for one version of the module. */
export class Revision {
  /** The declaration comes from the first worker to load. */
  declaration: Declaration | undefined;
  readonly shared: WorkerPool;
  readonly #context: WorkerContext;
  readonly #listener: RevisionListener;
  readonly #dedicatedPools = new Map<string, WorkerPool>();
  /** These are spare pools, and dedicated pools that were removed. Each is kept until it has closed. */
  #temporary: WorkerPool[] = [];

  constructor(context: WorkerContext, listener: RevisionListener) {
    this.#context = context;
    this.#listener = listener;
    this.shared = this.#createPool(SHARED_POOL);
  }

  get pools(): WorkerPool[] {
    this.#temporary = this.#temporary.filter((pool) => !pool.isClosed);
    return [this.shared, ...this.#dedicatedPools.values(), ...this.#temporary];
  }

  /** Tells whether every pool has a worker online. */
  get isComplete(): boolean {
    return [this.shared, ...this.#dedicatedPools.values()].every(
      ({ workerSet }) => workerSet.online.length > 0,
    );
  }

  get problem(): Problem | undefined {
    return [this.shared, ...this.#dedicatedPools.values()]
      .map(({ workerSet }) => workerSet.problem)
      .find(Boolean);
  }

  poolFor(poolName: string): WorkerPool {
    return this.#dedicatedPools.get(poolName) ?? this.shared;
  }

  setDedicatedPools(dedicatedPools: DedicatedPools): void {
    for (const [name, pool] of this.#dedicatedPools) {
      if (dedicatedPools.has(name)) continue;
      this.#dedicatedPools.delete(name);
      this.#temporary.push(pool);
      pool.close();
    }
    for (const name of dedicatedPools.keys())
      if (!this.#dedicatedPools.has(name)) this.#dedicatedPools.set(name, this.#createPool(name));
    for (const [name, { workers, isExclusive }] of dedicatedPools)
      this.#dedicatedPools.get(name)?.resize(workers, isExclusive);
  }

  /** Starts a pool of one worker, which the caller must close. Its faults are not the revision's `problem`. */
  openSparePool(serves: string, onChange: () => void): WorkerPool {
    const pool = this.#createPool(serves, onChange);
    this.#temporary.push(pool);
    pool.resize(1, false);
    return pool;
  }

  abandonStreams(): void {
    for (const { workerSet } of this.pools) workerSet.abandonStreams();
  }

  close(): void {
    for (const pool of this.pools) pool.close();
  }

  /** A replacement takes the number of the worker that it replaces, as under pm2. */
  #freeInstance(least: number): number {
    const staying = this.pools
      .flatMap(({ workerSet }) => [...workerSet.workers])
      .filter(({ isStale, state }) => !isStale && state !== 'ending');
    let instance = least;
    while (staying.some((worker) => worker.instance === instance)) instance++;
    return instance;
  }

  #createPool(serves: string, onChange?: () => void): WorkerPool {
    return new WorkerPool(serves, this.#context, {
      loaded: (declaration) => {
        if (this.declaration) return;
        this.declaration = declaration;
        this.#listener.declared(this);
      },
      roomChanged: () => this.#listener.roomChanged(),
      freeInstance: () => this.#freeInstance(serves === SHARED_POOL ? 0 : 1),
      changed: () => {
        onChange?.();
        this.#listener.changed();
      },
    });
  }
}
