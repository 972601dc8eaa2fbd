import type { Cluster } from '../api/kinds.ts';
import type { ClusterStatus, MemberStatus, RpcClusterStatus } from '../api/status.ts';
import { issueCertificates, renewCertificates } from '../control/certificates.ts';
import { type OperatorIdentity, operatorIdentity, PRIVATE_FILES } from '../control/identity.ts';
import type { LiveCluster, MemberView } from '../control/live-cluster.ts';
import { hostAndPort } from '../platform/identity.ts';
import type { GroupPlan, Platform } from '../platform/platform.ts';
import { internalTlsName } from './context.ts';
import { isServing } from './health.ts';

export async function ensureCertificates(
  platform: Platform,
  cluster: Cluster,
): Promise<{ identity: OperatorIdentity; tls: GroupPlan['tls']; caKey: string }> {
  const name = internalTlsName(cluster);
  const secret = await platform.ensureSecret(cluster, {
    name,
    retained: false,
    generate: issueCertificates,
    renew: renewCertificates,
  });
  const identity = operatorIdentity(secret);
  return {
    identity,
    tls: { secretName: name, ca: identity.ca },
    caKey: secret.data[PRIVATE_FILES.caKey] ?? identity.key,
  };
}

/** Updates the members in an RpcCluster's status when no full reconcile could be made. */
export function refreshServers(
  live: LiveCluster,
  previous: RpcClusterStatus | undefined,
  wanted: number,
): Omit<RpcClusterStatus, 'observedGeneration'> {
  return { ...previous, ...describeMembers(live, wanted, () => 'server') };
}

export function describeMembers(
  live: LiveCluster,
  wanted: number,
  roleOf: (member: MemberView) => MemberStatus['role'],
): Pick<ClusterStatus, 'readyMembers' | 'members' | 'tuning'> {
  const members = live.members();
  return {
    readyMembers: `${members.filter(isServing).length}/${wanted}`,
    members: members.map((member) => ({
      name: member.name,
      role: roleOf(member),
      ready: isServing(member),
      pid: member.pid,
      startedAt: member.startedAt,
      threads: member.report?.threads,
      control: member.host && hostAndPort(member.host, member.ports.control),
      metrics: member.host && `http://${hostAndPort(member.host, member.ports.probes)}/metrics`,
    })),
    tuning: live.tuning.status,
  };
}
