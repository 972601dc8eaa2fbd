import type { WorkerRow } from '../../control/messages.ts';
import { type Problem, toProblem } from '../../control/report.ts';
import { TurnBatch } from '../../io/turn-batch.ts';
import type { Declaration } from '../model/messages.ts';
import type { WorkerContext } from './worker-set.ts';
import { Revision, type DedicatedPools } from './revision.ts';
import type { Job, JobStatus, PooledWorker } from './pooled-worker.ts';

/** Old revisions are bounded, because each keeps a full set of workers until its last call ends. */
const MAX_OLD_REVISIONS = 8;
/** Only this many old revisions are kept for their streams, or open event streams would soon prevent reloads. */
const REVISIONS_WITH_STREAMS = 3;

export interface WorkerManagerListener {
  dedicatedPoolsFor(declaration: Declaration): DedicatedPools;
  /** This is called when the current revision, or its declaration, is a new one. */
  switched(): void;
  roomChanged(): void;
  /** This is called when `isServing` or `problem` may have changed. */
  changed(): void;
}

/** Manages all of a pod's workers. A reload starts a whole new revision, and switches to it only once it serves. */
export class WorkerManager {
  current: Revision;
  readonly #context: WorkerContext;
  readonly #listener: WorkerManagerListener;
  /** Changes are reviewed at the end of the turn, so that no pool is changed from inside one of its own steps. */
  readonly #changes = new TurnBatch<void>(() => this.#review());
  #reloading: { revision: Revision; done: PromiseWithResolvers<void> } | undefined;
  #old: Revision[] = [];
  #reloadProblem: Problem | undefined;
  #hasServed = false;
  #workers: number;
  #stopped: PromiseWithResolvers<void> | undefined;

  constructor(context: WorkerContext, listener: WorkerManagerListener, workers: number) {
    this.#context = context;
    this.#listener = listener;
    this.#workers = workers;
    this.current = this.#createRevision();
  }

  get isServing(): boolean {
    return this.#hasServed && this.current.shared.canServe;
  }

  get problem(): Problem | undefined {
    return this.current.problem ?? this.#reloadProblem;
  }

  get workers(): PooledWorker[] {
    return this.#revisions.flatMap(({ pools }) => pools.flatMap(({ workerSet }) => [...workerSet.workers]));
  }

  /** Returns every job that has a handler, with its status. */
  locateJobs(now: number): (JobStatus & { readonly job: Job })[] {
    const placed = this.workers.flatMap((worker) => {
      const jobs = worker.jobs.filter((job) => job.worker === worker && !job.isLingering);
      return worker.locate(jobs, now).map((place, at) => ({ ...place, job: jobs[at]! }));
    });
    const unassigned = this.#revisions.flatMap(({ pools }) => pools.flatMap((pool) => pool.unassigned));
    return [
      ...placed,
      ...unassigned.map((job) => ({ hasThread: false, onThreadMs: 0, blockedMs: 0, isHeldUp: true, job })),
    ];
  }

  get #revisions(): Revision[] {
    return [this.current, ...(this.#reloading ? [this.#reloading.revision] : []), ...this.#old];
  }

  resize(workers: number): void {
    this.#workers = workers;
    if (this.#stopped) return;
    for (const revision of [this.current, this.#reloading?.revision]) revision?.shared.resize(workers, false);
  }

  /** Gives out the calls that have waited while a worker took none. */
  offerRoom(): void {
    for (const pool of this.#revisions.flatMap(({ pools }) => pools)) pool.offerRoom();
  }

  /** Plans the dedicated pools again after the settings have changed. */
  replan(): void {
    for (const revision of [this.current, this.#reloading?.revision]) if (revision) this.#plan(revision);
  }

  /**
   * Loads the module in new workers. If it does not load, this rejects and keeps the present ones. A second call
   * restarts the first.
   */
  reload(): Promise<void> {
    if (this.#stopped) return Promise.reject(new Error('the pod is shutting down'));
    if (this.#old.length >= MAX_OLD_REVISIONS)
      return Promise.reject(
        new Error(`the workers of ${MAX_OLD_REVISIONS} earlier reloads are still finishing their calls`),
      );
    if (this.#reloading) this.#retire(this.#reloading.revision);
    const done = this.#reloading?.done ?? Promise.withResolvers<void>();
    this.#reloading = { revision: this.#createRevision(), done };
    return done.promise;
  }

  list(): WorkerRow[] {
    const now = performance.now();
    return this.#revisions
      .flatMap(({ pools }) => pools)
      .flatMap(({ serves, workerSet }) =>
        [...workerSet.workers].map(({ name, state, pid, load, heartbeat, bornAt }) => ({
          name,
          serves,
          state: state === 'ending' ? 'retiring' : state,
          pid,
          calls: load,
          memoryBytes: heartbeat.memoryBytes,
          uptimeMs: Math.round(now - bornAt),
        })),
      );
  }

  /** Resolves once every worker has finished its calls and run its stop hook. */
  stop(): Promise<void> {
    this.#stopped ??= Promise.withResolvers();
    this.#reloading?.done.reject(new Error('the pod is shutting down'));
    for (const revision of this.#revisions) {
      revision.close();
      // Responses have had the time of the drain, and the stop hooks must still run.
      revision.abandonStreams();
    }
    this.#changes.add();
    return this.#stopped.promise;
  }

  #createRevision(): Revision {
    const revision = new Revision(this.#context, {
      declared: () => {
        this.#plan(revision);
        if (revision === this.current) this.#listener.switched();
      },
      roomChanged: () => this.#listener.roomChanged(),
      changed: () => this.#changes.add(),
    });
    revision.shared.resize(this.#workers, false);
    return revision;
  }

  #plan(revision: Revision): void {
    const { declaration } = revision;
    if (declaration && !this.#stopped)
      revision.setDedicatedPools(this.#listener.dedicatedPoolsFor(declaration));
  }

  #review(): void {
    this.#old = this.#old.filter(({ pools }) => !pools.every((pool) => pool.isClosed));
    if (this.#stopped) return this.workers.length === 0 ? this.#stopped.resolve() : undefined;
    if (this.#reloading) this.#reviewReload(this.#reloading.revision, this.#reloading.done);
    this.#hasServed ||= this.current.isComplete;
    this.#listener.changed();
  }

  #reviewReload(revision: Revision, done: PromiseWithResolvers<void>): void {
    const { problem } = revision;
    if (!problem && !revision.isComplete) return;
    this.#reloading = undefined;
    this.#retire(problem ? revision : this.current);
    if (problem) {
      this.#reloadProblem = toProblem('ReloadFailed', `${problem.message}; the earlier workers go on`);
      return done.reject(new Error(this.#reloadProblem.message));
    }
    this.current = revision;
    this.#reloadProblem = undefined;
    this.#listener.switched();
    done.resolve();
  }

  #retire(revision: Revision): void {
    revision.close();
    this.#old.push(revision);
    this.#old.at(-REVISIONS_WITH_STREAMS - 1)?.abandonStreams();
  }
}
