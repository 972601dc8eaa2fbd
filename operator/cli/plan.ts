import { type ExecutorPlan, executorsOfCaps, planExecutors } from '../../runtime/control/executors.ts';
import type { PoolSizes } from '../../runtime/control/settings.ts';
import { isDependent, type Resource } from '../api/kinds.ts';
import { boundsOf } from '../control/cluster-bounds.ts';
import { schedulerSettings } from '../controllers/settings.ts';
import { readManifests } from '../manifests/manifests.ts';
import { checkReferences } from '../manifests/references.ts';
import { UserError } from '../platform/errors.ts';
import { type Range, startingSizes } from '../tuning/bounds.ts';
import { type OutputOptions, show, table, warn } from './output.ts';

interface ResourcePlan {
  readonly kind: Resource['kind'];
  readonly name: string;
  readonly namespace: string;
  /** This list is empty for a Topic, a ConsumerGroup or a BrokerUser. */
  readonly executors: readonly ExecutorPlan[];
  readonly members?: number;
  readonly sizes?: Record<keyof PoolSizes, Range & { readonly start: number }>;
  readonly cluster?: string;
  readonly queues?: number;
}

export async function plan(files: readonly string[], options: OutputOptions): Promise<void> {
  const manifests = await readManifests(files);
  const { errors, warnings } = await checkReferences(manifests);
  for (const warning of warnings) warn(warning);
  if (errors.length > 0) throw new UserError(errors.join('\n'));
  const plans = manifests.resources.map(({ resource }) => planResource(resource));
  show(options, plans, () => plans.map(describe).join('\n\n'));
}

function planResource(resource: Resource): ResourcePlan {
  const { kind, metadata } = resource;
  const identity = { kind, name: metadata.name, namespace: metadata.namespace };
  if (isDependent(resource)) {
    const queues = resource.kind === 'Topic' ? resource.spec.queues : undefined;
    return { ...identity, executors: [], cluster: resource.spec.clusterRef.name, queues };
  }
  const bounds = boundsOf(resource);
  const start = startingSizes(bounds);
  const sizeOf = (pool: keyof PoolSizes): Range & { start: number } => ({
    start: start[pool],
    ...bounds[pool],
  });
  return {
    ...identity,
    members:
      resource.kind === 'RpcCluster'
        ? resource.spec.replicas
        : resource.spec.shards * resource.spec.replicasPerShard,
    sizes: { handlers: sizeOf('handlers'), ioThreads: sizeOf('ioThreads'), workers: sizeOf('workers') },
    executors: planExecutors(
      schedulerSettings(resource),
      start.handlers,
      executorsOfCaps((resource.kind === 'RpcCluster' && resource.spec.methods) || {}),
      start.executors,
    ).map(({ name, queues, handlers, maxQueueLength }) => ({ name, queues, handlers, maxQueueLength })),
  };
}

function describe({ kind, name, members, sizes, executors, cluster, queues }: ResourcePlan): string {
  if (!sizes) return `${kind}/${name}: ${queues ? `${queues} queues ` : ''}on ${cluster}`;
  const pools = Object.entries(sizes).filter(([, { max }]) => max > 0);
  return [
    `${kind}/${name}: ${members} ${members === 1 ? 'member, with' : 'members, each with'}`,
    table(
      [['POOL', 'START', 'MIN', 'MAX'], ...pools.map(([pool, it]) => [pool, it.start, it.min, it.max])],
      '  ',
    ),
    table(
      [
        ['EXECUTOR', 'QUEUES', 'HANDLERS', 'MAX QUEUE LENGTH'],
        ...executors.map((it) => [it.name, it.queues, it.handlers, it.maxQueueLength]),
      ],
      '  ',
    ),
  ].join('\n');
}
