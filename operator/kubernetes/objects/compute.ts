import type { V1LimitRangeItem, V1ResourceRequirements } from '@kubernetes/client-node';
import type { Cluster } from '../../api/kinds.ts';
import { parseQuantity } from '../../api/units.ts';
import type { KubeObject } from './resources.ts';

/** The default requests are a little above what a pod uses under a light load. */
const DEFAULT_REQUESTS = {
  RpcCluster: { cpu: '100m', memory: '128Mi' },
  BrokerCluster: { cpu: '100m', memory: '256Mi' },
} as const;

export interface LimitRange extends KubeObject {
  /** The library's model calls `default` `_default`. */
  readonly spec: { readonly limits?: readonly (V1LimitRangeItem & { default?: object })[] | null };
}

/** A resource that a LimitRange governs gets no default request, since that could break the range's rules. */
export function buildResources(
  { kind, spec: { resources = {} } }: Cluster,
  limitRanges: readonly LimitRange[],
): V1ResourceRequirements {
  const spell = (amounts: [string, string | number][]): Record<string, string> =>
    Object.fromEntries(amounts.map(([name, amount]) => [name, String(amount)]));
  // A limit of 0 means no limit, so it is dropped. Kubernetes would refuse any request above it.
  const limits = Object.entries(resources.limits ?? {}).filter(([, amount]) => parseQuantity(amount) > 0);
  const governed = limitRanges
    .flatMap(({ spec }) => spec.limits ?? [])
    .flatMap((it) => [it.min, it.max, it.default, it.defaultRequest, it.maxLimitRequestRatio])
    .flatMap((amounts) => Object.keys(amounts ?? {}));
  const defaults = Object.entries(DEFAULT_REQUESTS[kind]).filter(([name]) => !governed.includes(name));
  // As in any pod, a limit stands for the request that is left out.
  const requests = spell([...defaults, ...limits, ...Object.entries(resources.requests ?? {})]);
  return { requests, limits: spell(limits) };
}
