import type { V1PodSpec } from '@kubernetes/client-node';
import type { Cluster } from '../../api/kinds.ts';
import type { Labels } from './metadata.ts';

const NODE = 'kubernetes.io/hostname';
const ZONE = 'topology.kubernetes.io/zone';

/**
 * Prefers another node, and then another zone. The scheduler spreads nothing over nodes that lack the label of any
 * spread constraint, so zones are left to anti-affinity, which passes over a missing label.
 */
export function buildSpreading(
  { kind, spec }: Cluster,
  labels: Labels,
): Pick<V1PodSpec, 'affinity' | 'topologySpreadConstraints'> {
  if (spec.podTemplate?.spec?.topologySpreadConstraints) return {};
  const peers = {
    labelSelector: { matchLabels: labels },
    // The pods that a rollout replaces must not push their successors together.
    matchLabelKeys: kind === 'RpcCluster' ? ['pod-template-hash'] : undefined,
  };
  return {
    topologySpreadConstraints: [
      { ...peers, topologyKey: NODE, maxSkew: 1, whenUnsatisfiable: 'ScheduleAnyway' },
    ],
    affinity: {
      podAntiAffinity: {
        preferredDuringSchedulingIgnoredDuringExecution: [NODE, ZONE].map((topologyKey) => ({
          weight: 100,
          podAffinityTerm: { ...peers, topologyKey },
        })),
      },
    },
  };
}

export interface MemberPlacement {
  readonly hasVolume: boolean;
  /** This is true once the member's pod has a node, or has been unschedulable for a long time. */
  readonly isSchedulingOver: boolean;
}

/**
 * Returns how many of a shard's members to ask for now. Scaling down removes the last ones, so new members are
 * scheduled in order and the first get the free nodes. A member that has a volume may hold messages, so it never waits.
 */
export function countAdmitted(placements: readonly MemberPlacement[], asked: number): number {
  const count = Math.max(1, asked, placements.findLastIndex(({ hasVolume }) => hasVolume) + 1);
  return Math.min(placements.length, placements[count - 1]?.isSchedulingOver ? count + 1 : count);
}
