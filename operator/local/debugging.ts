import { getOrInsert } from '../../runtime/control/maps.ts';
import type { Cluster, Resource } from '../api/kinds.ts';
import { idOf, memberNames } from '../platform/identity.ts';
import { baseName } from '../controllers/context.ts';

/** A debugger follows one thread, and a pause must not look like load. */
export function forDebugging(resource: Resource): Resource {
  if (resource.kind !== 'RpcCluster') return resource;
  const { spec } = resource;
  return {
    ...resource,
    spec: { ...spec, tuning: { mode: 'Disabled' }, workers: { ...spec.workers, min: 1, max: 1 } },
  };
}

/** Numbers the members of RpcClusters in the order of the manifests, so that each has the same port in every run. */
export class DebugPorts {
  readonly #first: number;
  readonly #ports = new Map<string, number>();

  constructor(first: number, resources: readonly Resource[]) {
    this.#first = first;
    for (const cluster of resources.filter((resource) => resource.kind === 'RpcCluster'))
      for (const member of memberNames(baseName(cluster), cluster.spec.replicas)) this.of(cluster, member);
  }

  of(cluster: Cluster, member: string): number | undefined {
    if (cluster.kind !== 'RpcCluster') return undefined;
    return getOrInsert(this.#ports, `${idOf(cluster)}/${member}`, () => this.#first + this.#ports.size);
  }
}
