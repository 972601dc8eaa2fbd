// A simulated pod: calls as a fluid, in steps of 2 ms, with random arrivals and service. It makes real reports.
import type { MethodState } from '../../../runtime/control/method-state.ts';
import { type MethodLoad, type Report, STAGES } from '../../../runtime/control/report.ts';
import type { Sizes } from '../../../runtime/control/settings.ts';
import { coreTakesClients } from '../../../runtime/supervisor/rotation.ts';

const STEP_MS = 2;
export const QUEUED_FOR_EACH_HANDLER = 10;
/** What a worker is handed at once, when its calls keep the thread from their start. */
const WORKER_BACKLOG_MS = 4;

const NO_CALLS = { arrived: 0, refused: 0, refusedForBytes: 0, expired: 0, completed: 0, late: 0, failed: 0 };
const unusedExecutor = ({ executors }: Sizes) => ({
  handlers: executors?.metaTransition ?? 1,
  name: 'metaTransition',
  isFixed: false,
  running: 0,
  queued: 0,
  peak: 0,
  busyMs: 0,
  waitMs: 0,
  gatedMs: 0,
  ...NO_CALLS,
});

export interface Workload {
  readonly method?: string;
  readonly perSecond: number;
  /** How long a call waits for its dependency, given how many run at once. */
  readonly waitMs?: (running: number) => number;
  /** What each call takes of a worker and of an IO thread. */
  readonly workerMs?: number;
  readonly ioMs?: number;
  /** What each call to a broker also takes of IO thread 0, whichever thread has its connection. */
  readonly brokerCoreMs?: number;
  readonly deadlineMs?: number;
  /** The dependency finishes nothing. Calls stay in it for ever, or leave it at their deadline. */
  readonly lock?: 'Holds' | 'TimesOut';
  /** What the pod may use, and what its node really has free. */
  readonly cores?: number;
  readonly freeCores?: number;
  readonly residentBytes?: number;
  readonly memoryLimitBytes?: number;
}

/** Gunther's law: throughput peaks with `knee` calls at once, and falls beyond it. */
export function contended(baseMs: number, knee: number, sharing = 0.02) {
  return (running: number) => baseMs * (1 + sharing * running + (running / knee) ** 2);
}

/** So many servers, and a queue for them. */
export function pooled(baseMs: number, servers: number) {
  return (running: number) => baseMs * Math.max(1, running / servers);
}

function waitOf({ lock, waitMs }: Workload, running: number, deadlineMs: number) {
  if (lock) return lock === 'Holds' ? 1e12 : deadlineMs;
  return waitMs?.(running) ?? 0;
}

/** What a call takes of each IO thread on average, with connections dealt out evenly. */
function ioCostsMs({ ioMs = 0.005, brokerCoreMs }: Workload, threads: number) {
  const isCoreDealt = coreTakesClients(brokerCoreMs ? 'BrokerCluster' : 'RpcCluster', threads - 1);
  const shareMs = ioMs / (isCoreDealt ? threads : threads - 1);
  return [(brokerCoreMs ?? 0) + (isCoreDealt ? shareMs : 0), ...Array<number>(threads - 1).fill(shareMs)];
}

export class SimulatedPod {
  running = 0;
  queued = 0;
  #seed: number;
  #quietMs = 0;
  #usualMs: number | undefined;

  constructor(seed = 1) {
    this.#seed = seed * 7919;
  }

