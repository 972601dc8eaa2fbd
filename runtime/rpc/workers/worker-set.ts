import type { Logger } from 'pino';
import type { Problem } from '../../control/report.ts';
import type { WorkerMetrics } from '../../metrics/user-families.ts';
import type { WorkerEvent } from '../../metrics/worker-events.ts';
import { LOAD_TIMEOUT_MS } from '../model/limits.ts';
import type { Declaration, Publication, Published, WorkerNotice, WorkResults } from '../model/messages.ts';
import { type Job, PooledWorker } from './pooled-worker.ts';
import type { Progress } from './progress.ts';
import type { WorkerFault } from './replacements.ts';
import { Restarts } from './restarts.ts';
import { endStuck } from './stuck.ts';
import type { StartWorker } from './worker.ts';

const STOP_HOOK_LIMIT_MS = 3000;
/** A retiring worker is ended after this long, because a stream can last for ever. */
const RETIREMENT_LIMIT_MS = 300_000;
const HEALTH_CHECK_INTERVAL_MS = 50;
const MIB = 1024 * 1024;
/**
 * Reaching V8's heap limit is a crash, so that limit lies beyond the ceiling, at which a worker is replaced with no
 * call lost.
 */
const HEAP_LIMIT_FACTOR = 1.5;
/** A worker must stay over its ceiling for this long, because garbage counts as used memory until it is collected. */
const OVER_CEILING_MS = 1000;

/** All the workers of a pod share this context. */
export interface WorkerContext {
  readonly startWorker: StartWorker;
  readonly log: Logger;
  /** A debugger may hold a worker for any time, so then none counts as stuck. */
  readonly isDebugged?: boolean;
  nextName(): string;
  /** Returns the memory ceiling for each worker. */
  memoryBytes(): number | undefined;
  count(event: WorkerEvent): void;
  /** Reports a lost worker. The fault goes into the cluster's status, and `event` becomes the message of an event. */
  replaced(fault: WorkerFault, event: string): void;
  noteFiles(files: readonly string[]): void;
  noteMetrics(metrics: WorkerMetrics): void;
  publish(publication: Publication): Promise<Published>;
}

export interface WorkerSetListener {
  loaded(declaration: Declaration): void;
  results(worker: PooledWorker, results: WorkResults): void;
  /** This is called when a worker has gone, with the jobs that it left. */
  lost(jobs: Job[], progress: Progress): void;
  /** Returns the number of the next worker, which it sees as NODE_APP_INSTANCE. */
  freeInstance(): number;
  /** This is called when the set's workers or its problem may have changed. */
  changed(): void;
}

/** Keeps a number of alike workers running. It replaces those that crash, spin or outgrow their memory. */
export class WorkerSet {
  /** These workers take new jobs. They are in the order of their instance numbers. */
  online: readonly PooledWorker[] = [];
  readonly workers = new Set<PooledWorker>();
  readonly #serves: string;
  readonly #context: WorkerContext;
  readonly #listener: WorkerSetListener;
  readonly #restarts = new Restarts();
  readonly #overCeilingSince = new WeakMap<PooledWorker, number>();
  /** These workers have been told to stop. */
  readonly #stopping = new WeakSet<PooledWorker>();
  #healthCheck: NodeJS.Timeout | undefined;
  #backoff: NodeJS.Timeout | undefined;
  #wanted = 0;
  #waitsForStreams = true;

  constructor(serves: string, context: WorkerContext, listener: WorkerSetListener) {
    this.#serves = serves;
    this.#context = context;
    this.#listener = listener;
  }

  get wanted(): number {
    return this.#wanted;
  }

  get problem(): Problem | undefined {
    return this.#restarts.problem(performance.now());
  }

  get cannotLoad(): boolean {
    return this.#restarts.loadProblem !== undefined;
  }

  resize(workers: number): void {
    this.#wanted = workers;
    this.#matchSize();
  }

  /** From now on, a retiring worker stops as soon as it has only lingering jobs. */
  abandonStreams(): void {
    this.#waitsForStreams = false;
    for (const worker of this.workers) this.#stopIfDone(worker);
  }

  /** Gives a worker no more jobs, and stops it once it has finished those that it has. */
  retire(worker: PooledWorker): void {
    worker.isStale = true;
    this.#enter(worker, 'retiring');
    this.#matchSize();
  }

