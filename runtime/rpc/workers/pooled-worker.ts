import { SlotTable } from '../../io/slot-table.ts';
import type { Outcome } from '../failures.ts';
import {
  type Inbound,
  type Origin,
  type Outbound,
  type Heartbeat,
  HEARTBEAT_INTERVAL_MS,
  type WorkResults,
} from '../messages.ts';
import { hasStarted, type Progress } from './progress.ts';
import { findSpinners, SPIN_GRACE_MS, type Abortable } from './spin.ts';
import { WorkerMeter } from './worker-meter.ts';
import type { RpcWorker } from './worker.ts';

/** Unstarted calls that a worker is given at once. The rest wait in the scheduler, which can order and shed them. */
export const BACKLOG_MS = 4;
/** A worker that has started none of its backlog for this long is given no more. */
const LATE_MS = 10;
/** A worker that has said nothing for this long is kept by something. */
export const SILENT_MS = 2 * HEARTBEAT_INTERVAL_MS;
/** The methods of this many of its latest jobs are kept. It is a power of two. */
const KEPT_METHODS = 256;

/** Where a job stands in its worker. */
export interface JobStatus {
  readonly hasThread: boolean;
  /** How long it has had the thread without a break. A turn too short to silence the worker counts as 0. */
  readonly onThreadMs: number;
  /** How long a timer or a listener has kept the worker since the job began there. */
  readonly blockedMs: number;
  /** The worker has not come to it, or other code keeps the worker. */
  readonly isHeldUp: boolean;
}

export interface Job extends Abortable {
  readonly method: { readonly name: string; readonly idempotent: boolean };
  /** Emptied once the job cannot be sent to a worker again. */
  body: string;
  readonly origin: Origin;
  /** On the clock of `performance.now()`. */
  readonly deadline: number;
  readonly startedAt: number;
  /** Its caller has had an answer, or has gone. */
  readonly isAnswered: boolean;
  /** It is a stream that has sent a message. */
  readonly hasStreamed: boolean;
  emit(signal: Outbound): void;
  /** Only the first call counts. */
  complete(outcome: Outcome): void;

  // The fields below belong to the pool.
  worker: PooledWorker | undefined;
  jobId: number;
  jobSequence: number;
  /** Workers that were lost while it ran on them, and while it waited in them. */
  lostWhileRunning: number;
  lostWhileWaiting: number;
}

/** A worker, the jobs that it has, and the one message that it gets for each turn. */
export class PooledWorker {
  readonly name: string;
  readonly handle: RpcWorker;
  readonly bornAt = performance.now();
  state: 'loading' | 'online' | 'retiring' | 'ending' = 'loading';
  /** It serves until its replacement is online. */
  isStale = false;
  pid: number | undefined;
  /** The stack of the exception that ended it. */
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
  /** When it entered its state. */
  since = this.bornAt;

  readonly #jobs = new SlotTable<Job>();
  /** By sequence. A call's code can go on after the call has returned, and crash the worker then. */
  readonly #methods = Array.from<Job['method'] | undefined>({ length: KEPT_METHODS });
  #starts: Job[] = [];
  #signals: [Job, Inbound][] = [];
  #sequence = 0;
  /** The summed costs of the jobs that it was given, and of those that it has started. */
  #sentMs = 0;
  #startedMs = 0;
  #waitingSince = 0;
  #suspectedAt = -1;

  constructor(name: string, handle: RpcWorker) {
    this.name = name;
    this.handle = handle;
  }

  get load(): number {
    return this.#jobs.size;
  }

  get jobs(): Job[] {
    return this.#jobs.values();
  }

  hasRoom(now: number): boolean {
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
    this.#starts.push(job);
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

  /** The worker has its own copy of a started job's body, and a call can last for ever. */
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

  /** The method whose code has the thread. A timer's or an event's callback is nobody's. */
  methodOnThread({ running }: Progress): string | undefined {
    if (running === 0) return undefined;
    const job = this.jobs.find(({ jobSequence }) => jobSequence === running);
    const isRecent = ((this.#sequence - running) | 0) < KEPT_METHODS;
    return (job?.method ?? (isRecent ? this.#methods[running & (KEPT_METHODS - 1)] : undefined))?.name;
  }

  /** The methods that may have ended it: the one on the thread, or else all that had calls running. */
  findSuspects(progress: Progress): string[] {
    const culprit = this.methodOnThread(progress);
    const started = this.jobs.filter((job) => hasStarted(job.jobSequence, progress));
    return culprit === undefined ? [...new Set(started.map(({ method }) => method.name))] : [culprit];
  }

  /** It takes two looks with no word between them, since a pod that was paused wakes with its workers' word unread. */
  findSpinners(now: number): Job[] | undefined {
    if (now - this.lastMessageAt < SPIN_GRACE_MS) return undefined;
    const progress = this.handle.progress();
    const started = this.jobs.filter((job) => hasStarted(job.jobSequence, progress));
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
    // A job that has ended since may have left its id to another.
    const signals = this.#signals.filter(([job]) => this.#jobs.get(job.jobId) === job);
    this.#starts = [];
    this.#signals = [];
    if (this.state === 'ending') return;
    const wallClockOffset = Date.now() - performance.now();
    this.handle.post({
      ids: jobs.map((job) => job.jobId),
      methods: jobs.map((job) => job.method.name),
      bodies: jobs.map((job) => job.body),
      origins: jobs.map((job) => job.origin),
      deadlines: jobs.map(({ deadline }) =>
        deadline === Infinity ? 0 : Math.ceil(deadline + wallClockOffset),
      ),
      mark: this.#sentMs,
      signals: signals.map(([job, signal]) => [job.jobId, signal]),
    });
  };
}
