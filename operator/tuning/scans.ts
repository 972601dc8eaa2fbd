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
/** Where many groups are behind on the same messages, each gets enough to read this many times what is sent. */
const CATCH_UP_FACTOR_PER_GROUP = 2;
/** And enough to wait no longer than this, since clients give a query up after 3 s. */
const MAX_SCAN_WAIT_MS = 1000;
const MAX_WINDOWS = 5;
const WINDOWS_BEFORE_RISE = 3;
const MAX_FALL = 8;
/** A step between two capacities whose ratio is nearer to 1 than this is not worth a change. */
const SMALL_STEP = 0.75;
/** Unloaded times are not measured again for this long. No ceiling lasts longer. */
const KNOWLEDGE_LASTS_MS = 300_000;
/** Sends may have been slow by chance, so a ceiling is short at first, and grows each time that it proves right. */
const FIRST_CEILING_MS = 30_000;
const CEILING_GROWTH = 4;
const RESTORE_AFTER_MS = 60_000;

/** The times of a member's sends while it had next to no scans. */
interface Unloaded extends SendTimes {
  readonly at: number;
  /** Something other than scans had made these sends slow, and it may pass. */
  readonly isDisturbed?: boolean;
}

/** This capacity slowed sends, and is not tried again for a while. */
interface Ceiling {
  readonly capacity: number;
  readonly until: number;
  readonly lastsMs: number;
}

export interface ScanMemory {
  readonly unloaded?: Readonly<Record<string, Unloaded>>;
  /** By member, the worst 99th percentile for which scans are being held back. */
  readonly slowedMs?: Readonly<Record<string, number>>;
  readonly ceiling?: Ceiling;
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
    slowedMs: before.slowedMs,
    ceiling: before.ceiling,
    scannedAt: scanning.length > 0 ? now : (before.scannedAt ?? now),
  };
  const steady = scanning.map((member) => ({ ...member, reports: steadyScans(member, sizes) }));
  const unhelped = steady.find((member) => isAtLeast(situation, member) && isUnhelped(member, memory));
  if (unhelped) return giveUpHoldingBack(situation, unhelped, memory);
  const wish =
    now - memory.scannedAt! >= RESTORE_AFTER_MS
      ? { capacity: STARTING_SCAN_HANDLERS, why: 'the scans have ended' }
      : chooseWish(capacity, steady, withoutEndedCeiling(memory, now));
  const resized = wish && withCapacity(situation, wish.capacity);
  if (!resized || capacityOf(resized) === capacity) return { memory };
  const change = { sizes: resized, why: wish.why };
  if (wish.isSlowed) return { memory: noteSlowed(situation, steady, memory), change };
  const isRestored = wish.capacity >= STARTING_SCAN_HANDLERS;
  return { memory: isRestored ? { ...memory, slowedMs: undefined } : memory, change };
}

function noteSlowed(
  { sizes, now }: Situation,
  members: readonly MemberReports[],
  memory: ScanMemory,
): ScanMemory {
  const slowed = members.map(({ name, reports }) => {
    const p99Ms = usualP99Ms(addSendTimes(reports)) ?? 0;
    return [name, Math.max(memory.slowedMs?.[name] ?? 0, p99Ms)] as const;
  });
  const ceiling = nextCeiling(capacityOf(sizes), memory.ceiling, now);
  return { ...memory, ceiling, slowedMs: Object.fromEntries(slowed) };
}

/** A ceiling that has ended is remembered only to set the length of the next. */
function withoutEndedCeiling(memory: ScanMemory, now: number): ScanMemory {
  return memory.ceiling && now >= memory.ceiling.until ? { ...memory, ceiling: undefined } : memory;
}

function nextCeiling(capacity: number, last: Ceiling | undefined, now: number): Ceiling {
  const isRecent = last && now < last.until + KNOWLEDGE_LASTS_MS;
  const lastsMs = isRecent
    ? Math.min(last.lastsMs * (now < last.until ? 1 : CEILING_GROWTH), KNOWLEDGE_LASTS_MS)
    : FIRST_CEILING_MS;
  return { capacity, lastsMs, until: now + lastsMs };
}

