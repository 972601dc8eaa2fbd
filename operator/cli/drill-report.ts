export interface Attempt {
  readonly number: number;
  readonly isAcknowledged: boolean;
  /** This is when the send was answered. */
  readonly atMs: number;
}

export type DrillReport = Record<
  'acknowledged' | 'failed' | 'lost' | 'duplicated' | 'reordered' | 'outageMs',
  number
>;

/**
 * Compares the sends with the numbers in the queue, in queue order. The outage is the longest time between two
 * acknowledgements.
 */
export function judgeDrill(attempts: readonly Attempt[], stored: readonly number[]): DrillReport {
  const acknowledged = attempts.filter(({ isAcknowledged }) => isAcknowledged);
  const distinct = new Set(stored);
  const gaps = acknowledged.map(({ atMs }, at) => atMs - (acknowledged[at - 1]?.atMs ?? atMs));
  return {
    acknowledged: acknowledged.length,
    failed: attempts.length - acknowledged.length,
    lost: acknowledged.filter(({ number }) => !distinct.has(number)).length,
    duplicated: stored.length - distinct.size,
    reordered: stored.filter((number, at) => number < (stored[at - 1] ?? number)).length,
    outageMs: Math.round(gaps.reduce((longest, gap) => Math.max(longest, gap), 0)),
  };
}
