import type { Gate } from '../../scheduler/executor.ts';
import {
  EXPIRED_RUNNING,
  EXPIRED_WAITING,
  NOT_LOADED,
  WORKER_LOST,
  WORKERS_LOST,
} from '../model/failures.ts';
import type { Declaration, Inbound, WorkResults } from '../model/messages.ts';
import { WorkerSet, type WorkerContext } from './worker-set.ts';
import { BACKLOG_MS, type Job, type PooledWorker } from './pooled-worker.ts';
import { hasStarted, type Progress } from './progress.ts';

/** An idempotent call is repeated only this often, because it may itself be what ends its workers. */
const MAX_LOST_WHILE_RUNNING = 2;
const MAX_LOST_WHILE_WAITING = 10;
/** A job costs at least this much, so that its cost is not lost in the rounding of a large sum. */
const MIN_COST_MS = 0.001;

export interface PoolListener {
  loaded(declaration: Declaration): void;
  /** This is called when the pool may have room for more jobs. */
  roomChanged(): void;
  freeInstance(): number;
  /** This is called when the pool's workers or its problem may have changed. */
  changed(): void;
}

/** Gives each job to the least busy worker of a set, and finds another for it if that one is lost. */
export class WorkerPool implements Gate {
  readonly serves: string;
  readonly workerSet: WorkerSet;
  readonly #context: WorkerContext;
  readonly #listener: PoolListener;
  readonly #costs = new Map<string, number>();
  /** These jobs have a handler but no worker. The number of handlers bounds them. */
  readonly #unassigned = new Set<Job>();
  /** If each job has a worker to itself, this is how many workers there may be. They start as they are needed. */
  #exclusiveLimit: number | undefined;
  #isClosing = false;

  constructor(serves: string, context: WorkerContext, listener: PoolListener) {
    this.serves = serves;
    this.#context = context;
    this.#listener = listener;
    this.workerSet = new WorkerSet(serves, context, {
      loaded: (declaration) => listener.loaded(declaration),
      results: (worker, results) => this.#receive(worker, results),
      lost: (jobs, progress) => this.#reassign(jobs, progress),
      freeInstance: () => listener.freeInstance(),
      changed: () => {
        this.#assignWaiting();
        listener.changed();
        listener.roomChanged();
      },
    });
  }

  /** A pool can serve even while its workers crash. Otherwise one bad call could take every pod out of its Service. */
  get canServe(): boolean {
    return this.workerSet.online.length > 0 || !this.workerSet.cannotLoad;
  }

  /** Returns the jobs that have a handler but no worker. */
  get unassigned(): Job[] {
    return [...this.#unassigned];
  }

  get isClosing(): boolean {
    return this.#isClosing;
  }

  get isClosed(): boolean {
    return this.#isClosing && this.#unassigned.size === 0 && this.workerSet.workers.size === 0;
  }

  resize(workers: number, isExclusive: boolean): void {
    this.#exclusiveLimit = isExclusive ? workers : undefined;
    const wanted = isExclusive ? Math.min(Math.max(1, this.workerSet.wanted), workers) : workers;
    if (wanted !== this.workerSet.wanted) this.workerSet.resize(wanted);
  }

  /** Stops the workers once the pool's jobs are done. The pool must be given no more jobs. */
  close(): void {
    this.#isClosing = true;
    this.#assignWaiting();
  }

  isOpen(now: number): boolean {
    if (this.#exclusiveLimit !== undefined || !this.canServe) return true;
    const isBehind = this.#unassigned.size > 0 && this.#unassigned.values().some((job) => !job.isPinned);
    return !isBehind && this.workerSet.online.some((worker) => worker.hasRoom(now));
  }

  costOf(method: string): number {
    return this.#costs.get(method) ?? BACKLOG_MS;
  }

  run(job: Job, now: number): void {
    if (this.#place(job, now)) return;
    this.#unassigned.add(job);
    const { workerSet } = this;
    const needed = workerSet.online.filter((worker) => worker.load > 0).length + this.#unassigned.size;
    if (needed > workerSet.wanted && workerSet.wanted < (this.#exclusiveLimit ?? 0))
      workerSet.resize(workerSet.wanted + 1);
  }

  signal(job: Job, signal: Inbound): void {
    job.worker?.signal(job, signal);
    if (!this.#unassigned.delete(job)) return;
    job.complete(EXPIRED_WAITING);
    this.offerRoom();
  }

  offerRoom(): void {
    this.#assignWaiting();
    this.#listener.roomChanged();
  }

  /** Stops waiting for a job that was aborted. The job's id stays in use until the worker answers for it. */
  abandon(job: Job): void {
    const { worker, method } = job;
    this.#context.log.warn(
      { method: method.name },
      'a call ignored its signal and still runs; its handler is free again',
    );
    job.worker = undefined;
    if (worker && this.#exclusiveLimit !== undefined) this.workerSet.retire(worker);
    job.complete(EXPIRED_RUNNING);
  }

  #place(job: Job, now: number): boolean {
    const chosen = job.isPinned ? this.#findFirst() : this.#findLeastBusy(now);
    if (!chosen && this.canServe) return false;
    if (this.#unassigned.size > 0) this.#unassigned.delete(job);
    if (chosen) chosen.start(job, this.costOf(job.method.name), now);
    else job.complete(job.lostWhileRunning > 0 ? WORKER_LOST : NOT_LOADED);
    return true;
  }

  /** A session that began on another worker would be lost once an earlier instance has loaded. */
  #findFirst(): PooledWorker | undefined {
    const [first] = this.workerSet.online;
    for (const { state, instance } of this.workerSet.workers)
      if (first && state === 'loading' && instance < first.instance) return undefined;
    return first;
  }

  #findLeastBusy(now: number): PooledWorker | undefined {
    let chosen: PooledWorker | undefined;
    for (const worker of this.workerSet.online) {
      const fits = this.#exclusiveLimit === undefined ? worker.hasRoom(now) : worker.load === 0;
      if (fits && (!chosen || worker.load < chosen.load)) chosen = worker;
    }
    return chosen;
  }

  #receive(worker: PooledWorker, results: WorkResults): void {
    for (const [method, costMs] of results.costs) this.#costs.set(method, Math.max(MIN_COST_MS, costMs));
    worker.receive(results);
    this.offerRoom();
  }

  #reassign(jobs: Job[], progress: Progress): void {
    for (const job of jobs.sort((a, b) => (a.jobSequence - b.jobSequence) | 0)) {
      const hasRun = hasStarted(job.jobSequence, progress);
      job.worker = undefined;
      if (hasRun) job.lostWhileRunning++;
      else job.lostWhileWaiting++;
      // A message that has run is tried again alone by its subscriber, so that it cannot end a shared worker twice.
      const mayRepeat = job.method.idempotent && !job.origin.message && !job.hasStreamed;
      const mayRun =
        job.lostWhileRunning <= (mayRepeat ? MAX_LOST_WHILE_RUNNING : 0) &&
        job.lostWhileWaiting <= MAX_LOST_WHILE_WAITING;
      if (mayRun && !job.isAnswered) this.#unassigned.add(job);
      else job.complete(job.lostWhileRunning > 0 ? WORKER_LOST : WORKERS_LOST);
    }
  }

  #assignWaiting(): void {
    for (const job of this.#unassigned) {
      if (!this.#place(job, performance.now()) && !job.isPinned) break;
    }
    if (!this.#isClosing) return;
    // A closing pool starts one more worker if a lost worker has left jobs behind.
    const wanted = Math.min(1, this.#unassigned.size);
    if (wanted !== this.workerSet.wanted) this.workerSet.resize(wanted);
  }
}
