import { RESOURCE_KINDS } from '../api/kinds.ts';
import { markStatusesStale } from '../controllers/stale-status.ts';
import { ApiClient } from '../kubernetes/api-client.ts';
import { loadKubeConfig } from '../kubernetes/kubeconfig.ts';
import { writeStatus } from '../kubernetes/statuses.ts';
import type { StoredResource } from '../platform/platform.ts';

/** The chart runs this once the operators are deleted. An empty list of namespaces means all of them. */
export async function afterUninstall(namespaces: readonly string[]): Promise<void> {
  const client = new ApiClient(loadKubeConfig());
  const resources: StoredResource[] = [];
  for (const kind of RESOURCE_KINDS)
    for (const namespace of namespaces.length > 0 ? namespaces : [undefined])
      for await (const { items } of client.list<StoredResource>({ kind, namespace }))
        resources.push(...items);
  const failures = await markStatusesStale(
    {
      resources: (kind) => resources.filter((it) => it.kind === kind),
      writeStatus: async (resource, status) => {
        await writeStatus(client, resource, status);
      },
    },
    'the operator was uninstalled',
  );
  if (failures.length > 0) throw new AggregateError(failures, 'some statuses stay as they were');
}
