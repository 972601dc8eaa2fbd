import { expect, test } from 'vitest';
import { SimulatedPod } from '../../test/simulation/tuner/queueing.ts';
import { resolveBounds, startingSizes } from './bounds.ts';
import { sizeThreads } from './threads.ts';

test.each([
  { kind: 'BrokerCluster', busyConnections: 1.2, ioThreads: 1 },
  { kind: 'BrokerCluster', busyConnections: 2, ioThreads: 3 },
  { kind: 'BrokerCluster', busyConnections: 50, ioThreads: 6 },
  { kind: 'BrokerCluster', busyConnections: undefined, ioThreads: 6 },
  { kind: 'RpcCluster', busyConnections: 1, ioThreads: 2 },
] as const)(
  'a saturated IO thread of a $kind with $busyConnections busy connections becomes $ioThreads',
  ({ kind, busyConnections, ioThreads }) => {
    const bounds = resolveBounds(kind, {}, { cpuCores: 16 });
    const sizes = startingSizes(bounds);
    const report = new SimulatedPod().run(sizes, { perSecond: 5000, ioMs: 1, cores: 16 }, 1000, 0);
    Object.assign(report.load.network, { busyConnections });
    const members = [{ name: 'pod-0', reports: [report, report] }];

    const { change } = sizeThreads({ members, bounds, maxWorkers: bounds.workers.max, sizes, now: 0 }, {});

    expect((change?.sizes ?? sizes).ioThreads).toBe(ioThreads);
  },
);
