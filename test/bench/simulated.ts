import { describeSizes } from '../../operator/cli/status.ts';
import { BROKER_COSTS_US, brokerLoad } from '../simulation/tuner/broker-costs.ts';
import { contended, type Workload } from '../simulation/tuner/queueing.ts';
import { sweep, TunedCluster } from '../simulation/tuner/tuned-cluster.ts';
import type { Verdict } from './schedule.ts';
import { threeDigits } from './speed/figures.ts';

export const title = 'SIMULATED: the real tuner on a queueing model of a pod with 16 or 64 cores';

const workloadsFor = (cores: number): Record<string, Workload> => ({
  waiting: { perSecond: 1000 * cores, waitMs: () => 50 },
  cpu: { perSecond: 700 * cores, workerMs: 2 },
  io: { perSecond: 700 * cores, ioMs: 1 },
  mixed: { perSecond: 700 * cores, ioMs: 0.2, workerMs: 0.8, waitMs: () => 40 },
  contended: { perSecond: 1000 * cores, workerMs: 0.2, waitMs: contended(20, 8 * cores, 0) },
  ...Object.fromEntries(
    Object.entries(BROKER_COSTS_US).map(([name, costs]) => [`a broker's ${name}`, brokerLoad(costs, cores)]),
  ),
});

export function run(): Promise<Verdict> {
  const results = [16, 64].flatMap((cores) =>
    Object.entries(workloadsFor(cores)).map(([name, given]) => {
      const workload = { ...given, cores };
      const { best, stock } = sweep(workload);
      const cluster = new TunedCluster();
      cluster.run(10, workload);
      const early = cluster.changes.length;
      const rate = cluster.run(10, workload);
      cluster.run(290, workload);
      const later = cluster.changes.length - early;
      const met = rate >= 0.95 * best && later <= 2;
      const figures = `${threeDigits(rate)} a second, ${Math.floor((100 * rate) / best)}% of the best, ${(rate / stock).toFixed(1)}x HBase's defaults, ${later} later changes`;
      return {
        met,
        line: `${cores} cores, ${name}: ${figures}; ${describeSizes(cluster.loop.status)}: ${met ? 'met' : 'MISSED'}`,
      };
    }),
  );
  return Promise.resolve({ lines: results.map(({ line }) => line), met: results.every(({ met }) => met) });
}
