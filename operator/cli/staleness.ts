import { toStale } from '../controllers/stale-status.ts';
import { type LeaseState, checkLease } from '../kubernetes/lease-check.ts';
import { LEASE_NAME } from '../kubernetes/leader-election.ts';
import { connect, type Scope } from '../kubernetes/reader.ts';
import { messageOf, UserError } from '../platform/errors.ts';
import type { StoredResource } from '../platform/platform.ts';
import { warn } from './output.ts';

/** The operator's Lease is looked for here if a status does not name the operator's namespace. */
const USUAL_NAMESPACE = 'sluice-system';

/** Each namespace's Lease is checked once, so that a command that polls does not repeat its warning. */
const checks = new Map<string, Promise<LeaseState>>();

/**
 * Shows conditions as Unknown, with a warning, if no operator runs. An operator that was killed leaves its last ones
 * behind.
 */
export function markStale(resources: readonly StoredResource[], scope: Scope): Promise<StoredResource[]> {
  return Promise.all(
    resources.map(async (resource) => {
      const { status } = resource;
      if (!status?.conditions) return resource;
      const key = status.operatorNamespace ?? '';
      if (!checks.has(key)) checks.set(key, check(status.operatorNamespace, scope));
      const found = await checks.get(key)!;
      if (found.kind !== 'absent') return resource;
      const since = new Date(found.since ?? Date.now());
      return { ...resource, status: toStale(status, 'no operator holds the lease', since) };
    }),
  );
}

async function check(named: string | undefined, scope: Scope): Promise<LeaseState> {
  const namespace = named ?? USUAL_NAMESPACE;
  const lease = `the Lease ${LEASE_NAME} in ${namespace}`;
  const found = await checkLease(connect(scope).client, namespace).catch((error: unknown) => {
    throw new UserError(messageOf(error));
  });
  // The Lease is not in the usual namespace, so it is not known whether an operator runs.
  if (!named && found.kind === 'absent' && !found.since) return { kind: 'unknown' };
  if (found.kind === 'unknown')
    warn(`warning: you may not get ${lease}, so it is not known whether an operator keeps status up to date`);
  if (found.kind === 'absent')
    warn(
      `warning: status is stale: no operator has held ${lease}${found.since ? ` since ${found.since}` : ''}`,
    );
  return found;
}
