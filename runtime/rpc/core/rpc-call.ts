import { Call, type Ending, type Refusal } from '../../scheduler/call.ts';
import type { Responses } from '../../metrics/responses.ts';
import type { DeadlineWatch } from '../../scheduler/deadline-watch.ts';
import type { Scheduler } from '../../scheduler/scheduler.ts';
import {
  CANCELLED,
  CODES,
  EXPIRED_RUNNING,
  EXPIRED_WAITING,
  isBadRequest,
  type Outcome,
  refused,
} from '../model/failures.ts';
import type {
  AbortCause,
  CallRequest,
  Inbound,
  CallSource,
  Outbound,
  Publication,
  Published,
  Reply,
} from '../model/messages.ts';
import { statusOf } from '../model/statuses.ts';
import type { WorkerPool } from '../workers/pool.ts';
import type { Job, PooledWorker } from '../workers/pooled-worker.ts';
import type { CallRecord, CallRecords } from './call-records.ts';
import type { MethodHistory } from './method-history.ts';
import type { MethodTimes } from './method-times.ts';
import { mayLast } from './running-calls.ts';
import type { Method } from './service-plan.ts';

/**
 * A call that ignores its abort signal keeps its handler only this long, so that a call that never ends leaks no
 * handler.
 */
export const ABORT_GRACE_MS = 10_000;
/**
 * Ending a worker harms its other calls, so a call that spins past its caller's short deadline gets this much longer.
 */
const CALLER_DEADLINE_GRACE_MS = 1000;
const SWITCHING_PROTOCOLS = 101;

/** An endpoint is a method with its measurements and the pool that serves it now. */
export interface Endpoint {
  readonly method: Method;
  readonly times: MethodTimes;
  readonly history: MethodHistory;
  readonly responses: Responses;
  pool: WorkerPool;
}

/** This is the core's view of one client connection. */
export interface Connection {
  /** The key is unique in the pod, while the id is unique only on its IO thread. */
  readonly key: number;
  readonly id: number;
  reply(reply: Reply): void;
  /** These are the unanswered calls by id, apart from notifications. */
  readonly calls: (RpcCall | undefined)[];
}

export interface CallEnvironment {
  readonly scheduler: Scheduler;
  /** This watches the deadlines of running calls. The scheduler watches those that wait. */
  readonly deadlines: DeadlineWatch<RpcCall>;
  /** The pool is looked up when a call starts, because a reload may have come while it waited. */
  poolFor(method: string): WorkerPool;
  readonly records: CallRecords;
  publish(publication: Publication): Promise<Published>;
}

/** Follows one call from the scheduler's queue to its only reply. */
export class RpcCall extends Call implements Job {
  readonly method: Method;
  body: string;
  readonly origin: CallSource;
  isAnswered = false;
  hasStreamed = false;
  isLingering = false;
  isUpgraded = false;
  isPinned = false;
  /** This is called when a call that has run begins its answer, or with 0 if it is aborted first. */
  onStatus: ((status: number) => void) | undefined = undefined;
  overdueAt = Infinity;
  pool: WorkerPool | undefined = undefined;
  worker: PooledWorker | undefined = undefined;
  jobId = 0;
  jobSequence = 0;
  lostWhileRunning = 0;
  lostWhileWaiting = 0;

  readonly #environment: CallEnvironment;
  readonly #times: MethodTimes;
  readonly #history: MethodHistory;
  readonly #responses: Responses;
  readonly #record: CallRecord | undefined;
  readonly #from: Connection;
  readonly #callId: number;
  #isRunning = false;
  /** This is the status of an HTTP response that has begun to stream, or else 0. */
  #streamedStatus = 0;

