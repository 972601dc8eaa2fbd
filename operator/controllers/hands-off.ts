import { minInSyncOf } from '../api/broker-cluster.ts';
import type { Cluster } from '../api/kinds.ts';
import type { BrokerClusterStatus, RpcClusterStatus } from '../api/status.ts';
import { operatorIdentity } from '../control/identity.ts';
import type { LiveCluster } from '../control/live-cluster.ts';
import { keyOf } from '../platform/identity.ts';
import { planFailover } from './broker-cluster.ts';
import { readUsers } from './broker-users.ts';
import { refreshServers } from './cluster-steps.ts';
import { baseName, type Context, internalTlsName, type Outcome } from './context.ts';
import { judgeHibernation, judgeServers, judgeShard, worstOf } from './health.ts';
import { noticeColocation, noticeExposure, noticeIsolation } from './notices.ts';
import { countProtected, refreshShards } from './shard-status.ts';
import { ready } from './verdict.ts';

/**
 * Links to a running cluster for failover only. A standby does this too, because failover is safe without the Lease.
 */
export async function watchForFailover(
  context: Context,
  cluster: Cluster,
  isStandby: boolean,
): Promise<LiveCluster | undefined> {
  const { platform } = context;
  const location = internalTlsName(cluster);
  const data = await platform.readSecret(cluster, location);
  if (!data) return undefined;
  const running = platform.groups(cluster);
  const status = platform.resource(keyOf(cluster))?.status as BrokerClusterStatus | undefined;
  const groups =
    cluster.kind === 'BrokerCluster'
      ? planFailover(
          running.filter(({ replicas }) => replicas > 0),
          status?.minInSync ?? minInSyncOf(cluster),
        )
      : new Map();
  return context.goLive({ cluster, identity: operatorIdentity({ data, location }), groups, isStandby });
}

/** Reports the health of what runs in a paused cluster, whatever its spec asks for by now. */
export async function reportPaused(context: Context, cluster: Cluster): Promise<Outcome> {
  const { platform } = context;
  const live = await watchForFailover(context, cluster, false);
  const running = platform.groups(cluster);
  // The deletion policy must follow the spec even while the cluster is paused.
  if (live && cluster.kind === 'BrokerCluster')
    await Promise.all([platform.retain(cluster), readUsers(platform, cluster)]);
  if (!live || running.length === 0)
    return { verdict: ready('Paused', 'spec.paused is set, and nothing runs') };
  // A pause must not keep a port open that the namespace's policies have closed since.
  const isolation = noticeIsolation(cluster, await platform.applyNetworkPolicy(cluster, baseName(cluster)));
  const verdict = worstOf(
    running.map(({ name, replicas, ...state }) => {
      const group = { name, replicas, state, members: live.members().filter((it) => it.group === name) };
      if (cluster.kind === 'RpcCluster') return judgeServers(group);
      return replicas === 0 ? judgeHibernation(group) : judgeShard(group, live.shard(name));
    }),
  );
  const previous = platform.resource(keyOf(cluster))?.status as BrokerClusterStatus;
  if (cluster.kind === 'BrokerCluster') {
    for (const group of running.filter(({ replicas }) => replicas > 0))
      await platform.budget(
        cluster,
        group.name,
        countProtected(live, group, previous.minInSync ?? minInSyncOf(cluster)),
      );
  }
  return {
    verdict: {
      ...verdict,
      reason: verdict.phase === 'Ready' ? 'Paused' : verdict.reason,
      message: `spec.paused is set, so no change is applied; ${verdict.message}`,
    },
    notices:
      cluster.kind === 'BrokerCluster'
        ? [noticeColocation(live.members()), noticeExposure(cluster), isolation]
        : [isolation],
    details:
      cluster.kind === 'BrokerCluster'
        ? refreshShards(live, previous)
        : refreshServers(live, previous as RpcClusterStatus, running[0]!.replicas),
  };
}
