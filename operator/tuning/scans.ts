// A broker's scans share its thread, cores and disk with its sends. So they get not the size at which most of them
// finish, but the largest at which sends stay about as fast as they are with no scans.
import { SPLIT_EXECUTORS } from '../../runtime/control/executors.ts';
import { type Report, SEND_BOUNDS_MS } from '../../runtime/control/report.ts';
import type { Access, Sizes } from '../../runtime/control/settings.ts';
import { STARTING_SCAN_HANDLERS } from './bounds.ts';
import { rangeOf, withHandlers } from './executor-sizes.ts';
import { duration, maxBy, sum } from './figures.ts';
import { type MemberReports, type Proposal, sinceResize, type Situation } from './situation.ts';

/** Clients also wait before their sends are read, which a broker cannot time, so these are well under 2. */
const SLOWED = 1.5;
const UNDISTURBED = 1.2;
/** Scans get at least this share of the time. */
const LEAST_SHARE = 0.03;
/** They also get enough to read this many times the bytes that are sent, so that consumers can catch up. */
const CATCH_UP_FACTOR = 4;
/** And enough to wait no longer than this, since clients give a query up after 3 s. */
const MAX_SCAN_WAIT_MS = 1000;
/** A 99th percentile needs this many sends. */
const ENOUGH_SENDS = 100;
const MAX_WINDOWS = 5;
const WINDOWS_BEFORE_RISE = 3;
const MAX_FALL = 8;
/** A step between two capacities whose ratio is nearer to 1 than this is not worth a change. */
const SMALL_STEP = 0.75;
/** The weight that each window leaves to the earlier ones in the unloaded times. */
const UNLOADED_MEMORY = 0.9;
/** A capacity that slowed sends is not tried again, and unloaded times are not measured again, for this long. */
const KNOWLEDGE_LASTS_MS = 300_000;
const RESTORE_AFTER_MS = 60_000;

export interface ScanMemory {
  /** By member, the histogram of its sends while it had next to no scans. */
  readonly unloaded?: Readonly<Record<string, { readonly counts: readonly number[]; readonly at: number }>>;
  readonly ceiling?: { readonly capacity: number; readonly until: number };
  readonly scannedAt?: number;
}

/** What one member wants. A capacity is a number of handlers or, below 1, one handler's share of the time. */
interface Wish {
  readonly capacity: number;
  readonly why: string;
  readonly isSlowed?: boolean;
}

/** Sizes `default.scan` of a broker whose default executor the tuner divides. */
export function sizeScans(situation: Situation, before: ScanMemory): Proposal<ScanMemory> {
  const { members, sizes, bounds, now } = situation;
  if (!bounds.protectsSends || !sizes.executors?.[SPLIT_EXECUTORS.Scan]) return { memory: {} };
  const capacity = capacityOf(sizes);
  const scanning = members.filter(({ reports }) => isScanning(reports.at(-1)!));
  const memory: ScanMemory = {
    unloaded: noteUnloaded(situation, before.unloaded ?? {}),
    ceiling: before.ceiling && now < before.ceiling.until ? before.ceiling : undefined,
    scannedAt: scanning.length > 0 ? now : (before.scannedAt ?? now),
  };
  const isOver = now - memory.scannedAt! >= RESTORE_AFTER_MS;
  const wish: Wish | undefined = isOver
    ? { capacity: STARTING_SCAN_HANDLERS, why: 'the scans have ended' }
    : maxBy(
        scanning.map((member) => wishOf(situation, member, memory) ?? { capacity, why: '' }),
        (it) => -it.capacity,
      );
  const resized = wish && withCapacity(situation, wish.capacity);
  if (!resized || capacityOf(resized) === capacity) return { memory };
  const ceiling = wish.isSlowed ? { capacity, until: now + KNOWLEDGE_LASTS_MS } : memory.ceiling;
  return { memory: { ...memory, ceiling }, change: { sizes: resized, why: wish.why } };
}

function wishOf({ sizes }: Situation, member: MemberReports, memory: ScanMemory): Wish | undefined {
  const { name } = member;
  const capacity = capacityOf(sizes);
  // The first window after a change still has the work that the old size let in.
  const steady = sinceResize(member, sizes).filter((it) => it.sinceResizeMs > 0 && isScanning(it));
  const reports = steady.slice(-MAX_WINDOWS);
  if (reports.length === 0) return undefined;
  if (reports.at(-1)!.broker?.holder !== undefined)
    return { capacity: STARTING_SCAN_HANDLERS, why: `unread messages are filling the disk of ${name}` };
  const counts = addSendTimes(reports);
  if (sum(counts) < ENOUGH_SENDS) {
    const isKnown = reports.length === MAX_WINDOWS || sum(counts) === 0;
    return isKnown
      ? { capacity: STARTING_SCAN_HANDLERS, why: `${name} has few sends to protect` }
      : undefined;
  }
  const least = leastCapacity(reports);
  if (capacity < (least < 1 ? SMALL_STEP * least : 1))
    return { capacity: least, why: `consumers of ${name} must be able to catch up, and must not time out` };
  const unloaded = memory.unloaded?.[name]?.counts ?? [];
  if (sum(unloaded) < ENOUGH_SENDS)
    return {
      capacity: lowered(capacity, least, 0),
      why: `to see how fast the sends of ${name} are without scans`,
    };
  return wishForSends(name, reports, { capacity, least, unloadedMs: p99Of(unloaded) }, memory.ceiling);
}

