import { sum } from './figures.ts';
import type { Finding } from './finding.ts';
import { type Debounced, isOfThePod, RISE_AFTER_MS } from './limit.ts';
import { partOf, shareOfPod } from './pod-share.ts';
import { type Pool, poolsOf } from './pools.ts';
import { TARGET_UTILIZATION } from './pressure.ts';
import type { Situation } from './situation.ts';
import type { SubscriptionMemory } from './subscriptions.ts';

const NEED_FALLS_AFTER_MS = 60_000;
const NOTABLE_CALLERS_SHARE = 0.1;

/**
 * Estimates how many pods would each run at the target utilization, and keep up with their subscriptions. A rise uses
 * the lowest estimate while it lasted, and a fall the highest.
 */
export function noteReplicas(
  { members, bounds, now }: Situation,
  limit: Finding | undefined,
  subscriptions: SubscriptionMemory | undefined,
  before: Debounced<number> | undefined,
): Debounced<number> {
  const needs = [...(subscriptions?.needs.values() ?? [])];
  const latest = members.map(({ reports }) => reports.at(-1)!);
  // A method with a backlog fills any number of pods, so its load says nothing of how many it needs.
  const weights = new Map(needs.map(({ method, lastingShare = 0 }) => [method, lastingShare]));
  const isAllLasting = weights.values().every((weight) => weight === 1);
  const shares = latest.map(
    (it) =>
      shareOfPod(it, bounds, limit) * (isAllLasting ? 1 : partOf(it.load, (name) => weights.get(name) ?? 1)),
  );
  const needed = Math.max(Math.ceil(sum(shares) / TARGET_UTILIZATION), ...needs.map(({ pods }) => pods));
  const isHeldUp = latest.flatMap(poolsOf).some((pool) => holdsUpCallers(pool, [...weights.keys()]));
  const seen = Math.max(1, needed, limit && isOfThePod(limit.cause) && isHeldUp ? members.length + 1 : 0);
  // The existing pods count as needed until a minute of reports has shown otherwise.
  const { stated, pending }: Debounced<number> = before ?? { stated: members.length };
  if (seen === stated) return { stated };
  const isRise = seen > stated;
  const { value: earlier, since } =
    pending && pending.value > stated === isRise ? pending : { value: seen, since: now };
  const value = isRise ? Math.min(earlier, seen) : Math.max(earlier, seen);
  return now - since >= (isRise ? RISE_AFTER_MS : NEED_FALLS_AFTER_MS)
    ? { stated: value }
    : { stated, pending: { value, since } };
}

/** Messages that wait in a pod are a part of their group's lag, so they call for no pod on this account. */
function holdsUpCallers(
  { isShort, isGated, bytesRefused, methods }: Pool,
  subscribed: readonly string[],
): boolean {
  const called = methods.filter(({ name }) => !subscribed.includes(name));
  const hasCallers =
    called.length === methods.length ||
    called.some(({ unserved }) => unserved > 0) ||
    sum(called.map((it) => it.waitMs)) > NOTABLE_CALLERS_SHARE * sum(methods.map((it) => it.waitMs));
  return (isShort || isGated || bytesRefused > 0) && hasCallers;
}
