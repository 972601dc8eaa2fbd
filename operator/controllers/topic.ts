import type { Topic } from '../api/topic.ts';
import type { LiveCluster } from '../control/live-cluster.ts';
import type { ResourceKey } from '../platform/platform.ts';
import type { Context, Outcome } from './context.ts';
import { ready, reconciling, type Verdict } from './verdict.ts';

export function clusterKeyOf({ metadata, spec }: Topic): ResourceKey {
  return { kind: 'BrokerCluster', namespace: metadata.namespace, name: spec.clusterRef.name };
}

/** Only reports: the cluster's controller puts declared topics in its members' settings. */
export function reconcileTopic(context: Context, topic: Topic): Outcome {
  const key = clusterKeyOf(topic);
  // Not Stalled: a Topic is often applied a moment before its cluster.
  const verdict = context.platform.resource(key)
    ? judgeTopic(topic, context.findLive(key))
    : reconciling(
        'ClusterNotFound',
        `spec.clusterRef: there is no BrokerCluster "${key.name}" in namespace ${key.namespace}`,
      );
  return { verdict };
}

function judgeTopic({ metadata, spec }: Topic, live: LiveCluster | undefined): Verdict {
  const members = live?.members() ?? [];
  const queuesByShard = [...new Set(members.map(({ group }) => group))].map((shard) => {
    const master = members.find(({ name }) => name === live?.shard(shard).record?.master?.name);
    return master?.report?.broker?.topics.find(({ name }) => name === metadata.name)?.queues ?? 0;
  });
  if (queuesByShard.length === 0 || queuesByShard.some((queues) => queues < spec.queues)) {
    return reconciling(
      'WaitingForMaster',
      `waiting for the master of ${spec.clusterRef.name} to list the topic`,
    );
  }
  return ready('Created', `${spec.clusterRef.name} has the topic, with ${Math.min(...queuesByShard)} queues`);
}
