import type { Logger } from 'pino';
import { EXPIRED_WAITING, isBadRequest, type Outcome } from '../model/failures.ts';
import { type Item, type Outbound, SLICE_MS, type WorkOrder, type WorkResults } from '../model/messages.ts';
import { OriginReceiver } from '../model/origin-slots.ts';
import type { CallTracer } from '../telemetry/call-tracer.ts';
import type { Marker } from '../workers/progress.ts';
import { isInstance } from '../workers/thrown.ts';
import { Attribution, type Owner } from './attribution.ts';
import { type Cost, Costs } from './costs.ts';
import { ErrorReporter, FailureError } from './errors.ts';
import { Invocation, type InvocationHost } from './invocation.ts';
import type { LoadedService } from './load-service.ts';
import { ResultEncoder } from './result-encoder.ts';

export interface RunnerContext {
  readonly log: Logger;
  readonly marker: Marker;
  readonly send: (results: WorkResults) => void;
  readonly tracer: CallTracer | undefined;
}

/** The pace is under 1, so that pacing never idles a worker that could keep up. */
const PACE = 0.9;
/** The delay is bounded, because calls of every method wait behind a paced one. */
const MAX_PACE_MS = 100;
const PACE_SLACK_MS = 4;
const PACED_UTILIZATION = 0.7;

/** Runs a service's methods inside a worker, any number at a time, and sends their results in batches. */
export class Runner implements InvocationHost {
  readonly service: LoadedService;
  readonly log: Logger;
  readonly tracer: CallTracer | undefined;
  readonly results: ResultEncoder;
  readonly costs = new Costs();
  readonly errors = new ErrorReporter();
  /** This is the worker's recent utilization. An idle worker paces nothing, since calls behind a paced one wait too. */
  utilization = 0;
  readonly #send: RunnerContext['send'];
  readonly #attribution: Attribution;
  readonly #origins = new OriginReceiver();
  /** These orders have calls that have yet to start. The pool sends only a few milliseconds of work at a time. */
  readonly #inbox: { readonly calls: readonly Invocation[]; readonly mark: number; next: number }[] = [];
  /** These are the unfinished calls, by id. */
  readonly #open: (Invocation | undefined)[] = [];
  #signals: [number, Outbound][] = [];
  /**
   * For each call, this is the unsent signal that its next message joins. One string crosses threads far faster than
   * many.
   */
  readonly #lastItems = new Map<number, Item>();
  #ids: number[] = [];
  #outcomes: Outcome[] = [];
  #mark = 0;
  #sequence = 0;
  #hasUnsent = false;
  /** Until this time, the thread is reserved for calls that will compute once their waits end. */
  #reservedUntil = 0;

  constructor(service: LoadedService, { log, marker, send, tracer }: RunnerContext) {
    this.service = service;
    this.log = log;
    this.tracer = tracer;
    this.results = new ResultEncoder(log);
    this.#send = send;
    this.#attribution = new Attribution(marker);
    if (service.application) this.#attribution.followCallbacks();
  }

  handleOrder(order: WorkOrder): void {
    const calls = order.ids.map((id, row) => {
      const origin = this.#origins.receive(order.origins[row]!);
      return (this.#open[id] = new Invocation(this, order, row, origin));
    });
    for (const [id, signal] of order.signals) this.#open[id]?.receive(signal);
    if (calls.length > 0 && this.#inbox.push({ calls, mark: order.mark, next: 0 }) === 1) this.#runSlice();
  }

  emit(id: number, signal: Outbound): void {
    const last = this.#lastItems.get(id);
    if (last && signal.type === 'item') {
      last.item += signal.item;
      last.cost += signal.cost;
      return;
    }
    // Metadata must keep its place among the messages, since that decides whether it is a trailer.
    if (signal.type === 'item') this.#lastItems.set(id, signal);
    else this.#lastItems.delete(id);
    this.#signals.push([id, signal]);
    this.#scheduleFlush();
  }

  readonly flush = (): void => {
    if (!this.#hasUnsent) return;
    const [signals, ids, outcomes] = [this.#signals, this.#ids, this.#outcomes];
    [this.#signals, this.#ids, this.#outcomes, this.#hasUnsent] = [[], [], [], false];
    if (signals.length > 0) this.#lastItems.clear();
    this.#send({
      type: 'results',
      signals,
      ids,
      outcomes,
      mark: this.#mark,
      costs: this.costs.takeChanges(),
    });
  };

  /** Starts calls for one short slice, so that finished calls, timers, I/O and aborts do not wait behind a long run. */
  readonly #runSlice = (): void => {
    this.flush();
    const startedAt = performance.now();
    let now = startedAt;
    for (let order, isFirst = true; (order = this.#inbox[0]); isFirst = false) {
      const call = order.calls[order.next]!;
      const account = this.costs.of(call.method);
      if (!isFirst && (now - startedAt >= SLICE_MS || account.ms + account.laterMs >= SLICE_MS))
        return void setImmediate(this.#runSlice);
      const delayMs = this.#reserve(account, now);
      if (delayMs > 0) return void setTimeout(this.#runSlice, delayMs);
      this.#sequence = (this.#sequence + 1) | 0;
      const owner = { sequence: this.#sequence, account, laterMs: 0 };
      if (!this.#attribution.start(owner, now)) return;
      const before = now;
      const hasRun = this.#start(call, owner);
      now = performance.now();
      if (hasRun) this.costs.record(account, now - before);
      if (++order.next < order.calls.length) continue;
      this.#mark = order.mark;
      this.#scheduleFlush();
      this.#inbox.shift();
    }
  };

  /**
   * Returns how long a call must wait before it starts. Calls that wait and then compute would otherwise all start at
   * once, and pile up here where nothing orders or sheds them.
   */
  #reserve({ laterMs }: Cost, now: number): number {
    if (laterMs === 0 || this.utilization < PACED_UTILIZATION) return 0;
    const paceMs = Math.min(PACE * laterMs, MAX_PACE_MS);
    const delayMs = this.#reservedUntil - now - Math.max(PACE_SLACK_MS, paceMs);
    if (delayMs <= 0) this.#reservedUntil = Math.max(this.#reservedUntil, now) + paceMs;
    return delayMs;
  }

  /** Tells whether the call has run its method. */
  #start(call: Invocation, owner: Owner): boolean {
    if (call.isAborted || (call.deadline !== undefined && call.deadline < Date.now())) {
      this.#finish(call, EXPIRED_WAITING);
      return false;
    }
    try {
      const result = call.run();
      if (typeof result === 'string') this.#finish(call, result);
      else
        result.then(
          (encoded) => {
            this.#recordLater(owner);
            this.#finish(call, encoded);
          },
          (error: unknown) => this.#finish(call, call.explain(error)),
        );
    } catch (error) {
      this.#finish(call, call.explain(error));
      return !(isInstance(error, FailureError) && isBadRequest(error.failure));
    }
    return true;
  }

  #recordLater(owner: Owner): void {
    this.#attribution.updateTimes();
    this.costs.recordLater(owner.account, owner.laterMs);
  }

  #finish(call: Invocation, outcome: Outcome): void {
    call.end(outcome);
    this.#open[call.id] = undefined;
    this.#ids.push(call.id);
    this.#outcomes.push(outcome);
    this.#scheduleFlush();
  }

  #scheduleFlush(): void {
    if (!this.#hasUnsent) setImmediate(this.flush);
    this.#hasUnsent = true;
  }
}
