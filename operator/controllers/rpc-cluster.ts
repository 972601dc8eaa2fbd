import type { RpcCluster } from '../api/rpc-cluster.ts';
import type { RpcClusterStatus } from '../api/status.ts';
import { hostAndPort, keyOf } from '../platform/identity.ts';
import { resolveBroker } from './broker-link.ts';
import { describeMembers, ensureCertificates, refreshServers } from './cluster-steps.ts';
import { baseName, type Context, type Outcome } from './context.ts';
import { fingerprintEnv, resolveEnv } from './environment.ts';
import { judgeHibernation, judgeServers } from './health.ts';
import { resolveModule } from './module-source.ts';
import { noticeIsolation } from './notices.ts';
import { listReplacements } from './replacements.ts';
import { checkSecrets } from './secrets.ts';
import { rpcSettings } from './settings.ts';

export async function reconcileRpcCluster(
  context: Context,
  cluster: RpcCluster,
): Promise<Outcome<RpcClusterStatus>> {
  const { platform } = context;
  const replicas = cluster.spec.hibernated ? 0 : cluster.spec.replicas;
  const name = baseName(cluster);
  // The NetworkPolicy comes first, since running pods must follow the namespace's policies even while the broker is
  // missing.
  const notices = [noticeIsolation(cluster, await platform.applyNetworkPolicy(cluster, name))];
  const previous = platform.resource(keyOf(cluster))?.status as RpcClusterStatus | undefined;
  const connection = await resolveBroker(platform, cluster);
  // While the broker has no address or the keys are missing, the running pods keep the settings that they have.
  if (connection && 'waiting' in connection) {
    const live = context.findLive(keyOf(cluster));
    return {
      notices,
      details: live && refreshServers(live, previous, replicas),
      verdict: connection.waiting,
    };
  }
  const settings = { ...rpcSettings(cluster), broker: connection?.link };
  const peers = platform
    .members(cluster)
    .flatMap(({ name: member, host, ports, ready, terminating }) =>
      ready && !terminating && host && ports.http ? [{ name: member, host, port: ports.http }] : [],
    )
    .toSorted((a, b) => a.name.localeCompare(b.name));

  const { identity, tls, caKey } = await ensureCertificates(platform, cluster);
  const live = context.goLive({
    cluster,
    identity,
    groups: new Map([[name, { settings: { ...settings, peers } }]]),
  });
  await checkSecrets(platform, cluster);
  const env = await resolveEnv(platform, cluster);
  const service = await platform.expose(cluster, { name, listeners: ['http', 'grpc'] });
  const state = await platform.run(cluster, {
    name,
    replicas,
    listeners: ['http', 'grpc', 'probes', 'control'],
    tls,
    workload: {
      kind: 'RpcCluster',
      module: await resolveModule(platform, cluster),
      env,
      envFingerprint: fingerprintEnv(env, caKey),
      brokerKeys: connection?.secret,
    },
    settings,
    sizes: live.tuning.sizes,
  });
  await platform.budget(cluster, name);

  const address = hostAndPort(service.host, service.ports.http);
  const secure = cluster.spec.tls ? 's' : '';
  const group = { name, replicas, state, members: live.members() };
  return {
    verdict: cluster.spec.hibernated ? judgeHibernation(group) : judgeServers(group),
    notices,
    details: {
      replicas: group.members.filter(({ terminating }) => !terminating).length,
      selector: state.selector,
      ...describeMembers(live, replicas, () => 'server'),
      replacements: listReplacements(group.members, previous?.replacements),
      endpoints: {
        http: `http${secure}://${address}`,
        webSocket: `ws${secure}://${address}`,
        grpc: hostAndPort(service.host, service.ports.grpc),
      },
    },
  };
}
