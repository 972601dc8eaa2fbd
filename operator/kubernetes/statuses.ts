import type { Status } from '../api/status.ts';
import type { StoredResource } from '../platform/platform.ts';
import { type ApiClient, ignoreStatus } from './api-client.ts';
import { typeOf } from './objects/resources.ts';

/** Writes a status, and resolves to the updated resource, or to undefined if it is gone. */
export function writeStatus(
  client: ApiClient,
  { kind, metadata: { namespace, name, uid } }: StoredResource,
  status: Status,
): Promise<StoredResource | undefined> {
  return client
    .apply<StoredResource>(
      { kind, namespace, name, subresource: 'status' },
      { ...typeOf(kind), metadata: { namespace, name, uid }, status },
    )
    .catch(ignoreStatus(404));
}
