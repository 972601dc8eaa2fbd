import type { FillLimits } from '../model/fill-limits.ts';

/** Returns the size from which a topic is one of those that hold most of the volume, or is not much smaller than they. */
export function findHeavyBytes(footprints: readonly number[]): number {
  const half = footprints.reduce((sum, bytes) => sum + bytes, 0) / 2;
  let sum = 0;
  return (footprints.toSorted((a, b) => b - a).find((bytes) => (sum += bytes) > half) ?? 0) / 2;
}

/**
 * Tells whether a topic may take the volume to `usedBytes`, which is past the limit for all sends. The less room is
 * left, the smaller the topic must be, so that a second topic with no consumer cannot take all that the first has left.
 */
export function isLightEnough(
  topicBytes: number,
  heavyBytes: number,
  usedBytes: number,
  { send, lightSend }: FillLimits,
): boolean {
  const left = Math.min(1, (lightSend - usedBytes) / (lightSend - send));
  return left > 0 && topicBytes <= heavyBytes * left ** 2;
}
