import type { Gate } from '../../scheduler/executor.ts';
import { EXPIRED_RUNNING, EXPIRED_WAITING, NOT_LOADED, WORKER_LOST, WORKERS_LOST } from '../failures.ts';
import type { Declaration, Inbound, WorkResults } from '../messages.ts';
import { Crew, type CrewContext } from './crew.ts';
import { BACKLOG_MS, type Job, type PooledWorker } from './pooled-worker.ts';
import { hasStarted, type Progress } from './progress.ts';

/** An idempotent call may itself be what ends its workers. */
const MAX_RUNS_LOST = 2;
const MAX_PLACES_LOST = 10;
/** Keeps every job's cost above what a sum of doubles can lose. */
const MIN_COST_MS = 0.001;

export interface PoolListener {
  loaded(declaration: Declaration): void;
  /** Its gate may have opened. */
  roomChanged(): void;
  /** Its workers, or its problem, may be different. */
  changed(): void;
}

/** Gives each job to the least busy worker of a crew, and finds another for it if that one is lost. */
export class WorkerPool implements Gate {
  readonly serves: string;
  readonly crew: Crew;
  readonly #context: CrewContext;
  readonly #listener: PoolListener;
  readonly #costs = new Map<string, number>();
  /** Jobs that have a handler but no worker. The handlers bound them. */
  readonly #held = new Set<Job>();
  /** Set if each job has a worker to itself: how many workers there may be. They start as they are needed. */
  #exclusiveLimit: number | undefined;
  #isClosing = false;

  constructor(serves: string, context: CrewContext, listener: PoolListener) {
    this.serves = serves;
    this.#context = context;
    this.#listener = listener;
    this.crew = new Crew(serves, context, {
      loaded: (declaration) => listener.loaded(declaration),
      results: (worker, results) => this.#receive(worker, results),
      lost: (jobs, progress) => this.#rehome(jobs, progress),
      changed: () => {
        this.#releaseHeld();
        listener.changed();
        listener.roomChanged();
      },
    });
  }

  /** It stays true through a crash, or one bad call could take every pod out of its Service. */
  get canServe(): boolean {
    return this.crew.online.length > 0 || !this.crew.cannotLoad;
  }

  /** The jobs that have a handler but no worker. */
  get held(): Job[] {
    return [...this.#held];
  }

  get isClosed(): boolean {
    return this.#isClosing && this.#held.size === 0 && this.crew.workers.size === 0;
  }

  resize(workers: number, isExclusive: boolean): void {
    this.#exclusiveLimit = isExclusive ? workers : undefined;
    const wanted = isExclusive ? Math.min(Math.max(1, this.crew.wanted), workers) : workers;
    if (wanted !== this.crew.wanted) this.crew.resize(wanted);
  }

  /** Its workers stop once its jobs are done. It must be given no more. */
  close(): void {
    this.#isClosing = true;
    this.#releaseHeld();
  }

  isOpen(now: number): boolean {
    if (this.#exclusiveLimit !== undefined || !this.canServe) return true;
    return this.#held.size === 0 && this.crew.online.some((worker) => worker.hasRoom(now));
  }

  run(job: Job, now: number): void {
    job.pool = this;
    if (this.#place(job, now)) return;
    this.#held.add(job);
    const { crew } = this;
    const needed = crew.online.filter((worker) => worker.load > 0).length + this.#held.size;
    if (needed > crew.wanted && crew.wanted < (this.#exclusiveLimit ?? 0)) crew.resize(crew.wanted + 1);
  }

  signal(job: Job, signal: Inbound): void {
    job.worker?.signal(job, signal);
    if (!this.#held.delete(job)) return;
    job.settle(EXPIRED_WAITING);
    this.#releaseHeld();
    this.#listener.roomChanged();
  }

  /** Stops waiting for a job that was aborted. Its id stays in use until the worker answers to it. */
  abandon(job: Job): void {
    const { worker, method } = job;
    this.#context.log.warn(
      { method: method.name },
      'a call ignored its signal and still runs; its handler is free again',
    );
    job.worker = undefined;
    if (worker && this.#exclusiveLimit !== undefined) this.crew.retire(worker);
    job.settle(EXPIRED_RUNNING);
  }

  #place(job: Job, now: number): boolean {
    let chosen: PooledWorker | undefined;
    for (const worker of this.crew.online) {
      const fits = this.#exclusiveLimit === undefined ? worker.hasRoom(now) : worker.load === 0;
      if (fits && (!chosen || worker.load < chosen.load)) chosen = worker;
    }
    if (!chosen && this.canServe) return false;
    if (this.#held.size > 0) this.#held.delete(job);
    if (chosen) chosen.start(job, this.#costs.get(job.method.name) ?? BACKLOG_MS, now);
    else job.settle(job.runsLost > 0 ? WORKER_LOST : NOT_LOADED);
    return true;
  }

  #receive(worker: PooledWorker, results: WorkResults): void {
    for (const [method, costMs] of results.costs) this.#costs.set(method, Math.max(MIN_COST_MS, costMs));
    worker.receive(results);
    this.#releaseHeld();
    this.#listener.roomChanged();
  }

  #rehome(jobs: Job[], progress: Progress): void {
    for (const job of jobs.sort((a, b) => (a.jobSequence - b.jobSequence) | 0)) {
      const hasRun = hasStarted(job.jobSequence, progress);
      job.worker = undefined;
      if (hasRun) job.runsLost++;
      else job.placesLost++;
      const mayRun =
        job.runsLost <= (job.method.idempotent ? MAX_RUNS_LOST : 0) && job.placesLost <= MAX_PLACES_LOST;
      if (mayRun && !job.isAnswered) this.#held.add(job);
      else job.settle(job.runsLost > 0 ? WORKER_LOST : WORKERS_LOST);
    }
  }

  #releaseHeld(): void {
    for (const job of this.#held) {
      if (!this.#place(job, performance.now())) break;
    }
    if (!this.#isClosing) return;
    // A job that a lost worker left needs one more.
    const wanted = Math.min(1, this.#held.size);
    if (wanted !== this.crew.wanted) this.crew.resize(wanted);
  }
}
