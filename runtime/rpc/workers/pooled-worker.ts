import type { Spot } from '../../control/profile.ts';
import { SlotTable } from '../../io/slot-table.ts';
import type { Outcome } from '../model/failures.ts';
import {
  type Inbound,
  type CallSource,
  type Outbound,
  type Heartbeat,
  HEARTBEAT_INTERVAL_MS,
  type WorkerIdentity,
  type WorkResults,
} from '../model/messages.ts';
import { OriginSender } from '../model/origin-slots.ts';
import { POD_CLOCK_OFFSET_MS } from '../model/trace-context.ts';
import { Examinations } from './examinations.ts';
import { hasStarted, type Progress } from './progress.ts';
import { findSpinners, SPIN_GRACE_MS, type Abortable } from './spin.ts';
import { WorkerMeter } from './worker-meter.ts';
import type { RpcWorker } from './worker.ts';

/**
 * A worker is given at most this much unstarted work. Other calls wait in the scheduler, which can order and shed them.
 */
export const BACKLOG_MS = 4;
/** A worker that has started none of its backlog for this long is given no more. */
const LATE_MS = 10;
/** A worker that has sent nothing for this long is blocked. */
export const SILENT_MS = 2 * HEARTBEAT_INTERVAL_MS;
/** This many jobs go at once, so that the worker runs them while the rest of a long turn is read. */
const MAX_ORDER_JOBS = 32;
/** A worker remembers the methods of this many of its latest jobs. The number must be a power of two. */
const KEPT_METHODS = 256;

/** This says how a job is doing in its worker. */
export interface JobStatus {
  readonly hasThread: boolean;
  /**
   * The job has had the thread for this long without a break. A time too short to delay the worker's heartbeats counts
   * as 0.
   */
  readonly onThreadMs: number;
  /** A timer or a listener has blocked the worker for this long since the job began there. */
  readonly blockedMs: number;
  /** This is true if the worker has not started the job, or other code blocks the worker. */
  readonly isHeldUp: boolean;
}

export interface Job extends Abortable {
  readonly method: { readonly name: string; readonly idempotent: boolean };
  /** The body is emptied once the job cannot be sent to a worker again. */
  body: string;
  readonly origin: CallSource;
  /** The deadline is on the clock of `performance.now()`. */
  readonly deadline: number;
  readonly submittedAt: number;
  readonly startedAt: number;
  /** This is true if the job's caller has had an answer, or has gone. */
  readonly isAnswered: boolean;
  /** This is true if the job is a stream that has sent a message, or an HTTP call that has begun to stream. */
  readonly hasStreamed: boolean;
  /** A lingering job has given its handler back, and may last for ever. */
  readonly isLingering: boolean;
  readonly isUpgraded: boolean;
  /** A pinned job runs on the pool's first worker, which has its session. */
  readonly isPinned: boolean;
  emit(signal: Outbound): void;
  /** Ends the job with an outcome. Later calls of this method are ignored. */
  complete(outcome: Outcome): void;

  // The fields below belong to the pool.
  worker: PooledWorker | undefined;
  jobId: number;
  jobSequence: number;
  /** These count the workers that were lost while the job ran on them, and while it waited in them. */
  lostWhileRunning: number;
  lostWhileWaiting: number;
}

/** Tracks a worker and its jobs, and sends them to the worker in batches. */
export class PooledWorker {
  readonly name: string;
  readonly instance: number;
  readonly handle: RpcWorker;
  readonly examinations: Examinations;
  readonly bornAt = performance.now();
  state: 'loading' | 'online' | 'retiring' | 'ending' = 'loading';
  /** A stale worker serves only until its replacement is online. */
  isStale = false;
  isTraced = false;
  /** The worker's module has metrics. While a scrape waits for them, `collected` is set. */
  hasMetrics = false;
  collected: PromiseWithResolvers<void> | undefined;
  pid: number | undefined;
  /** This is the stack of the exception that ended the worker. */
  crashStack: string | undefined;
  heartbeat: Heartbeat = {
    type: 'heartbeat',
    idleMs: 0,
    activeMs: 0,
    cpuMs: 0,
    threadMs: [],
    memoryBytes: 0,
  };
  readonly meter = new WorkerMeter();
  lastMessageAt = this.bornAt;
  /** This is when the worker entered its present state. */
  since = this.bornAt;