  run(sizes: Sizes, load: Workload, windowMs: number, sinceResizeMs: number): Report {
    const { method: name = 'work', workerMs = 0.01, cores = 8, deadlineMs = 1000 } = load;
    const costsMs = ioCostsMs(load, sizes.ioThreads);
    const ioMs = costsMs.reduce((sum, ms) => sum + ms);
    const read = Math.min(load.perSecond / 1000, 1 / Math.max(...costsMs), cores / ioMs);
    const { handlers } = sizes;
    const sums = { arrived: 0, refused: 0, completed: 0, late: 0, busyMs: 0, waitMs: 0, gatedMs: 0, peak: 0 };
    const byCpu = Math.min(cores, load.freeCores ?? cores) / (workerMs + ioMs);
    const most = Math.min(byCpu, sizes.workers / workerMs);
    // The machine itself is a few percent faster or slower from one second to the next.
    const speed = 1 + 0.02 * this.#normal();
    for (let time = 0; time < windowMs; time += STEP_MS) {
      const arrived = this.#around(read * STEP_MS);
      const serviceMs = workerMs + waitOf(load, this.running, deadlineMs);
      const places = Math.min(handlers, most * (serviceMs + WORKER_BACKLOG_MS));
      const present = this.running + this.queued + arrived;
      const rate = speed * Math.min(most, Math.max(this.running, Math.min(places, present)) / serviceMs);
      const completed = Math.min(present, this.#around(rate * STEP_MS));
      this.running = Math.max(this.running - completed, Math.min(places, present - completed));
      const room = Math.min(
        QUEUED_FOR_EACH_HANDLER * handlers,
        load.lock ? (load.perSecond * deadlineMs) / 1000 : rate * Math.max(serviceMs, deadlineMs - serviceMs),
      );
      this.queued = Math.max(0, Math.min(room, present - completed - this.running));
      sums.arrived += arrived;
      sums.completed += completed;
      sums.refused += Math.max(0, present - completed - this.running - room);
      sums.late += completed * Math.min(1, Math.max(0, 2 * (serviceMs / deadlineMs) - 1));
      sums.busyMs += Math.max(this.running * STEP_MS, Math.min(completed * serviceMs, handlers * STEP_MS));
      sums[places < handlers ? 'gatedMs' : 'waitMs'] += this.queued * STEP_MS;
      sums.peak = Math.max(sums.peak, this.running + this.queued);
    }
    const { arrived, refused, completed, late, busyMs, waitMs, gatedMs } = sums;
    const [workerCores, ioCores] = [(completed * workerMs) / windowMs, (arrived * ioMs) / windowMs];
    const spread = (used: number, threads: number) =>
      Array<number>(threads).fill(Math.min(1, used / threads));
    const state = { name: 'default', handlers, isFixed: false, running: this.running, queued: this.queued };
    const times = { waitMs: waitMs + gatedMs, runMs: busyMs, threadMs: completed * workerMs };
    const network = {
      connections: 1,
      receiveQueueBytes: 0,
      sendQueueBytes: 0,
      unsentBytes: 0,
      wakeUps: 0,
      events: 0,
    };
    const method = {
      name,
      access: 'Read',
      executor: 'default',
      arrived,
      unserved: refused,
      completed,
      cancelled: 0,
      late,
      lateOnThread: 0,
      lateHeldUp: 0,
      failed: 0,
      ...times,
    } as const;
    return {
      windowMs,
      sinceResizeMs,
      ready: true,
      sizes,
      threads: 1 + sizes.workers + sizes.ioThreads,
      load: {
        executors: [{ ...state, ...sums, expired: 0, failed: 0, refusedForBytes: 0 }, unusedExecutor(sizes)],
        methods: arrived > 0 ? [method] : [],
        states: arrived > 0 ? [this.#describe(method, windowMs)] : [],
        replacements: [],
        stages: Object.fromEntries(
          STAGES.map((stage) => [stage, { calls: 0, ms: 0 }]),
        ) as Report['load']['stages'],
        ioThreads: costsMs.map((ms) => Math.min(1, (arrived * ms) / windowMs)),
        // A thread that waits for a core is as busy as one that has it.
        workers: spread(gatedMs > windowMs ? sizes.workers : workerCores, sizes.workers),
        usedCores: workerCores + ioCores,
        availableCores: cores,
        workerCores,
        throttled: 0,
        residentBytes: load.residentBytes ?? 0,
        memoryLimitBytes: load.memoryLimitBytes,
        network,
        replicas: [],
      },
    };
  }

  #describe({ name, completed, late, runMs }: MethodLoad, windowMs: number): MethodState {
    const hasSucceeded = completed > late;
    if (hasSucceeded) this.#usualMs = runMs / completed;
    this.#quietMs = hasSucceeded ? 0 : this.#quietMs + windowMs;
    const running = Math.round(this.running);
    const oldestMs = completed > 0 ? runMs / completed : this.#quietMs;
    const hung = completed === 0 && oldestMs > 3000 ? running : 0;
    const stalled = this.#quietMs > (this.#usualMs ?? 0) ? running : 0;
    const times = { oldestMs, quietMs: this.#quietMs, spinningMs: 0, blockedMs: 0, usualMs: this.#usualMs };
    return { name, running, overdue: hung, hung, stalled, silent: 0, isExclusive: false, ...times };
  }

  /** A count with this mean, spread as a Poisson count is. */
  #around(mean: number): number {
    if (mean > 20) return Math.max(0, mean + Math.sqrt(mean) * this.#normal());
    let count = 0;
    for (let product = this.#random(); product > Math.exp(-mean); product *= this.#random()) count++;
    return count;
  }

  #normal(): number {
    return Math.sqrt(-2 * Math.log(this.#random())) * Math.cos(2 * Math.PI * this.#random());
  }

  #random(): number {
    this.#seed = (this.#seed * 48_271) % 2_147_483_647;
    return this.#seed / 2_147_483_647;
  }
}
