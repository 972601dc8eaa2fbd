import type { Inspection, SlowCall } from '../control/messages.ts';
import type { MethodState } from '../control/method-state.ts';
import {
  type Load,
  MAX_REPORTED_METHODS,
  type MethodLoad,
  type NetworkLoad,
  type Report,
  STAGES,
} from '../control/report.ts';
import type { CoreSample } from '../io-thread/messages.ts';
import type { ThreadSample } from '../metrics/samples.ts';
import { CpuCgroup, readLimits } from '../metrics/cgroup.ts';
import { PodMetrics } from '../metrics/pod-metrics.ts';
import { SocketQueues } from '../metrics/socket-queues.ts';
import { CpuMeter } from './cpu-meter.ts';
import type { IoPool } from './io-pool.ts';

const KEPT_REPORTS = 8;
const KEPT_SLOW_CALLS = 64;

function noStages(): Load['stages'] {
  return Object.fromEntries(STAGES.map((stage) => [stage, { calls: 0, ms: 0 }])) as Load['stages'];
}

/** Joins the threads' samples and the kernel's counters into reports and metrics, and keeps the latest. */
export class Observer {
  readonly metrics = new PodMetrics();
  readonly cgroup = new CpuCgroup();
  readonly #cpu = new CpuMeter();
  readonly #socketQueues = new SocketQueues();
  #stages = noStages();
  #loops = { wakeUps: 0, events: 0 };
  #reports: Report[] = [];
  #reportedAt = performance.now();
  #slowCalls: SlowCall[] = [];

  get inspection(): Inspection {
    return {
      reports: this.#reports,
      slowCalls: this.#slowCalls,
      silentMs: performance.now() - this.#reportedAt,
    };
  }

  addThreadSample(sample: ThreadSample): void {
    this.metrics.addThreadSample(sample);
    for (const stage of STAGES) {
      this.#stages[stage].calls += sample.stages[stage].counts.reduce((sum, count) => sum + count);
      this.#stages[stage].ms += sample.stages[stage].sumMs;
    }
    this.#loops.wakeUps += sample.traffic.wakeUps;
    this.#loops.events += sample.traffic.events;
    this.#slowCalls = [...this.#slowCalls, ...sample.slowCalls.slowest].slice(-KEPT_SLOW_CALLS);
  }

  report(sample: CoreSample, pool: IoPool, clientPorts: readonly number[]): Report {
    const { windowMs, sinceResizeMs, sizes, health, executors, replicas, workers, heldBytes } = sample;
    const { cpuCores, memoryBytes } = readLimits(this.cgroup);
    const load: Load = {
      executors,
      methods: withThreadTimes(sample),
      states: workers.states,
      replacements: workers.replacements,
      stages: this.#stages,
      ...(sample.sendTimes.some(Boolean) && { sendTimes: [...sample.sendTimes] }),
      workers: workers.utilization,
      ioThreads: pool.takeUtilization(),
      usedCores: this.#cpu.take(workers.processes),
      availableCores: cpuCores,
      workerCores: workers.cores,
      throttled: this.cgroup.takeThrottledShare(),
      residentBytes: workers.processes.reduce((sum, it) => sum + it.memoryBytes, process.memoryUsage.rss()),
      memoryLimitBytes: memoryBytes,
      network: this.#describeNetwork(pool),
      replicas,
      ...(workers.subscriptions?.length && { subscriptions: workers.subscriptions }),
    };
    this.#stages = noStages();
    this.#loops = { wakeUps: 0, events: 0 };
    if (load.network.connections > 0 || load.network.sendQueueBytes + load.network.receiveQueueBytes > 0)
      void this.#socketQueues.refresh(clientPorts);
    this.metrics.addWindow({ load, heldBytes, workers, broker: health.broker });

    this.#reportedAt = performance.now();
    const threads = 1 + pool.threads.length + workers.count;
    const report = {
      windowMs,
      sinceResizeMs,
      settledMs: sinceResizeMs,
      sizes,
      threads,
      load: { ...load, ...selectMethods(load) },
    };
    this.#reports = [...this.#reports, { ...report, ready: health.ready }].slice(-KEPT_REPORTS);
    return { ...health, ...report };
  }

  #describeNetwork(pool: IoPool): NetworkLoad {
    const samples = pool.threads.flatMap(({ traffic }) => traffic ?? []);
    const readers = samples.flatMap(({ stalledReader }) => stalledReader ?? []);
    return {
      ...this.#loops,
      ...this.#socketQueues.latest,
      connections: samples.reduce((sum, it) => sum + it.connections, 0),
      busyConnections: samples.reduce((sum, it) => sum + (it.busyConnections ?? 0), 0),
      unsentBytes: samples.reduce((sum, it) => sum + it.unsentBytes, 0),
      stalledReader: readers.sort((a, b) => b.forMs - a.forMs)[0],
    };
  }
}

function withThreadTimes({ methods, workers, windowMs }: CoreSample): MethodLoad[] {
  const shares = Map.groupBy(workers.byMethod, ([method]) => method);
  return methods.map((method) => ({
    ...method,
    threadMs: (shares.get(method.name) ?? []).reduce((sum, [, share]) => sum + share * windowMs, 0),
  }));
}

/** Selects the methods in trouble and then the busiest, as many as a report can list. */
function selectMethods({ methods, states }: Load): Pick<Load, 'methods' | 'states'> {
  const stateOf = new Map(states.map((state) => [state.name, state]));
  const ranked = methods.map((method) => {
    const state = stateOf.get(method.name);
    const { waitMs, runMs, threadMs, arrived } = method;
    const weight = waitMs + runMs + threadMs + arrived + (state?.running ?? 0);
    return { method, state, weight, trouble: troubleOf(method, state) };
  });
  const kept = ranked
    .filter(({ weight, trouble }) => weight + trouble > 0)
    .sort((a, b) => b.trouble - a.trouble || b.weight - a.weight)
    .slice(0, MAX_REPORTED_METHODS);
  return { methods: kept.map(({ method }) => method), states: kept.flatMap(({ state }) => state ?? []) };
}

function troubleOf({ late, failed }: MethodLoad, state: MethodState | undefined): number {
  return late + failed + (state?.overdue ?? 0) + (state?.streak ? 1 : 0);
}
