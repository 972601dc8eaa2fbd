import { RESOURCE_KINDS, type ResourceKind } from '../api/kinds.ts';
import { messageOf, UserError } from '../platform/errors.ts';
import type { StoredResource } from '../platform/platform.ts';
import { ApiClient, type KubeChoice, loadKubeConfig, statusOf } from './api-client.ts';

export interface Scope extends KubeChoice {
  readonly namespace?: string;
  readonly allNamespaces?: boolean;
}

/** Sluice's resources, read with the user's kubeconfig. */
export async function listResources(scope: Scope): Promise<StoredResource[]> {
  const config = loadKubeConfig(scope);
  const client = new ApiClient(config);
  const usual = config.getContextObject(config.getCurrentContext())?.namespace ?? 'default';
  const namespace = scope.allNamespaces ? undefined : (scope.namespace ?? usual);
  const list = async (kind: ResourceKind): Promise<StoredResource[]> => {
    const pages = await Array.fromAsync(client.list<StoredResource>({ kind, namespace }));
    return pages
      .flatMap(({ items }) => items)
      .map((item) => ({ ...item, metadata: { ...item.metadata, managedFields: undefined } }));
  };
  try {
    return (await Promise.all(RESOURCE_KINDS.map(list))).flat();
  } catch (error) {
    throw new UserError(
      statusOf(error) === 404
        ? `Sluice is not installed in the cluster of context "${config.getCurrentContext()}": it has no sluice.dev resources`
        : messageOf(error),
    );
  }
}
