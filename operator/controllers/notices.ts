import type { Conflict } from '../../runtime/control/report.ts';
import type { BrokerCluster } from '../api/broker-cluster.ts';
import { EXPOSURE_REMEDY, isExposed } from '../api/exposure.ts';
import type { Cluster } from '../api/kinds.ts';
import type { Member } from '../platform/platform.ts';
import { CONFLICT_REASON, describeConflicts } from './conflicts.ts';

export const NOTICE_TYPES = ['Colocated', 'Exposed', 'Isolated', 'MixedSubscriptions'] as const;

/** A notice is a condition that a person should know of, though the cluster may be Ready. */
export interface Notice {
  readonly type: (typeof NOTICE_TYPES)[number];
  readonly holds: boolean;
  readonly reason: string;
  readonly message: string;
}

export function isNotice({ type }: { type: string }): boolean {
  return NOTICE_TYPES.some((it) => it === type);
}

function notice(type: Notice['type'], reason: string, message: string | false): Notice {
  return message
    ? { type, holds: true, reason, message }
    : { type, holds: false, reason: `Not${type}`, message: '' };
}

/** `policies` are the namespace's own NetworkPolicies that select the members. */
export function noticeIsolation({ spec }: Cluster, policies: readonly string[]): Notice {
  const opened = spec.networkPolicy.clients ? ', and the client ports to spec.networkPolicy.clients' : '';
  return notice(
    'Isolated',
    'NamespacePolicy',
    policies.length > 0 &&
      `the pods are under the NetworkPolicy ${policies.join(', ')}, so Sluice opens only its own traffic${opened}; allow other clients and metrics in a policy of yours`,
  );
}

export function noticeExposure(cluster: BrokerCluster): Notice {
  const unsigned = cluster.spec.tenants?.length ? noticeUnsignedAccess(cluster) : undefined;
  if (!isExposed(cluster.spec)) return unsigned ?? notice('Exposed', '', false);
  const plaintext = `spec.external opens a plaintext listener to anyone: ${EXPOSURE_REMEDY}`;
  return notice('Exposed', 'PlaintextListener', [plaintext, unsigned?.message].filter(Boolean).join('; '));
}

export function noticeUnsignedAccess({ metadata, spec: { auth } }: BrokerCluster): Notice {
  return notice(
    'Exposed',
    'UnsignedAccess',
    auth.mode !== 'Required' &&
      `spec.auth.mode of ${metadata.name} is ${auth.mode}, so a client with no keys can read and write every team's topics; its owner can set it to Required`,
  );
}

export function noticeConflicts(conflicts: readonly Conflict[]): Notice {
  return notice('MixedSubscriptions', CONFLICT_REASON, conflicts.length > 0 && describeConflicts(conflicts));
}

export function noticeColocation(members: readonly Member[]): Notice {
  const placed = members.filter(({ node, terminating }) => node && !terminating);
  const shared = [...Map.groupBy(placed, ({ group, node }) => `${group} ${node}`).values()]
    .filter((together) => together.length > 1)
    .map(
      (together) => `${together.map(({ name }) => name).join(' and ')} share the node ${together[0]!.node}`,
    );
  return notice(
    'Colocated',
    'SharedNode',
    shared.length > 0 &&
      `${shared.join('; ')}. One node's failure takes several copies. Once another node has room, delete the pod of a replica, or use sluice replace if its volume is tied to the node`,
  );
}
