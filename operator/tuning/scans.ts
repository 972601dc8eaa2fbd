// A broker's scans share its thread, cores and disk with its sends. So they get not the size at which most of them
// finish, but the largest at which sends stay about as fast as they are with no scans.
import { SPLIT_EXECUTORS } from '../../runtime/control/executors.ts';
import type { Report } from '../../runtime/control/report.ts';
import type { Access, Sizes } from '../../runtime/control/settings.ts';
import { STARTING_SCAN_HANDLERS } from './bounds.ts';
import { rangeOf, withHandlers } from './executor-sizes.ts';
import { duration, maxBy, sum } from './figures.ts';
import { addSendTimes, type SendTimes, usualP99Ms } from './send-times.ts';
import { type MemberReports, type Proposal, sinceResize, type Situation } from './situation.ts';

/** Clients also wait before their sends are read, which a broker cannot time, so these are well under 2. */
const SLOWED = 1.5;
const UNDISTURBED = 1.2;
/** Sends that are this much slower need no second look. */
const CLEARLY_SLOWED = 3;
/** Scans get at least this share of the time. */
const LEAST_SHARE = 0.03;
/** They also get enough to read this many times the bytes that are sent, so that consumers can catch up. */
const CATCH_UP_FACTOR = 4;
/** And enough to wait no longer than this, since clients give a query up after 3 s. */
const MAX_SCAN_WAIT_MS = 1000;
const MAX_WINDOWS = 5;
const WINDOWS_BEFORE_RISE = 3;
const MAX_FALL = 8;
/** A step between two capacities whose ratio is nearer to 1 than this is not worth a change. */
const SMALL_STEP = 0.75;
/** A capacity that slowed sends is not tried again, and unloaded times are not measured again, for this long. */
const KNOWLEDGE_LASTS_MS = 300_000;
const RESTORE_AFTER_MS = 60_000;

export interface ScanMemory {
  /** By member, the times of its sends while it had next to no scans. */
  readonly unloaded?: Readonly<Record<string, SendTimes & { readonly at: number }>>;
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
  const wish =
    now - memory.scannedAt! >= RESTORE_AFTER_MS
      ? { capacity: STARTING_SCAN_HANDLERS, why: 'the scans have ended' }
      : chooseWish(
          capacity,
          scanning.map((member) => ({ ...member, reports: steadyScans(member, sizes) })),
          memory,
        );
  const resized = wish && withCapacity(situation, wish.capacity);
  if (!resized || capacityOf(resized) === capacity) return { memory };
  const ceiling = wish.isSlowed ? { capacity, until: now + KNOWLEDGE_LASTS_MS } : memory.ceiling;
  return { memory: { ...memory, ceiling }, change: { sizes: resized, why: wish.why } };
}

/** The first window after a change still has the work that the old size let in. */
function steadyScans(member: MemberReports, sizes: Sizes): Report[] {
  return sinceResize(member, sizes)
    .filter((report) => report.sinceResizeMs > 0 && isScanning(report))
    .slice(-MAX_WINDOWS);
}

/** All members have the same sizes. What any one's consumers need comes first, and then the slowest sends. */
function chooseWish(
  capacity: number,
  members: readonly MemberReports[],
  memory: ScanMemory,
): Wish | undefined {
  if (members.length === 0 || members.some(({ reports }) => reports.length === 0)) return undefined;
  const need = maxBy(members.map(needOf), (it) => it.capacity)!;
  if (capacity < (need.capacity < 1 ? SMALL_STEP * need.capacity : need.capacity)) return need;
  const wishes = members.map((member) => wishForSends(capacity, member, memory) ?? { capacity, why: '' });
  const wish = maxBy(wishes, (it) => -it.capacity)!;
  return wish.capacity > capacity
    ? wish
    : { ...wish, capacity: lowered(capacity, Math.max(need.capacity, wish.capacity)) };
}

function needOf({ name, reports }: MemberReports): Wish {
  return reports.at(-1)!.broker?.holder === undefined
    ? {
        capacity: leastCapacity(reports),
        why: `consumers of ${name} must be able to catch up, and must not time out`,
      }
    : { capacity: STARTING_SCAN_HANDLERS, why: `unread messages are filling the disk of ${name}` };
}

function wishForSends(
  capacity: number,
  { name, reports }: MemberReports,
  memory: ScanMemory,
): Wish | undefined {
  const times = addSendTimes(reports);
  const p99Ms = usualP99Ms(times);
  if (p99Ms === undefined) {
    const isKnown = reports.length === MAX_WINDOWS || sum(times.counts) === 0;
    return isKnown
      ? { capacity: STARTING_SCAN_HANDLERS, why: `${name} has few sends to protect` }
      : undefined;
  }
  const unloadedMs = usualP99Ms(addSendTimes([], memory.unloaded?.[name]));
  if (unloadedMs === undefined)
    return { capacity: 0, why: `to see how fast the sends of ${name} are without scans` };
  const slowdown = p99Ms / unloadedMs;
  const why = `the sends of ${name} take ${duration(p99Ms)} at the 99th percentile beside its scans, and ${duration(unloadedMs)} without them`;
  if (slowdown > (reports.length > 1 ? SLOWED : CLEARLY_SLOWED)) {
    const fall = Math.min(MAX_FALL, Math.max(2, slowdown));
    return { capacity: Math.min(1, busyOf(reports)) / fall, why, isSlowed: true };
  }
  const higher = Math.min(2 * capacity, STARTING_SCAN_HANDLERS);
  const mayRise = reports.length >= WINDOWS_BEFORE_RISE && higher < (memory.ceiling?.capacity ?? Infinity);
  return mayRise && slowdown < UNDISTURBED ? { capacity: higher, why } : undefined;
}

function lowered(capacity: number, wanted: number): number {
  return wanted < SMALL_STEP * capacity ? wanted : capacity;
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
  const capacity = capacityOf(sizes);
  const least = Math.max(...members.map((member) => leastCapacity(steadyScans(member, sizes))));
  const entries = members.flatMap((member) => {
    const report = member.reports.at(-1)!;
    const known = before[member.name];
    if (report.load.sendTimes && !isScanning(report))
      return [[member.name, { ...addSendTimes([report], known), at: now }] as const];
    const isUsable = known && known.p99sMs.length > 0 && now - known.at < KNOWLEDGE_LASTS_MS;
    const steady = steadyScans(member, sizes);
    const isAtLeast = steady.length >= WINDOWS_BEFORE_RISE && lowered(capacity, least) === capacity;
    if (!isUsable && isAtLeast) return [[member.name, { ...addSendTimes(steady), at: now }] as const];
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
  return sum(scans.map(({ busyMs }) => busyMs)) / (sum(reports.map(({ windowMs }) => windowMs)) || 1);
}

function isScanning(report: Report): boolean {
  return busyOf([report]) > LEAST_SHARE / 2;
}
