const [SECOND, MINUTE, HOUR] = [1000, 60_000, 3_600_000];

/** These are RocketMQ's default delay levels. */
const DELAY_LEVELS_MS = [
  ...[1, 5, 10, 30].map((seconds) => seconds * SECOND),
  ...[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 20, 30].map((minutes) => minutes * MINUTE),
  HOUR,
  2 * HOUR,
];

export const LAST_DELAY_LEVEL = DELAY_LEVELS_MS.length;

/** The first retry comes after 10 s. */
const FIRST_RETRY_LEVEL = 3;

export function delayOfLevel(level: number): number {
  return DELAY_LEVELS_MS[Math.min(level, LAST_DELAY_LEVEL) - 1]!;
}

export function retryDelayMs(earlierRetries: number): number {
  return delayOfLevel(retryLevel(earlierRetries));
}

export function retryLevel(earlierRetries: number): number {
  return FIRST_RETRY_LEVEL + Math.max(0, earlierRetries);
}
