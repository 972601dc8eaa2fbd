export interface BackoffPolicy {
  readonly firstMs: number;
  readonly maxMs: number;
}

/** Returns a delay that doubles with each failure after the first, with jitter so that retries spread out. */
export function backoffMs({ firstMs, maxMs }: BackoffPolicy, failures: number): number {
  return Math.min(maxMs, firstMs * 2 ** (failures - 1)) * (0.75 + Math.random() / 4);
}