  constructor(
    environment: CallEnvironment,
    from: Connection,
    { method, times, history, responses }: Endpoint,
    request: CallRequest,
  ) {
    const origin = request[6];
    const timeoutMs = Math.min(method.timeoutMs ?? Infinity, request[7] || Infinity);
    super(
      method,
      request[5],
      origin.name ?? origin.address,
      timeoutMs === Infinity ? Infinity : performance.now() + timeoutMs,
    );
    this.flow = origin.flow ?? from.key;
    this.expectedMs = times.expectedMs;
    this.method = method;
    this.body = request[4];
    this.origin = origin;
    this.#environment = environment;
    this.#times = times;
    this.#history = history;
    this.#responses = responses;
    this.#record = environment.records.open(method.name, origin, this.body);
    this.#from = from;
    this.#callId = request[2];
    if (request[0] !== 'notification') from.calls[this.#callId] = this;
  }

  run(): void {
    this.#isRunning = true;
    this.#history.noteStart(this.startedAt);
    this.#environment.deadlines.set(this, this.deadline);
    this.pool = this.#environment.poolFor(this.method.name);
    this.pool.run(this, this.startedAt);
  }

  refuse(refusal: Refusal, retryAfterMs: number): void {
    this.#answer(refused(refusal, retryAfterMs));
  }

  expire(): void {
    this.#answer(EXPIRED_WAITING);
  }

  complete(outcome: Outcome): void {
    if (!this.#isRunning) return;
    this.#isRunning = false;
    this.#environment.deadlines.delete(this);
    if (!this.isLingering) this.#noteOutcome(outcome);
    this.#answer(outcome);
    this.#environment.scheduler.finish(this);
  }

  emit(signal: Outbound): void {
    if (signal.type === 'publish') return void this.#publish(signal);
    if (signal.type === 'traced') return this.#noteTrace(signal.traceId);
    if (signal.type === 'lingering') return this.#linger('');
    if (this.origin.isHttp) this.#followHttp(signal);
    else if (signal.type === 'item') this.hasStreamed = this.#history.hasStreamed = true;
    if (!this.isAnswered)
      this.#from.reply({ type: 'signal', connectionId: this.#from.id, callId: this.#callId, signal });
  }

  /** Takes a signal from the call's caller. An abort from there is a cancellation. */
  signal(signal: Inbound): void {
    if (signal.type !== 'abort') return this.worker?.signal(this, signal);
    // Cancelling is how a caller ends a stream.
    this.isUnwanted = !this.method.isStreaming;
    if (!this.isAnswered && !this.isLingering) this.#countCancellation();
    this.#answer(CANCELLED);
    if (!this.#environment.scheduler.cancel(this) && this.#isRunning) this.#abort('Cancel', ABORT_GRACE_MS);
  }

  passDeadline(): void {
    if (this.isAnswered) return this.pool?.abandon(this);
    // A caller may also end a stream by giving it a deadline.
    const isEndOfStream =
      this.#history.hasStreamed && this.hasStreamed && this.method.timeoutMs === undefined;
    if (!this.isLingering) this.#countEarly(isEndOfStream ? 'timely' : this.#whyLate());
    this.#answer(this.worker || this.lostWhileRunning > 0 ? EXPIRED_RUNNING : EXPIRED_WAITING);
    this.#abort('Deadline', CALLER_DEADLINE_GRACE_MS);
  }

  /** An HTTP call's deadline and handler are for the start of its response, since the rest may take any time. */
  #followHttp(signal: Outbound): void {
    this.hasStreamed ||= signal.type !== 'metadata';
    if (signal.type !== 'item' || this.#streamedStatus !== 0 || this.isAnswered) return;
    this.#streamedStatus = statusOf(signal.item);
    this.#responses.record(this.#streamedStatus, performance.now() - this.submittedAt);
    this.#environment.deadlines.delete(this);
    this.#linger(signal.item);
    this.isUpgraded = this.#streamedStatus === SWITCHING_PROTOCOLS;
    // A stopping pod waits for the bytes of its calls, but it must not wait for these.
    if (this.isUpgraded) this.#environment.scheduler.releaseBytes(this);
  }

  #linger(responseStart: string): void {
    if (this.isLingering || this.isAnswered) return;
    this.isLingering = true;
    this.#noteOutcome(responseStart);
    this.#environment.scheduler.freeHandler(this);
  }

  #noteOutcome(outcome: Outcome): void {
    if (isBadRequest(outcome)) return;
    if (this.deadline !== Infinity && outcome !== EXPIRED_WAITING)
      this.#times.record(performance.now() - this.startedAt);
    const status = this.#statusOf(outcome);
    this.hasFailed = status >= 500;
    if (this.isAnswered) return;
    this.onStatus?.(status);
    if (!this.hasFailed) {
      if (typeof outcome === 'string') this.#history.hasReturned = true;
      // The worker's result has just come, so this saves each call a look at the clock.
      return this.#history.noteSuccess(this.startedAt, this.worker?.lastMessageAt ?? performance.now());
    }
    const code = typeof outcome === 'string' ? status : outcome.code;
    // A worker gives this code only for a call that was past its deadline before the worker could start it.
    if (code === CODES.pastDeadline) return this.#countEarly('lateHeldUp');
    this.#history.failureCode = code;
    this.#countEarly('failed');
  }

  #countCancellation(): void {
    const isOverdue = this.#history.hasKeptWaiting(this.submittedAt, performance.now());
    if (this.state === 'Queued') {
      if (isOverdue) this.#environment.scheduler.countUnserved(this);
    } else if (mayLast(this.method, this.#history, this)) this.#countEarly('timely');
    else this.#countEarly(isOverdue ? this.#whyLate() : 'cancelled');
  }

  #whyLate(): Ending {
    const place = this.worker?.locate([this], performance.now())[0];
    if (!place || place.isHeldUp) return 'lateHeldUp';
    return place.hasThread ? 'lateOnThread' : 'late';
  }

  #countEarly(ending: Ending): void {
    const now = performance.now();
    this.#environment.scheduler.countEarly(this, ending, now);
    if (ending === 'timely') this.#history.noteSuccess(this.startedAt, now);
    else if (ending !== 'cancelled') this.#history.noteLoss(ending, now);
  }

