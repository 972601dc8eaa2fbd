import { CLOCK_TOLERANCE_MS } from '../../control/wall-clock.ts';
import type { TimeBreak } from '../model/shard-state.ts';

/** The index rounds times up to a second, and the shard's time may be corrected a little without a step. */
const SLACK_MS = 1000 + CLOCK_TOLERANCE_MS;

/**
 * Returns the time from which a message has been ageing. Its stored time says between which two breaks it was stored.
 * After a step back there can be several answers, and the one that makes the message youngest counts.
 */
export function ageingSinceMs(breaks: readonly TimeBreak[], storedAtMs: number, nowMs: number): number {
  let sinceMs = -Infinity;
  let startMs = -Infinity;
  const isWithin = (endMs: number): boolean =>
    storedAtMs >= startMs - SLACK_MS && storedAtMs <= endMs + SLACK_MS;
  for (const { fromMs, toMs, shiftMs } of breaks) {
    if (isWithin(fromMs)) sinceMs = Math.max(sinceMs, storedAtMs);
    sinceMs = Math.min(sinceMs + shiftMs, toMs);
    startMs = toMs;
  }
  if (isWithin(nowMs)) return Math.max(sinceMs, storedAtMs);
  if (sinceMs > -Infinity) return sinceMs;
  // The time fits nowhere, so it is from a clock that a master of release 0.1 believed.
  return breaks.at(-1)?.toMs ?? storedAtMs;
}

/** Tells whether a message is dated so far ahead that only a break in the log lets it begin to age. */
export function needsBreak(breaks: readonly TimeBreak[], storedAtMs: number, nowMs: number): boolean {
  return ageingSinceMs(breaks, storedAtMs, nowMs) > nowMs + SLACK_MS;
}
