import type { LeaseReceipt, Settlement } from '../model/client-calls.ts';
import { Refusal, staleReceipt } from '../model/failure.ts';
import type { Destination, Gateway } from './gateway.ts';

/** Settles messages of one topic on one shard in one call. It resolves to each one's error, if it has one. */
export async function settleAll(
  gateway: Gateway,
  settlement: Pick<Settlement, 'group' | 'topic' | 'outcome' | 'invisibleMs'>,
  receipts: readonly LeaseReceipt[],
  to: Destination,
): Promise<(Error | undefined)[]> {
  const [first, ...also] = receipts;
  let firstError: Error | undefined;
  try {
    const settled = await gateway.call('settle', { ...settlement, ...first!, also }, to);
    const stale = new Set(settled?.stale);
    if (settled) return receipts.map((_, at) => (stale.has(at) ? staleReceipt() : undefined));
  } catch (error) {
    if (!(error instanceof Refusal && error.failure.cause === 'StaleReceipt'))
      return receipts.map(() => error as Error);
    firstError = error;
  }
  // A master of release 0.1 has answered for the first receipt alone.
  const others = also.map((receipt) =>
    gateway.call('settle', { ...settlement, ...receipt }, to).then(
      () => undefined,
      (error: Error) => error,
    ),
  );
  return [firstError, ...(await Promise.all(others))];
}
