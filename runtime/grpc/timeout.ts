// The header grpc-timeout, which says how long a caller will wait.
const UNIT_MS: Record<string, number> = { H: 3_600_000, M: 60_000, S: 1000, m: 1, u: 1e-3, n: 1e-6 };
/** The protocol allows eight digits. */
const MAX_WRITTEN_MS = 99_999_999;

/** Returns Infinity for no header, and undefined for one that is malformed. */
export function parseTimeoutMs(header: unknown): number | undefined {
  if (header === undefined) return Infinity;
  const text = header as string;
  return /^\d{1,9}[HMSmun]$/.test(text) ? Number.parseInt(text) * UNIT_MS[text.at(-1)!]! : undefined;
}

export function formatTimeout(ms: number): string {
  return `${Math.min(Math.max(0, Math.ceil(ms)), MAX_WRITTEN_MS)}m`;
}
