import { RESOURCE_KINDS, type ResourceKind } from '../api/kinds.ts';
import { messageOf, UserError } from '../platform/errors.ts';
import type { StoredResource } from '../platform/platform.ts';
import { ApiClient, statusOf } from './api-client.ts';
import { type KubeChoice, loadKubeConfig } from './kubeconfig.ts';

export interface Scope extends KubeChoice {
  readonly namespace?: string;
  readonly allNamespaces?: boolean;
}

interface Connection {
  readonly client: ApiClient;
  readonly context: string;
  readonly namespace: string;
}

const connections = new Map<string, Connection>();

/** A command shares one connection for all its requests, so that a credential plugin asks its user only once. */
export function connect({ kubeconfig, context }: KubeChoice): Connection {
  const key = JSON.stringify([kubeconfig, context]);
  if (!connections.has(key)) {
    const config = loadKubeConfig({ kubeconfig, context });
    const namespace = config.getContextObject(config.currentContext)?.namespace ?? 'default';
    connections.set(key, { client: new ApiClient(config), context: config.currentContext, namespace });
  }
  return connections.get(key)!;
}

/** Lists Sluice's resources with the user's kubeconfig. */
export async function listResources(scope: Scope): Promise<StoredResource[]> {
  const { client, context, namespace: usual } = connect(scope);
  const namespace = scope.allNamespaces ? undefined : scope.namespace || usual;
  const list = async (kind: ResourceKind): Promise<StoredResource[]> => {
    const pages = await Array.fromAsync(client.list<StoredResource>({ kind, namespace })).catch(
      (error: unknown) => {
        // A cluster or a role that was set up for release 0.1 knows no BrokerUser.
        if (kind === 'BrokerUser' && [403, 404].includes(statusOf(error) ?? 0)) return [];
        throw error;
      },
    );
    return pages
      .flatMap(({ items }) => items)
      .map((item) => ({ ...item, metadata: { ...item.metadata, managedFields: undefined } }));
  };
  try {
    return (await Promise.all(RESOURCE_KINDS.map(list))).flat();
  } catch (error) {
    throw new UserError(
      statusOf(error) === 404
        ? `Sluice is not installed in the cluster of context "${context}": it has no sluice.dev resources`
        : messageOf(error),
    );
  }
}
