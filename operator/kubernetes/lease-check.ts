import { setTimeout } from 'node:timers/promises';
import { type ApiClient, statusOf } from './api-client.ts';
import { type Lease, LEASE_NAME, TIMES } from './leader-election.ts';

/** This says whether an operator holds the Lease. `since` is its last renewal, if the Lease exists. */
export type LeaseState =
  { readonly kind: 'held' | 'unknown' } | { readonly kind: 'absent'; readonly since?: string };

/** Finds out whether an operator holds the Lease in this namespace. */
export async function checkLease(
  client: ApiClient,
  namespace: string,
  renewalMs = 1.5 * TIMES.retryMs,
): Promise<LeaseState> {
  const read = async (): Promise<Lease['spec']> =>
    (await client.get<Lease>({ kind: 'Lease', namespace, name: LEASE_NAME }))?.spec;
  try {
    const first = await read();
    if (!first) return { kind: 'absent' };
    const ageMs = Math.abs(Date.now() - Date.parse(first.renewTime ?? ''));
    if (first.holderIdentity && ageMs < (first.leaseDurationSeconds ?? 0) * 1000) return { kind: 'held' };
    // The two clocks may differ, or a standby may be taking over. A running operator renews within this time.
    await setTimeout(renewalMs);
    const second = await read();
    const isRenewed = second?.holderIdentity && second.renewTime !== first.renewTime;
    return isRenewed ? { kind: 'held' } : { kind: 'absent', since: first.renewTime };
  } catch (error) {
    if (statusOf(error) === 403) return { kind: 'unknown' };
    throw error;
  }
}