  readonly #jobs = new SlotTable<Job>();
  /**
   * Recent jobs' methods are kept by sequence number, because a call's code can go on after the call has returned, and
   * crash the worker then.
   */
  readonly #methods = Array.from<Job['method'] | undefined>({ length: KEPT_METHODS });
  readonly #origins = new OriginSender();
  #starts: Job[] = [];
  #signals: [Job, Inbound][] = [];
  #sequence = 0;
  /** These sum the costs of the jobs that the worker was given, and of those that it has started. */
  #sentMs = 0;
  #startedMs = 0;
  #waitingSince = 0;
  #suspectedAt = -1;

  constructor({ name, instance }: WorkerIdentity, handle: RpcWorker) {
    this.name = name;
    this.instance = instance;
    this.handle = handle;
    this.examinations = new Examinations(name, handle);
  }

  get load(): number {
    return this.#jobs.size;
  }

  get jobs(): Job[] {
    return this.#jobs.values();
  }

  hasRoom(now: number): boolean {
    if (this.examinations.holdsWorker) return false;
    const backlogMs = this.#sentMs - this.#startedMs;
    return backlogMs === 0 || (backlogMs < BACKLOG_MS && now - this.#waitingSince < LATE_MS);
  }

  start(job: Job, costMs: number, now: number): void {
    job.worker = this;
    job.jobId = this.#jobs.add(job);
    job.jobSequence = this.#sequence = (this.#sequence + 1) | 0;
    this.#methods[job.jobSequence & (KEPT_METHODS - 1)] = job.method;
    if (this.#sentMs === this.#startedMs) this.#waitingSince = now;
    this.#sentMs += costMs;
    this.#schedulePost();
    if (this.#starts.push(job) === MAX_ORDER_JOBS) this.#post();
  }

  signal(job: Job, signal: Inbound): void {
    this.#schedulePost();
    this.#signals.push([job, signal]);
  }

  receive({ signals, ids, outcomes, mark }: WorkResults): void {
    if (mark > this.#startedMs) this.#waitingSince = this.lastMessageAt;
    this.#startedMs = mark;
    for (const [id, signal] of signals) this.#jobs.get(id)?.emit(signal);
    for (let row = 0; row < ids.length; row++) this.#jobs.take(ids[row]!)?.complete(outcomes[row]!);
  }

  /** Resolves once the worker has sent all its module's metrics, or has ended. */
  collectMetrics(): Promise<void> | undefined {
    if (!this.hasMetrics || this.state === 'ending') return undefined;
    if (!this.collected) this.handle.post({ type: 'collect' });
    return (this.collected ??= Promise.withResolvers()).promise;
  }

  /** Returns where the worker is blocked. It returns nothing if the block has ended, since other code runs by then. */
  async locateBlock(limitMs: number): Promise<Spot | undefined> {
    const [{ running }, heardAt] = [this.handle.progress(), this.lastMessageAt];
    const { spot } = await this.examinations.run({ kind: 'stack', limitMs });
    return this.lastMessageAt === heardAt && this.handle.progress().running === running ? spot : undefined;
  }

  /** Frees the bodies of started jobs, since the worker has its own copy and a call can last for ever. */
  releaseBodies(): void {
    const progress = this.handle.progress();
    for (const job of this.jobs)
      if ((job.isAnswered || !job.method.idempotent) && hasStarted(job.jobSequence, progress)) job.body = '';
  }

  hasStarted(job: Job): boolean {
    return hasStarted(job.jobSequence, this.handle.progress());
  }

  locate(jobs: readonly Job[], now: number): JobStatus[] {
    const progress = this.handle.progress();
    const silentMs = now - this.lastMessageAt;
    const isKept = silentMs >= (progress.running === 0 ? SILENT_MS : SPIN_GRACE_MS);
    const isBlocked = silentMs >= SILENT_MS && progress.running === 0;
    return jobs.map(({ jobSequence, startedAt }) => {
      const hasThread = jobSequence === progress.running;
      const isStarted = hasStarted(jobSequence, progress);
      const keptMs = Math.min(silentMs, now - startedAt);
      return {
        hasThread,
        onThreadMs: hasThread && silentMs >= SILENT_MS ? keptMs : 0,
        blockedMs: isBlocked && isStarted ? keptMs : 0,
        isHeldUp: !hasThread && (isKept || !isStarted),
      };
    });
  }

  /** Returns the method whose code has the thread. The callback of a timer or an event belongs to no method. */
  methodOnThread({ running }: Progress): string | undefined {
    if (running === 0) return undefined;
    const job = this.jobs.find(({ jobSequence }) => jobSequence === running);
    const isRecent = ((this.#sequence - running) | 0) < KEPT_METHODS;
    return (job?.method ?? (isRecent ? this.#methods[running & (KEPT_METHODS - 1)] : undefined))?.name;
  }

  /** Returns the methods that may have ended the worker: the one on the thread, or else all that had calls running. */
  findSuspects(progress: Progress): string[] {
    const culprit = this.methodOnThread(progress);
    const started = this.jobs.filter((job) => hasStarted(job.jobSequence, progress));
    return culprit === undefined ? [...new Set(started.map(({ method }) => method.name))] : [culprit];
  }

  /**
   * Returns the jobs for which to end the worker. It takes two checks with no message between them, since a pod that
   * was paused wakes with its workers' messages unread.
   */
  findSpinners(now: number): Job[] | undefined {
    if (now - this.lastMessageAt < SPIN_GRACE_MS) return undefined;
    const progress = this.handle.progress();
    // A lingering job has no deadline, so it would protect a worker that spins for ever.
    const started = this.jobs.filter((job) => !job.isLingering && hasStarted(job.jobSequence, progress));
    const running = started.find((job) => job.jobSequence === progress.running);
    const spinners = findSpinners(now, this.lastMessageAt, running, started);
    const isConfirmed = this.#suspectedAt === this.lastMessageAt;
    this.#suspectedAt = spinners ? this.lastMessageAt : -1;
    return isConfirmed ? spinners : undefined;
  }

  #schedulePost(): void {
    if (this.#starts.length === 0 && this.#signals.length === 0) setImmediate(this.#post);
  }

  readonly #post = (): void => {
    const jobs = this.#starts;
    if (jobs.length === 0 && this.#signals.length === 0) return;
    // Signals for jobs that have ended are dropped, since another job may have the same id by now.
    const signals = this.#signals.filter(([job]) => this.#jobs.get(job.jobId) === job);
    this.#starts = [];
    this.#signals = [];
    // A worker that is stopping may still be closing its upgraded connections.
    if (this.state === 'ending' && jobs.length > 0) return;
    const wallClockOffset = Date.now() - performance.now();
    this.handle.post({
      ids: jobs.map((job) => job.jobId),
      methods: jobs.map((job) => job.method.name),
      bodies: jobs.map((job) => job.body),
      origins: jobs.map((job) => this.#origins.send(job.origin)),
      deadlines: jobs.map(({ deadline }) =>
        deadline === Infinity ? 0 : Math.ceil(deadline + wallClockOffset),
      ),
      arrivals: this.isTraced ? jobs.map((job) => job.submittedAt + POD_CLOCK_OFFSET_MS) : undefined,
      mark: this.#sentMs,
      signals: signals.map(([job, signal]) => [job.jobId, signal]),
    });
  };
}