  #matchSize(): void {
    const staying = (state: PooledWorker['state']): PooledWorker[] =>
      [...this.workers].filter((worker) => worker.state === state && !worker.isStale);
    const size = (): number => staying('online').length + staying('loading').length;
    for (const worker of staying('loading')) if (size() > this.#wanted) this.#kill(worker);
    for (const worker of staying('retiring')) if (size() < this.#wanted) this.#enter(worker, 'online');
    // The highest numbers go first, since applications run their timed jobs on instance 0.
    const fresh = this.online.filter((worker) => !worker.isStale);
    const stale = this.online.filter((worker) => worker.isStale);
    for (const worker of [...fresh, ...stale].slice(this.#wanted)) this.#enter(worker, 'retiring');
    while (size() < this.#wanted && !this.#backoff) this.#start();
    if (fresh.length >= this.#wanted) this.#restarts.loadProblem = undefined;
    for (const worker of this.workers) this.#stopIfDone(worker);
    this.#listener.changed();
  }

  #start(): void {
    const name = this.#context.nextName();
    const ceiling = this.#context.memoryBytes();
    const heapLimitMb = ceiling && Math.ceil((ceiling * HEAP_LIMIT_FACTOR) / MIB);
    const instance = this.#listener.freeInstance();
    const worker: PooledWorker = new PooledWorker(
      { name, instance },
      this.#context.startWorker({ name, instance }, heapLimitMb, {
        onMessage: (notice) => this.#onMessage(worker, notice),
        ended: (why, progress) => this.#ended(worker, why, progress),
      }),
    );
    this.workers.add(worker);
    this.#healthCheck ??= setInterval(
      () => this.workers.forEach((it) => this.#inspect(it)),
      HEALTH_CHECK_INTERVAL_MS,
    ).unref();
    this.#note(worker, 'fork');
  }

  #onMessage(worker: PooledWorker, notice: WorkerNotice): void {
    worker.lastMessageAt = performance.now();
    switch (notice.type) {
      case 'results':
        this.#listener.results(worker, notice);
        return this.#stopIfDone(worker);
      case 'heartbeat':
        worker.heartbeat = notice;
        worker.releaseBodies();
        return this.#checkMemory(worker);
      case 'metrics':
        worker.hasMetrics = true;
        this.#context.noteMetrics({ worker: worker.name, instance: worker.instance, update: notice });
        if (!notice.isWhole) return;
        worker.collected?.resolve();
        worker.collected = undefined;
        return;
      case 'publish':
        return void this.#context.publish(notice).then((answer) => worker.handle.post(answer));
      case 'crashing':
        worker.crashStack = notice.stack;
        return;
      case 'online':
        worker.pid = notice.pid;
        return this.#note(worker, 'online');
      case 'loadFailed':
        this.#context.noteFiles(notice.files);
        return this.#failedToLoad(worker, notice.why);
      case 'loaded':
        if (worker.state !== 'loading') return;
        this.#context.noteFiles(notice.files);
        worker.isTraced = notice.declaration.isTraced === true;
        this.#restarts.noteLoaded();
        this.#note(worker, 'listening');
        this.#enter(worker, 'online');
        this.#listener.loaded(notice.declaration);
        return this.#matchSize();
    }
  }

  #ended(worker: PooledWorker, why: string, progress: Progress): void {
    const { state, jobs, crashStack: stack } = worker;
    if (state === 'loading') this.#failedToLoad(worker, why);
    else if (state !== 'ending') {
      this.#context.log.error({ worker: worker.name, why, stack, calls: jobs.length }, 'a worker crashed');
      this.#context.replaced(
        {
          worker: worker.name,
          reason: 'WorkerCrashed',
          methods: worker.findSuspects(progress),
          message: headOf(stack ?? why),
        },
        `${worker.name} crashed: ${stack ?? why}`,
      );
      this.#restartAfter(this.#restarts.noteCrash(stack ?? why, performance.now()));
    }
    this.#enter(worker, 'ending');
    this.workers.delete(worker);
    if (worker.hasMetrics) this.#context.noteMetrics({ worker: worker.name, instance: worker.instance });
    worker.collected?.resolve();
    if (this.workers.size === 0) {
      clearInterval(this.#healthCheck);
      this.#healthCheck = undefined;
    }
    this.#note(worker, 'exit', { why });
    this.#listener.lost(jobs, progress);
    this.#matchSize();
  }

