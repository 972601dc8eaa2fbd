import type { Problem } from '../../control/report.ts';
import type { Declaration } from '../messages.ts';
import type { WorkerContext } from './worker-set.ts';
import { WorkerPool } from './pool.ts';

export const SHARED_POOL = 'shared';

/** Workers beside the shared ones, by what they serve. */
export type DedicatedPools = ReadonlyMap<string, { readonly workers: number; readonly isExclusive: boolean }>;

export interface RevisionListener {
  /** It has a declaration now, and must be given its dedicated pools. */
  declared(revision: Revision): void;
  roomChanged(): void;
  changed(): void;
}

/** All the workers that were started for one version of the module. */
export class Revision {
  /** What the first worker to load found. */
  declaration: Declaration | undefined;
  readonly shared: WorkerPool;
  readonly #context: WorkerContext;
  readonly #listener: RevisionListener;
  readonly #dedicatedPools = new Map<string, WorkerPool>();
  /** Spare pools, and dedicated pools that were removed. Each is kept until it has closed. */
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

  /** Whether every pool has a worker online. */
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

  close(): void {
    for (const pool of this.pools) pool.close();
  }

  #createPool(serves: string, onChange?: () => void): WorkerPool {
    return new WorkerPool(serves, this.#context, {
      loaded: (declaration) => {
        if (this.declaration) return;
        this.declaration = declaration;
        this.#listener.declared(this);
      },
      roomChanged: () => this.#listener.roomChanged(),
      changed: () => {
        onChange?.();
        this.#listener.changed();
      },
    });
  }
}