function wishForSends(
  name: string,
  reports: readonly Report[],
  { capacity, least, unloadedMs }: { capacity: number; least: number; unloadedMs: number },
  ceiling: ScanMemory['ceiling'],
): Wish | undefined {
  const p99Ms = p99Of(addSendTimes(reports));
  const why = `the sends of ${name} take ${duration(p99Ms)} at the 99th percentile beside its scans, and ${duration(unloadedMs)} without them`;
  if (p99Ms > SLOWED * unloadedMs) {
    const fall = Math.min(MAX_FALL, Math.max(2, p99Ms / unloadedMs));
    return { capacity: lowered(capacity, least, Math.min(1, busyOf(reports)) / fall), why, isSlowed: true };
  }
  const higher = Math.min(2 * capacity, STARTING_SCAN_HANDLERS);
  const mayRise = reports.length >= WINDOWS_BEFORE_RISE && higher < (ceiling?.capacity ?? Infinity);
  return mayRise && p99Ms < UNDISTURBED * unloadedMs ? { capacity: higher, why } : undefined;
}

function lowered(capacity: number, least: number, wanted: number): number {
  const lower = Math.max(least, wanted);
  return lower < SMALL_STEP * capacity ? lower : capacity;
}

function leastCapacity(reports: readonly Report[]): number {
  const methods = reports.flatMap(({ load }) => load.methods);
  const total = (access: Access, figure: 'bytes' | 'waitMs' | 'completed'): number =>
    sum(methods.map((it) => (it.access === access && it[figure]) || 0));
  const toCatchUp = (CATCH_UP_FACTOR * total('Write', 'bytes')) / Math.max(1, total('Scan', 'bytes'));
  const toBeInTime = total('Scan', 'waitMs') / Math.max(1, total('Scan', 'completed')) / MAX_SCAN_WAIT_MS;
  const needed = Math.min(1, busyOf(reports)) * Math.max(toCatchUp, toBeInTime);
  return Math.min(1, Math.max(LEAST_SHARE, needed));
}

/** Where scans never end, the times at their least capacity have to stand for the unloaded ones. */
function noteUnloaded(
  { members, sizes, now }: Situation,
  before: NonNullable<ScanMemory['unloaded']>,
): ScanMemory['unloaded'] {
  const entries = members.flatMap((member) => {
    const report = member.reports.at(-1)!;
    const known = before[member.name];
    const counts = report.load.sendTimes ?? [];
    if (sum(counts) > 0 && !isScanning(report)) {
      const added = counts.map((count, at) => count + UNLOADED_MEMORY * (known?.counts[at] ?? 0));
      return [[member.name, { counts: added, at: now }] as const];
    }
    const isUsable = known && now - known.at < KNOWLEDGE_LASTS_MS && sum(known.counts) >= ENOUGH_SENDS;
    const steady = sinceResize(member, sizes).filter(({ sinceResizeMs }) => sinceResizeMs > 0);
    const capacity = capacityOf(sizes);
    const isAtLeast =
      steady.length >= WINDOWS_BEFORE_RISE && lowered(capacity, leastCapacity(steady), 0) === capacity;
    if (!isUsable && isAtLeast) return [[member.name, { counts: addSendTimes(steady), at: now }] as const];
    return known ? [[member.name, known] as const] : [];
  });
  return Object.fromEntries(entries);
}

function capacityOf({ executors, scanShare }: Sizes): number {
  return scanShare ?? executors![SPLIT_EXECUTORS.Scan]!;
}

/** The handlers that scans give up go to sends where the user's `min` needs them somewhere. */
function withCapacity({ sizes, bounds }: Situation, capacity: number): Sizes {
  const { scanShare: _before, ...unpaced } = sizes;
  const pool = { name: SPLIT_EXECUTORS.Scan, handlers: sizes.executors![SPLIT_EXECUTORS.Scan]! };
  const handlers = Math.min(Math.max(1, Math.floor(capacity)), rangeOf(pool, sizes, bounds).max);
  const resized = withHandlers(unpaced, pool.name, handlers);
  const writers =
    resized.executors![SPLIT_EXECUTORS.Write]! + Math.max(0, bounds.handlers.min - resized.handlers);
  const scanShare = Math.round(capacity * 100) / 100;
  return { ...withHandlers(resized, SPLIT_EXECUTORS.Write, writers), ...(scanShare < 1 && { scanShare }) };
}

/** The mean number of scans that were running. */
function busyOf(reports: readonly Report[]): number {
  const scans = reports.flatMap(({ load }) =>
    load.executors.filter(({ name }) => name === SPLIT_EXECUTORS.Scan),
  );
  return sum(scans.map(({ busyMs }) => busyMs)) / sum(reports.map(({ windowMs }) => windowMs));
}

function isScanning(report: Report): boolean {
  return busyOf([report]) > LEAST_SHARE / 2;
}

function addSendTimes(reports: readonly Report[]): number[] {
  return Array.from({ length: SEND_BOUNDS_MS.length + 1 }, (_, at) =>
    sum(reports.map(({ load }) => load.sendTimes?.[at] ?? 0)),
  );
}

/** It takes the sends of a bucket to be spread evenly over it. */
function p99Of(counts: readonly number[]): number {
  let rank = 0.99 * sum(counts);
  for (const [at, upperMs] of SEND_BOUNDS_MS.entries()) {
    const [count = 0, lowerMs = 0] = [counts[at], SEND_BOUNDS_MS[at - 1]];
    if (rank <= count) return lowerMs + ((upperMs - lowerMs) * rank) / count;
    rank -= count;
  }
  return SEND_BOUNDS_MS.at(-1)!;
}
