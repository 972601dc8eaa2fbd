import { Counter, Gauge, Registry } from '@prometheus-io/client';
import { getOrInsert } from '../control/maps.ts';
import type { MethodState } from '../control/method-state.ts';
import { REPLACEMENT_REASONS } from '../control/replacement.ts';
import {
  type BrokerReport,
  type ExecutorLoad,
  type Load,
  type MethodLoad,
  type ReplicaLoad,
  STAGES,
} from '../control/report.ts';
import type { ThreadSample, WorkerSample } from './samples.ts';
import { OTHER } from './bounded-labels.ts';
import { BrokerMetrics } from './broker-metrics.ts';
import { HistogramTotals } from './histogram-totals.ts';
import { RESPONSE_BOUNDS_MS, type ResponseSample } from './responses.ts';
import { SLOW_CALL_MS } from './slow-calls.ts';
import { BUCKET_BOUNDS_MS, STORE_BOUNDS_MS, TIMER_BOUNDS_MS } from './stages.ts';
import { WORKER_EVENTS } from './worker-events.ts';

const STAGE_METRIC = 'sluice_stage_duration_seconds';
const METHOD_METRIC = 'sluice_method_duration_seconds';
const STORE_METRIC = 'sluice_store_duration_seconds';
const TIMER_METRIC = 'sluice_timer_lateness_seconds';
const MAX_METHOD_LABELS = 256;

export interface PodWindow {
  /** Unlike a report's, this load has every method. */
  readonly load: Load;
  readonly heldBytes: number;
  readonly workers: WorkerSample;
  readonly broker: BrokerReport | undefined;
}

/** Adds up what the threads sample. Every label has a bounded set of values. */
export class PodMetrics {
  readonly #registry = new Registry();
  readonly #stages = new Map(STAGES.map((stage) => [stage, new HistogramTotals(BUCKET_BOUNDS_MS)]));
  readonly #store = new HistogramTotals(STORE_BOUNDS_MS);
  readonly #timerLateness = new HistogramTotals(TIMER_BOUNDS_MS);
  readonly #durations = new Map<string, HistogramTotals>();
  readonly #methodLabels = new Set<string>();
  #broker: BrokerMetrics | undefined;

