import type { BrokerCluster } from '../api/broker-cluster.ts';
import { parseBytes } from '../api/units.ts';
import { messageOf } from '../platform/errors.ts';
import { memberNames } from '../platform/identity.ts';
import type { GroupPlan, GroupState } from '../platform/platform.ts';
import { type ApiClient, statusOf } from './api-client.ts';
import type { Informer } from './informer.ts';
import { claimName } from './objects/workloads.ts';
import { type KubeObject, targetOf } from './objects/resources.ts';

export interface Claim extends KubeObject {
  readonly spec: {
    readonly resources: { readonly requests: { readonly storage: string } };
    readonly storageClassName?: string;
    readonly volumeName?: string;
    readonly dataSource?: object;
    readonly dataSourceRef?: object;
    readonly selector?: object;
  };
  readonly status?: { readonly phase?: string };
}

/** A StatefulSet's claim template cannot change, so each claim is resized by itself. */
export async function growVolumes(
  client: ApiClient,
  cache: Informer<Claim>,
  { metadata, spec }: BrokerCluster,
  { name, replicas }: GroupPlan,
): Promise<Pick<GroupState, 'problem' | 'volumeSize'>> {
  const size = String(spec.storage.size);
  const bytesOf = (claim: Claim): number => parseBytes(claim.spec.resources.requests.storage);
  const claims = (): Claim[] =>
    memberNames(name, replicas).flatMap((member) => cache.get(metadata.namespace, claimName(member)) ?? []);
  let problem: GroupState['problem'];
  for (const claim of claims()) {
    if (claim.status?.phase !== 'Bound' || bytesOf(claim) >= parseBytes(size)) continue;
    try {
      const target = targetOf('PersistentVolumeClaim', claim);
      cache.remember(await client.set<Claim>(target, { '/spec/resources/requests/storage': size }));
    } catch (error) {
      if (statusOf(error) !== 403 && statusOf(error) !== 422) throw error;
      problem = { reason: 'VolumeNotResized', message: `spec.storage.size: ${messageOf(error)}` };
      break;
    }
  }
  const largest = claims()
    .toSorted((a, b) => bytesOf(a) - bytesOf(b))
    .at(-1);
  return { problem, volumeSize: largest?.spec.resources.requests.storage };
}
