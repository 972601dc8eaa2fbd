// Simulated pods under the operator's own tuning loop, on a simulated clock.
import { isDeepStrictEqual } from 'node:util';
import { RpcCluster } from '../../../operator/api/rpc-cluster.ts';
import type { TuningStatus } from '../../../operator/api/status.ts';
import { TuningLoop } from '../../../operator/control/tuning-loop.ts';
import type { Report } from '../../../runtime/control/report.ts';
import type { Sizes } from '../../../runtime/control/settings.ts';
import { rpcCluster } from '../../support/resources.ts';
import { SimulatedPod, type Workload } from './queueing.ts';

const TRANSITION_WINDOW_MS = 250;

type Pod = Pick<SimulatedPod, 'run'>;

const goodputOf = ({ load: { executors }, windowMs }: Report) =>
  ((executors[0]!.completed - executors[0]!.late) * 1000) / windowMs;

export const clusterWith = (spec: object = {}) =>
  RpcCluster.parse(rpcCluster('a', { module: { path: 'a' }, ...spec }));

export class TunedCluster {
  readonly loop: TuningLoop;
  readonly changes: string[] = [];
  /** Each would be a write to the API server. */
  statusWrites = 0;
  nowMs = 0;
  readonly #pods: Pod[];
  #sizes: Sizes;
  #resizedAtMs = 0;

  constructor(
    spec: object = {},
    {
      seed = 1,
      pods = 1,
      resumeFrom = undefined as TuningStatus | undefined,
      startPod = (podSeed: number): Pod => new SimulatedPod(podSeed),
    } = {},
  ) {
    const changed = (event?: { message: string }) => {
      this.statusWrites++;
      if (event) this.changes.push(event.message);
    };
    this.loop = new TuningLoop(clusterWith(spec), resumeFrom, changed, () => this.nowMs);
    this.#pods = Array.from({ length: pods }, (_, at) => startPod(seed + 1000 * at));
    this.#sizes = this.loop.sizes;
  }

  /** Returns the goodput over that time. A list has a load for each pod; one left out is silent. */
  run(seconds: number, load: Workload | Workload[]): number {
    let good = 0;
    for (let second = 0; second < seconds; second++) {
      const { sizes } = this.loop;
      const isResized = !isDeepStrictEqual(sizes, this.#sizes);
      if (isResized) [this.#sizes, this.#resizedAtMs] = [sizes, this.nowMs];
      for (const windowMs of isResized ? [TRANSITION_WINDOW_MS, 1000 - TRANSITION_WINDOW_MS] : [1000]) {
        const sinceResizeMs = this.nowMs - this.#resizedAtMs;
        const loads = Array.isArray(load) ? load : this.#pods.map(() => load);
        const reports = loads.map((it, at) => this.#pods[at]!.run(sizes, it, windowMs, sinceResizeMs));
        this.nowMs += windowMs;
        reports.forEach((report, at) => {
          good += (goodputOf(report) * windowMs) / 1000;
          this.loop.observe(`a-${at}`, report);
        });
      }
    }
    return good / seconds;
  }
}

/** The best goodput of a sweep over fixed sizes, and that of HBase's 30 handlers with the starting threads. */
export function sweep(load: Workload) {
  const measure = (sizes: Sizes, ms: number) => {
    const pod = new SimulatedPod();
    pod.run(sizes, load, 3000, 0);
    return goodputOf(pod.run(sizes, load, ms, 0));
  };
  const cores = Math.ceil(load.cores ?? 8);
  const counts = Array.from({ length: 25 }, (_, step) => Math.round(2 * 2 ** (step / 2)));
  const best = counts
    .map((handlers) => ({ handlers, ioThreads: cores, workers: cores }))
    .map((sizes) => ({ sizes, goodput: measure(sizes, 10_000) }))
    .reduce((most, it) => (it.goodput > most.goodput ? it : most));
  return {
    best: measure(best.sizes, 60_000),
    bestSizes: best.sizes,
    stock: measure({ handlers: 30, ioThreads: 1, workers: 1 }, 10_000),
  };
}