  readonly #calls = this.#counter(
    'calls',
    'Calls that gave their handler back, were refused, or expired while waiting.',
    ['executor', 'outcome'],
  );
  readonly #executorTime = this.#counter(
    'executor_seconds',
    'Time that calls spent running, waiting for a handler, and waiting for a worker.',
    ['executor', 'state'],
  );
  readonly #methodCalls = this.#counter(
    'method_calls',
    'Calls that ended in time, ended late, failed with a 5xx, were cancelled, or never ran.',
    ['method', 'outcome'],
  );
  readonly #responses = this.#counter(
    'method_responses',
    'Answered calls, by HTTP status or its equivalent.',
    ['method', 'status'],
  );
  readonly #methodTime = this.#counter(
    'method_seconds',
    "Time that calls spent waiting, holding a handler, and keeping a worker's thread.",
    ['method', 'state'],
  );
  readonly #slowCalls = this.#counter('slow_calls', `Calls that took ${SLOW_CALL_MS} ms or more.`);
  readonly #workerEvents = this.#counter('worker_events', 'Steps in the lives of workers.', ['event']);
  readonly #replacements = this.#counter('worker_replacements', 'Workers that were lost to a fault.', [
    'reason',
  ]);
  readonly #wakeUps = this.#counter('io_wakeups', "Turns of the IO threads' event loops.");
  readonly #ioEvents = this.#counter(
    'io_events',
    'Reads and other events that the kernel gave the IO threads.',
  );
  readonly #acks = this.#counter('replica_acks', 'Shipments that a follower acknowledged.', ['replica']);
  readonly #ackTime = this.#counter('replica_ack_seconds', 'Time from shipments to their acknowledgement.', [
    'replica',
  ]);

  readonly #byExecutor = {
    handlers: this.#gauge('handlers', 'Slots for running calls.', ['executor']),
    running: this.#gauge('calls_running', 'Calls that hold a handler.', ['executor']),
    queued: this.#gauge('calls_queued', 'Calls that wait for a handler.', ['executor']),
  };
  readonly #byMethod = {
    running: this.#gauge('method_calls_running', 'Calls that hold a handler.', ['method']),
    hung: this.#gauge(
      'method_calls_hung',
      "Running calls that have taken far longer than the method's calls do.",
      ['method'],
    ),
    oldestSeconds: this.#gauge(
      'method_oldest_call_seconds',
      'How long the oldest running call has held its handler.',
      ['method'],
    ),
  };
  readonly #threads = this.#gauge('threads', 'Threads that take new work.', ['pool']);
  readonly #utilization = this.#gauge(
    'thread_utilization_ratio',
    "The share of the last window that a thread's event loop was not idle.",
    ['pool', 'thread'],
  );
  readonly #lag = this.#gauge('replica_lag_bytes', 'Bytes of the log that a follower has not acknowledged.', [
    'replica',
  ]);
  readonly #heldBytes = this.#gauge('call_bytes', 'Bytes of calls that count against maxQueueBytes.');
  readonly #replicasNeeded = this.#gauge(
    'replicas_needed',
    "The pods that the whole cluster's load calls for.",
    ['scope'],
  );
  readonly #ofPod = {
    usedCores: this.#gauge('cpu_used_cores', 'Cores that the pod used in the last window.'),
    workerCores: this.#gauge('cpu_worker_cores', 'Cores that the shared workers used in the last window.'),
    availableCores: this.#gauge('cpu_available_cores', 'Cores that the pod may use.'),
    throttled: this.#gauge(
      'cpu_throttled_ratio',
      'The share of the last periods in which the CPU quota stopped the pod.',
    ),
    residentBytes: this.#gauge('resident_memory_bytes', "Resident memory of the pod's processes."),
  };
  readonly #ofNetwork = {
    connections: this.#gauge('connections', 'Open client connections.'),
    receiveQueueBytes: this.#gauge(
      'socket_receive_queue_bytes',
      "The kernel's Recv-Q, over all client connections.",
    ),
    sendQueueBytes: this.#gauge(
      'socket_send_queue_bytes',
      "The kernel's Send-Q, over all client connections.",
    ),
    unsentBytes: this.#gauge('unsent_bytes', 'Responses that the kernel has had no room for.'),
  };

  addThreadSample({ stages, store, timerLateness, slowCalls, traffic }: ThreadSample): void {
    for (const [stage, totals] of this.#stages) totals.add(stages[stage]);
    this.#store.add(store);
    this.#timerLateness.add(timerLateness);
    this.#slowCalls.inc(slowCalls.count);
    this.#wakeUps.inc(traffic.wakeUps);
    this.#ioEvents.inc(traffic.events);
  }

  addWindow({ load, heldBytes, workers, broker }: PodWindow): void {
    if (broker) (this.#broker ??= new BrokerMetrics(this.#registry)).set(broker);
    for (const event of WORKER_EVENTS)
      this.#workerEvents.inc({ event }, workers.events.filter((it) => it === event).length);
    for (const reason of REPLACEMENT_REASONS)
      this.#replacements.inc({ reason }, workers.replacedFor.filter((it) => it === reason).length);
    for (const gauge of [this.#utilization, this.#lag, ...Object.values(this.#byExecutor)]) gauge.reset();
    for (const executor of load.executors) this.#addExecutor(executor);
    for (const method of load.methods) this.#addMethod(method);
    for (const sample of workers.responses) this.#addResponses(sample);
    this.#setStates(load.states);
    for (const replica of load.replicas) this.#addReplica(replica);
    for (const [pool, shares] of Object.entries({ io: load.ioThreads, worker: load.workers })) {
      this.#threads.set({ pool }, shares.length);
      shares.forEach((share, thread) => this.#utilization.set({ pool, thread }, share));
    }
    this.#heldBytes.set(heldBytes);
    setEach(this.#ofPod, load);
    setEach(this.#ofNetwork, load.network);
  }

  /**
   * The gauge has a label so that it stays out of the output until the operator has sent a count. An autoscaler would
   * act on a 0.
   */
  setReplicasNeeded(count: number | undefined): void {
    if (count !== undefined) this.#replicasNeeded.set({ scope: 'cluster' }, count);
  }

  snapshot(): Registry {
    const stages = [...this.#stages].flatMap(([stage, totals]) => totals.series(STAGE_METRIC, { stage }));
    const histograms = [
      { name: STAGE_METRIC, help: 'Time that calls spent in each stage.', values: stages },
      {
        name: STORE_METRIC,
        help: "Time from a send's append to its acknowledgement.",
        values: this.#store.series(STORE_METRIC),
      },
    ];
    if (this.#durations.size > 0)
      histograms.push({
        name: METHOD_METRIC,
        help: "Time from a call's arrival to its answer, or to the start of a streamed HTTP response.",
        values: [...this.#durations].flatMap(([method, totals]) => totals.series(METHOD_METRIC, { method })),
      });
    if (this.#broker)
      histograms.push({
        name: TIMER_METRIC,
        help: 'How late delayed messages and retries were delivered.',
        values: this.#timerLateness.series(TIMER_METRIC),
      });
    return Registry.merge([
      Registry.aggregate([histograms.map((it) => ({ ...it, type: 'histogram' }))]),
      this.#registry,
    ]);
  }

  #addExecutor(load: ExecutorLoad): void {
    const executor = load.name;
    for (const outcome of ['completed', 'refused', 'expired'] as const)
      this.#calls.inc({ executor, outcome }, load[outcome]);
    for (const [state, ms] of Object.entries({
      running: load.busyMs,
      waiting: load.waitMs,
      gated: load.gatedMs,
    }))
      this.#executorTime.inc({ executor, state }, ms / 1000);
    setEach(this.#byExecutor, load, { executor });
  }

  #labelOf(method: string): string {
    if (this.#methodLabels.size < MAX_METHOD_LABELS) this.#methodLabels.add(method);
    return this.#methodLabels.has(method) ? method : OTHER;
  }

  #setStates(all: readonly MethodState[]): void {
    for (const gauge of Object.values(this.#byMethod)) gauge.reset();
    for (const [method, states] of Map.groupBy(all, ({ name }) => this.#labelOf(name))) {
      const total = (field: 'running' | 'hung'): number => states.reduce((sum, it) => sum + it[field], 0);
      const oldestSeconds = Math.max(...states.map(({ oldestMs }) => oldestMs)) / 1000;
      setEach(this.#byMethod, { running: total('running'), hung: total('hung'), oldestSeconds }, { method });
    }
  }

  #addMethod(load: MethodLoad): void {
    const { completed, cancelled, late, failed, unserved, waitMs, runMs, threadMs } = load;
    const method = this.#labelOf(load.name);
    for (const [outcome, calls] of Object.entries({
      timely: completed - cancelled - late - failed,
      cancelled,
      late,
      failed,
      unserved,
    }))
      this.#methodCalls.inc({ method, outcome }, calls);
    for (const [state, ms] of Object.entries({ waiting: waitMs, running: runMs, thread: threadMs }))
      this.#methodTime.inc({ method, state }, ms / 1000);
  }

  #addResponses({ method: name, durations, statuses }: ResponseSample): void {
    const method = this.#labelOf(name);
    getOrInsert(this.#durations, method, () => new HistogramTotals(RESPONSE_BOUNDS_MS)).add(durations);
    for (const [status, calls] of statuses) this.#responses.inc({ method, status }, calls);
  }

  #addReplica({ name: replica, acks, ackMs, lagBytes }: ReplicaLoad): void {
    this.#acks.inc({ replica }, acks);
    this.#ackTime.inc({ replica }, ackMs / 1000);
    this.#lag.set({ replica }, lagBytes);
  }

  #counter(name: string, help: string, labelNames: string[] = []): Counter<string> {
    return new Counter({ name: `sluice_${name}_total`, help, labelNames, registers: [this.#registry] });
  }

  #gauge(name: string, help: string, labelNames: string[] = []): Gauge<string> {
    return new Gauge({ name: `sluice_${name}`, help, labelNames, registers: [this.#registry] });
  }
}

function setEach<Field extends string>(
  gauges: Record<Field, Gauge<string>>,
  values: Record<NoInfer<Field>, number>,
  labels = {},
): void {
  for (const field of Object.keys(gauges) as Field[]) gauges[field].set(labels, values[field]);
}
