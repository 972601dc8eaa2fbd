import type { Cluster } from '../../api/kinds.ts';
import { type KubeObject, typeOf } from './resources.ts';
import { labelsOf, metadataOf } from './metadata.ts';

export interface Policy extends KubeObject {
  readonly spec?: object;
}

export function buildDisruptionBudget(
  cluster: Cluster,
  name: string,
  minAvailable: number | undefined,
): Policy {
  return {
    ...typeOf('PodDisruptionBudget'),
    metadata: metadataOf(cluster, name, { group: name }),
    spec: {
      selector: { matchLabels: labelsOf(cluster, name) },
      ...(minAvailable === undefined ? { maxUnavailable: 1 } : { minAvailable }),
      // A pod that cannot start would otherwise hold up every drain.
      unhealthyPodEvictionPolicy: 'AlwaysAllow',
    },
  };
}
