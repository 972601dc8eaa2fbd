import { maySplit } from '../../runtime/control/executors.ts';
import type { Cluster } from '../api/kinds.ts';
import { parseBytes, parseQuantity } from '../api/units.ts';
import { type Bounds, resolveBounds } from '../tuning/bounds.ts';

/** Returns the ranges within which the tuner may size a cluster's pods. */
export function boundsOf(cluster: Cluster): Bounds {
  const { scheduler, ioThreads, resources } = cluster.spec;
  const { cpu = 0, memory = 0 } = resources?.limits ?? {};
  const workers = cluster.kind === 'RpcCluster' ? cluster.spec.workers : undefined;
  // To Kubernetes, a limit of 0 is no limit.
  const limits = { cpuCores: parseQuantity(cpu) || undefined, memoryBytes: parseBytes(memory) || undefined };
  const bounds = resolveBounds(cluster.kind, { handlers: scheduler.handlers, ioThreads, workers }, limits);
  return { ...bounds, maySplit: maySplit(scheduler) };
}
