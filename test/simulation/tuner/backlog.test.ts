// The operator's tuning loop on simulated subscribers, under an autoscaler that follows `replicasNeeded` at once.
import { expect, test } from 'vitest';
import { TuningLoop } from '../../../operator/control/tuning-loop.ts';
import { SimulatedPod, type Workload } from './queueing.ts';
import { clusterWith } from './tuned-cluster.ts';

const SUBSCRIPTION = { method: 'work', group: 'g', topic: 't', clientId: 'c' };
/** One pod's only worker gets through about 100 of these messages a second. */
const CPU_BOUND = { workerMs: 10, cores: 1 };
const POD_RATE = 100;

class Service {
  lag = 0;
  isLagKnown = true;
  pods = [new SimulatedPod(1)];
  #arrived = 0;
  #nowMs = 0;
  readonly loop = new TuningLoop(
    clusterWith({ workers: { max: 1 } }),
    undefined,
    () => undefined,
    () => this.#nowMs,
  );

  send(messages: number) {
    this.lag += messages;
    this.#arrived += messages;
  }

  /** Returns the number of pods in each second. */
  run(
    seconds: number,
    arrivalRate: number,
    work: Omit<Workload, 'perSecond'> = CPU_BOUND,
    isFailing = false,
  ) {
    return Array.from({ length: seconds }, () => {
      this.send(arrivalRate);
      const perSecond = Math.min(POD_RATE, this.lag / this.pods.length);
      const { sizes } = this.loop;
      const reports = this.pods.map((pod) => pod.run(sizes, { ...work, perSecond }, 1000, this.#nowMs));
      this.#nowMs += 1000;
      for (const [at, report] of reports.entries()) {
        const { completed } = report.load.executors[0]!;
        const [handled, failed] = isFailing ? [0, completed] : [completed, 0];
        const subscriptions = [
          { ...SUBSCRIPTION, handled, failed, fedMs: perSecond === POD_RATE ? 1000 : 0 },
        ];
        this.lag = Math.max(0, this.lag - handled);
        this.loop.observe(`a-${at}`, { ...report, load: { ...report.load, subscriptions } });
      }
      const lag = { arrived: this.#arrived, unconsumed: this.lag, waiting: this.lag, maxAtOnce: Infinity };
      if (this.isLagKnown) this.loop.observeLags(new Map([['g t', { ...lag, shards: 'a' }]]));
      this.#scale(this.loop.status.replicasNeeded ?? 1);
      return this.pods.length;
    });
  }

  #scale(count: number) {
    for (let at = count; at < this.pods.length; at++) this.loop.forget(`a-${at}`);
    this.pods = Array.from({ length: count }, (_, at) => this.pods[at] ?? new SimulatedPod(at + 1));
  }
}

test('a backlog gets the pods that clear it in about a minute, and they go again', () => {
  const service = new Service();
  service.run(20, 10);
  service.send(50_000);

  const pods = service.run(400, 10);

  expect(Math.max(...pods)).toBeOneOf([7, 8, 9]);
  expect([pods.at(-1), service.loop.status.backlog]).toEqual([1, undefined]);
  expect(service.lag).toBeLessThan(100);
});

test('a steady stream settles on the pods that it keeps 70% busy', () => {
  const service = new Service();
  service.run(400, 290);

  // The number falls only to the highest estimate of a minute, so random peaks may keep one more pod.
  expect([...new Set(service.run(300, 290))]).toBeOneOf([[5], [6]]);
  expect(service.lag).toBeLessThan(500);
});

test('a method that fills its pod and fails gets no other', () => {
  const service = new Service();
  service.send(50_000);

  expect(Math.max(...service.run(120, 10, CPU_BOUND, true))).toBe(1);
});

test('a backlog that the broker no longer tells of is not stated', () => {
  const service = new Service();
  service.send(500_000);
  service.run(12, 0);
  expect(service.loop.status.backlog).toContain('messages behind');

  service.isLagKnown = false;
  service.run(40, 0);

  expect(service.loop.status.backlog).toBeUndefined();
});