  async #publish(publication: Publication): Promise<void> {
    // A call that is run again has another worker, which numbers its publications anew.
    const { worker } = this;
    const answer = await this.#environment.publish(publication);
    worker?.signal(this, answer);
  }

  /**
   * Tells the worker to stop the call. A method with a timeout may run that long before it counts as stuck, however
   * late it started and whenever its caller left.
   */
  #abort(cause: AbortCause, graceMs: number): void {
    const now = performance.now();
    const { timeoutMs, isExclusive } = this.method;
    if (!this.isLingering) this.onStatus?.(0);
    if (timeoutMs !== undefined) this.overdueAt = Math.max(now, this.startedAt + timeoutMs);
    else this.overdueAt = isExclusive ? now : now + graceMs;
    this.#environment.deadlines.set(this, now + ABORT_GRACE_MS);
    this.pool?.signal(this, { type: 'abort', cause });
  }

  #answer(outcome: Outcome): void {
    if (this.isAnswered) return;
    this.isAnswered = true;
    this.#noteAnswer(outcome);
    const from = this.#from;
    if (from.calls[this.#callId] === this) from.calls[this.#callId] = undefined;
    from.reply(
      this.origin.isOwnClient
        ? [from.id, this.#callId, outcome, this.#describeTimes()]
        : [from.id, this.#callId, outcome],
    );
  }

  /** Only an HTTP call's result can have a status of its own, so most results need not be read. */
  #statusOf(outcome: Outcome): number {
    return typeof outcome === 'string' && !this.origin.isHttp ? 200 : statusOf(outcome);
  }

  #noteTrace(traceId: string): void {
    if (this.#record) this.#record.traceId = traceId;
  }

  #noteAnswer(outcome: Outcome): void {
    const { submittedAt: arrivedAt, startedAt, worker } = this;
    const status = this.#streamedStatus || this.#statusOf(outcome);
    const failure = typeof outcome === 'string' ? undefined : outcome;
    // The worker's result has just come, so this saves most calls a look at the clock.
    const now = worker && !failure ? worker.lastMessageAt : performance.now();
    if (this.#streamedStatus === 0) this.#responses.record(status, now - arrivedAt);
    if (this.#record)
      this.#environment.records.close(this.#record, {
        status,
        failure,
        arrivedAt,
        startedAt,
        needsSpan: !worker,
      });
  }

  #describeTimes(): string {
    const now = performance.now();
    const startedAt = this.startedAt || now;
    const [queueUs, handlerUs] = [(startedAt - this.submittedAt) * 1000, (now - startedAt) * 1000];
    return `{"queueUs":${Math.round(queueUs)},"handlerUs":${Math.round(handlerUs)}}`;
  }
}