/** Tells whether a member's sends are still slow, and hardly faster than before its scans were held back. */
function isUnhelped({ name, reports }: MemberReports, { unloaded, slowedMs }: ScanMemory): boolean {
  const p99Ms = usualP99Ms(addSendTimes(reports)) ?? 0;
  const unloadedMs = usualP99Ms(addSendTimes([], unloaded?.[name])) ?? Infinity;
  return p99Ms > SLOWED * unloadedMs && SLOWED * p99Ms > (slowedMs?.[name] || Infinity);
}

/** A disk, a replica or a neighbour slows the sends, so scans are judged against the present times from now on. */
function giveUpHoldingBack(
  situation: Situation,
  { name, reports }: MemberReports,
  { unloaded, scannedAt }: ScanMemory,
): Proposal<ScanMemory> {
  const disturbed = { ...addSendTimes(reports), at: situation.now, isDisturbed: true };
  return {
    memory: { unloaded: { ...unloaded, [name]: disturbed }, scannedAt },
    change: {
      sizes: withCapacity(situation, STARTING_SCAN_HANDLERS),
      why: `holding scans back did not make the sends of ${name} faster`,
    },
  };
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
  const isUrgent = need.capacity >= STARTING_SCAN_HANDLERS;
  if (capacity < (isUrgent ? 1 : SMALL_STEP) * need.capacity)
    return { ...need, capacity: roundUp(need.capacity) };
  const wishes = members.map((member) => wishForSends(capacity, member, memory) ?? { capacity, why: '' });
  const wish = maxBy(wishes, (it) => -it.capacity)!;
  return wish.capacity > capacity
    ? wish
    : { ...wish, capacity: lowered(capacity, roundUp(Math.max(need.capacity, wish.capacity))) };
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

/** Above 1, a capacity is a whole number of handlers. */
function roundUp(capacity: number): number {
  return capacity > 1 ? Math.ceil(capacity) : capacity;
}

function lowered(capacity: number, wanted: number): number {
  return wanted < SMALL_STEP * capacity ? wanted : capacity;
}

function leastCapacity(reports: readonly Report[]): number {
  const methods = reports.flatMap(({ load }) => load.methods);
  const total = (access: Access, figure: 'bytes' | 'waitMs' | 'completed'): number =>
    sum(methods.map((it) => (it.access === access && it[figure]) || 0));
  const fanOut = reports.at(-1)?.broker?.scanFanOut ?? 0;
  const factor = Math.max(CATCH_UP_FACTOR, CATCH_UP_FACTOR_PER_GROUP * fanOut);
  const toCatchUp = (factor * total('Write', 'bytes')) / Math.max(1, total('Scan', 'bytes'));
  const toBeInTime = total('Scan', 'waitMs') / Math.max(1, total('Scan', 'completed')) / MAX_SCAN_WAIT_MS;
  const busy = busyOf(reports);
  const needed = Math.max(LEAST_SHARE, busy * toCatchUp, Math.min(1, Math.min(1, busy) * toBeInTime));
  return Math.min(STARTING_SCAN_HANDLERS, needed);
}

/** Tells whether scans have been as low as they may go for long enough to judge a member's sends. */
function isAtLeast({ members, sizes }: Situation, member: MemberReports): boolean {
  const capacity = capacityOf(sizes);
  if (steadyScans(member, sizes).length < WINDOWS_BEFORE_RISE) return false;
  const least = Math.max(...members.map((it) => leastCapacity(steadyScans(it, sizes))));
  return lowered(capacity, roundUp(least)) === capacity;
}

/** Where scans never end, the times at their least capacity have to stand for the unloaded ones. */
function noteUnloaded(
  situation: Situation,
  before: NonNullable<ScanMemory['unloaded']>,
): ScanMemory['unloaded'] {
  const { members, sizes, now } = situation;
  const entries = members.flatMap((member) => {
    const report = member.reports.at(-1)!;
    const known = before[member.name];
    if (report.load.sendTimes && !isScanning(report))
      return [[member.name, { ...addSendTimes([report], known), at: now }] as const];
    const isUsable = known && known.p99sMs.length > 0 && now - known.at < KNOWLEDGE_LASTS_MS;
    const steady = steadyScans(member, sizes);
    if (!isUsable && isAtLeast(situation, member))
      return [[member.name, { ...addSendTimes(steady), at: now }] as const];
    const mayHaveRecovered =
      known?.isDisturbed &&
      (!isUsable || SLOWED * (usualP99Ms(addSendTimes(steady)) ?? Infinity) < usualP99Ms(known)!);
    return known && !mayHaveRecovered ? [[member.name, known] as const] : [];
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