  #inspect(worker: PooledWorker): void {
    const now = performance.now();
    const { state, since } = worker;
    if (state === 'loading') {
      const why = `it was still loading after ${LOAD_TIMEOUT_MS / 1000} s; look at its top level and its start hook`;
      if (now - since >= LOAD_TIMEOUT_MS && !this.#context.isDebugged) this.#failedToLoad(worker, why);
    } else if (state === 'ending') {
      if (now - since >= STOP_HOOK_LIMIT_MS) this.#endLate(worker);
    } else if (state === 'retiring' && now - since >= RETIREMENT_LIMIT_MS) {
      this.#kill(worker);
    } else {
      this.#stopIfDone(worker);
      // Silence that a snapshot or a debugger causes is not the module's.
      if (this.#context.isDebugged || worker.examinations.holdsWorker) worker.lastMessageAt = now;
      const spinners = worker.findSpinners(now);
      if (spinners) this.#replaceStuck(worker, spinners);
    }
  }

  #replaceStuck(worker: PooledWorker, spinners: readonly Job[]): void {
    this.#enter(worker, 'ending');
    void endStuck(worker, spinners).then(([fault, event]) => this.#context.replaced(fault, event));
    this.#matchSize();
  }

  #endLate(worker: PooledWorker): void {
    if (this.#stopping.delete(worker))
      this.#context.log.warn(
        { worker: worker.name },
        `a worker was ended ${STOP_HOOK_LIMIT_MS / 1000} s after it was told to stop`,
      );
    worker.handle.kill();
  }

  #checkMemory(worker: PooledWorker): void {
    const { memoryBytes } = worker.heartbeat;
    const ceiling = this.#context.memoryBytes() ?? Infinity;
    if (memoryBytes <= ceiling) return void this.#overCeilingSince.delete(worker);
    const since = this.#overCeilingSince.get(worker) ?? worker.lastMessageAt;
    this.#overCeilingSince.set(worker, since);
    if (worker.lastMessageAt - since < OVER_CEILING_MS || worker.isStale) return;
    const [used, allowed] = [memoryBytes, ceiling].map((bytes) => Math.round(bytes / MIB));
    const why = `${worker.name} uses ${used} MiB, over its ceiling of ${allowed} MiB (spec.workers.maxMemory)`;
    this.#context.replaced(
      { worker: worker.name, reason: 'WorkerOverMemory', methods: [], message: why },
      `${why}, and is being replaced`,
    );
    worker.isStale = true;
    this.#restartAfter(this.#restarts.noteCrash(why, worker.lastMessageAt));
    this.#listener.changed();
  }

  #failedToLoad(worker: PooledWorker, why: string): void {
    if (worker.state !== 'loading') return;
    this.#kill(worker);
    this.#context.log.error({ worker: worker.name, why }, 'the module did not load');
    this.#restartAfter(this.#restarts.noteLoadFailure(why));
    this.#listener.changed();
  }

  #restartAfter(delayMs: number): void {
    if (this.#wanted === 0) return;
    this.#backoff ??= setTimeout(() => {
      this.#backoff = undefined;
      this.#matchSize();
    }, delayMs);
  }

  #stopIfDone(worker: PooledWorker): void {
    if (worker.state !== 'retiring') return;
    // An upgraded connection never ends by itself, so it keeps only a worker that could serve again.
    const mayReturn = this.#wanted > 0 && !worker.isStale;
    const mayCut = (job: Job): boolean =>
      this.#waitsForStreams ? job.isUpgraded && !mayReturn : job.isLingering;
    if (worker.jobs.some((job) => job.worker === worker && !mayCut(job))) return;
    // A profile is saved before its worker goes.
    if (!worker.examinations.isEmpty) return void worker.examinations.finish();
    this.#enter(worker, 'ending');
    this.#stopping.add(worker);
    worker.handle.post({ type: 'stop' });
  }

  #kill(worker: PooledWorker): void {
    this.#enter(worker, 'ending');
    worker.handle.kill();
  }

  #enter(worker: PooledWorker, state: PooledWorker['state']): void {
    if (worker.state === state || worker.state === 'ending') return;
    if (worker.state === 'online') this.#note(worker, 'disconnect');
    worker.state = state;
    worker.since = performance.now();
    this.online = [...this.workers]
      .filter((it) => it.state === 'online')
      .sort((a, b) => a.instance - b.instance);
  }

  #note(worker: PooledWorker, event: WorkerEvent, details?: object): void {
    this.#context.count(event);
    this.#context.log.info(
      { worker: worker.name, serves: this.#serves, event, pid: worker.pid, ...details },
      `worker ${event}`,
    );
  }
}

/** Returns an error's message and the place where it was thrown. The log and the event have the whole stack. */
function headOf(stack: string): string {
  return stack.split('\n', 2).join('\n');
}
