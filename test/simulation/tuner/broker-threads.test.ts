import { expect, test } from 'vitest';
import { brokerLoad } from './broker-costs.ts';
import { TunedCluster } from './tuned-cluster.ts';

test.each([
  { thread0: 4, thread1: 8, cores: 16 },
  { thread0: 2, thread1: 12, cores: 16 },
  { thread0: 0.1, thread1: 1.2, cores: 64 },
])('a broker gets IO threads until thread 0 does only its own work: %o', ({ cores, ...costsUs }) => {
  const load = brokerLoad(costsUs, cores);
  const cluster = new TunedCluster();
  cluster.run(10, load);
  const { length } = cluster.changes;

  expect(cluster.run(200, load)).toBeGreaterThan((0.95 * 1e6) / costsUs.thread0);
  expect(cluster.changes.length - length).toBeLessThanOrEqual(2);
});
