import { getOrInsert } from '../../control/maps.ts';
import type { Quota } from '../../control/settings.ts';
import { DeadlineWatch } from '../../scheduler/deadline-watch.ts';
import type { Access } from '../features/access.ts';
import { TokenBucket } from '../features/token-bucket.ts';
import type { Clock, Timeout } from '../model/clock.ts';

/** A share may catch up on this much, which is the largest message. */
const MAX_ARREARS_BYTES = 4 * 1024 * 1024;
const NEARLY_EMPTY_MS = 250;
const MAX_ALARM_MS = 1000;

/** The users of a tenant have one share. A user with no tenant has its own. */
interface Share {
  readonly name: string;
  readonly bucket: TokenBucket;
  inFlightBytes: number;
  waitingBytes: number;
  /** This grows by the bytes of each turn, and the share with the least goes first. */
  virtualBytes: number;
}

/** One user's turns keep their order. */
interface Lane {
  access: Access;
  share: Share;
  readonly bucket: TokenBucket;
  readonly waiting: Set<Turn>;
}

/** A turn is the right to move some bytes. */
export interface Turn {
  readonly lane: Lane;
  readonly share: Share;
  readonly sinceMs: number;
  bytes: number;
  state: 'Waiting' | 'InFlight' | 'Over';
  /** This is called once a turn that had to wait has begun, or with the cause if it never will. */
  resume: (refusal?: string) => void;
}

interface Dependencies {
  readonly clock: Clock;
  readonly rate: keyof Quota;
  /** A share starts no turn while it has this many bytes in flight. */
  readonly windowOf: (share: string, nowMs: number) => number;
}

/** Makes users wait for their quotas, and takes turns between tenants. There is one for sends, and one for deliveries. */
export class Throttle {
  readonly #parts: Dependencies;
  readonly #lanes = new Map<string, Lane>();
  readonly #shares = new Map<string, Share>();
  /** These lanes have turns waiting. The one that was served last is at the end. */
  readonly #busy = new Set<Lane>();
  readonly #deadlines: DeadlineWatch<Turn>;
  #virtualBytes = 0;
  #waitingBytes = 0;
  #alarm: { readonly atMs: number; readonly timeout: Timeout } | undefined;
  #isPumping = false;

  constructor(parts: Dependencies) {
    this.#parts = parts;
    this.#deadlines = new DeadlineWatch((turn) => this.#refuse(turn), parts.clock);
  }

  get waitingBytes(): number {
    return this.#waitingBytes;
  }

  /** Returns the lower of the user's and its tenant's rates. */
  rateOf(access: Access, nowMs: number): number {
    const { bucket, share } = this.#laneOf(access, nowMs);
    return Math.min(bucket.bytesPerSecond, share.bucket.bytesPerSecond);
  }

  /** The turn is in flight at once if it can be. If it is not, the caller must `wait` with it or drop it. */
  open(access: Access, bytes: number, nowMs: number): Turn {
    const lane = this.#laneOf(access, nowMs);
    const { share } = lane;
    const turn: Turn = { lane, share, sinceMs: nowMs, bytes, state: 'Over', resume: ignore };
    if (share.waitingBytes === 0) share.virtualBytes = Math.max(share.virtualBytes, this.#virtualBytes);
    if (share.waitingBytes === 0 && this.#mayStart(turn, nowMs)) this.#start(turn, nowMs);
    return turn;
  }

  wait(turn: Turn, untilMs: number, resume: Turn['resume']): void {
    turn.state = 'Waiting';
    turn.resume = resume;
    turn.lane.waiting.add(turn);
    turn.share.waitingBytes += turn.bytes;
    this.#waitingBytes += turn.bytes;
    this.#busy.add(turn.lane);
    this.#deadlines.set(turn, untilMs);
    this.pump();
  }

  /** Corrects the size of a turn that has begun, once that is known. */
  resize(turn: Turn, bytes: number): void {
    const [change, nowMs] = [bytes - turn.bytes, this.#parts.clock.monotonicMs()];
    turn.bytes = bytes;
    this.#charge(turn, change, nowMs);
    if (turn.state === 'InFlight') turn.share.inFlightBytes += change;
    this.pump();
  }

  /** Ends a turn, whether it waits or is in flight. Call `pump` afterwards. */
  end(turn: Turn): void {
    if (turn.state === 'Waiting') this.#leaveQueue(turn);
    else if (turn.state === 'InFlight') turn.share.inFlightBytes -= turn.bytes;
    turn.state = 'Over';
  }

  /** Refuses the oldest turn of the user that has most waiting, in the share that has most. */
  shed(): void {
    const [lane] = [...this.#busy].sort(
      (a, b) => b.share.waitingBytes - a.share.waitingBytes || b.waiting.size - a.waiting.size,
    );
    this.#refuse(firstOf(lane!));
  }

  /** Starts the waiting turns that may begin. */
  pump(): void {
    if (this.#busy.size === 0 || this.#isPumping) return;
    this.#isPumping = true;
    const nowMs = this.#parts.clock.monotonicMs();
    for (let turn; (turn = this.#findNext(nowMs));) {
      this.#leaveQueue(turn);
      if (this.#busy.delete(turn.lane)) this.#busy.add(turn.lane);
      this.#start(turn, nowMs);
      turn.resume();
    }
    this.#isPumping = false;
    this.#setAlarm(nowMs);
  }

  /** Takes new quotas for the users that wait, and forgets the users that are gone. */
  configure(find: (user: string) => Access | undefined): void {
    const nowMs = this.#parts.clock.monotonicMs();
    for (const [user, lane] of this.#lanes) {
      const access = find(user);
      if (access) this.#laneOf(access, nowMs);
      else if (lane.waiting.size === 0) this.#lanes.delete(user);
    }
    const used = new Set(this.#lanes.values().map(({ share }) => share));
    for (const [name, share] of this.#shares) if (!used.has(share)) this.#shares.delete(name);
    this.pump();
  }

  #laneOf(access: Access, nowMs: number): Lane {
    const known = this.#lanes.get(access.user);
    if (known?.access === access) return known;
    const name = access.share;
    const share = getOrInsert(this.#shares, name, () => {
      return { name, bucket: new TokenBucket(), inFlightBytes: 0, waitingBytes: 0, virtualBytes: 0 };
    });
    const lane = Object.assign(known ?? { bucket: new TokenBucket(), waiting: new Set<Turn>() }, {
      access,
      share,
    });
    lane.bucket.setRate(access.quota?.[this.#parts.rate], nowMs);
    share.bucket.setRate(access.tenant?.quota?.[this.#parts.rate], nowMs);
    this.#lanes.set(access.user, lane);
    return lane;
  }

  #findNext(nowMs: number): Turn | undefined {
    let next: Turn | undefined;
    for (const lane of this.#busy) {
      const turn = firstOf(lane);
      const isSooner = !next || turn.share.virtualBytes < next.share.virtualBytes;
      if (isSooner && this.#mayStart(turn, nowMs)) next = turn;
    }
    return next;
  }

  #mayStart(turn: Turn, nowMs: number): boolean {
    const { share, bytes } = turn;
    if (quotaWaitMs(turn, nowMs) > 0) return false;
    const windowBytes = this.#parts.windowOf(share.name, nowMs);
    if (share.inFlightBytes >= windowBytes) return false;
    if (bytes <= windowBytes) return true;
    // Equal windows are not equal shares if one tenant's messages overflow its window, so the others catch up first.
    return !this.#busy
      .values()
      .map(firstOf)
      .some(
        (other) =>
          other.share.virtualBytes < share.virtualBytes - windowBytes && quotaWaitMs(other, nowMs) === 0,
      );
  }

  #start(turn: Turn, nowMs: number): void {
    const { share, bytes } = turn;
    turn.state = 'InFlight';
    share.inFlightBytes += bytes;
    this.#virtualBytes = Math.max(this.#virtualBytes, share.virtualBytes);
    // A share that its quota has kept back must not make up for that at the others' cost.
    share.virtualBytes = Math.max(share.virtualBytes, this.#virtualBytes - MAX_ARREARS_BYTES);
    this.#charge(turn, bytes, nowMs);
  }

  #charge({ lane, share }: Turn, bytes: number, nowMs: number): void {
    lane.bucket.take(bytes, nowMs);
    share.bucket.take(bytes, nowMs);
    share.virtualBytes += bytes;
  }

  #leaveQueue(turn: Turn): void {
    const { lane, share, bytes } = turn;
    lane.waiting.delete(turn);
    if (lane.waiting.size === 0) this.#busy.delete(lane);
    share.waitingBytes -= bytes;
    this.#waitingBytes -= bytes;
    this.#deadlines.delete(turn);
  }

  #refuse(turn: Turn): void {
    const cause = this.#explain(turn);
    this.end(turn);
    turn.resume(cause);
    this.pump();
  }

  #explain({ lane: { access, bucket }, share }: Turn): string {
    const { rate, clock } = this.#parts;
    const nowMs = clock.monotonicMs();
    if (isSpent(bucket, nowMs))
      return `the user ${access.user} is over its quota: ${rate} is ${bucket.bytesPerSecond} on each shard`;
    if (isSpent(share.bucket, nowMs))
      return `the namespace ${access.tenant?.name} is over its quota in spec.tenants: ${rate} is ${share.bucket.bytesPerSecond} on each shard`;
    return `the shard is busy, and the user ${access.user} asks for more than its fair share`;
  }

  #setAlarm(nowMs: number): void {
    let waitMs = Infinity;
    for (const lane of this.#busy) waitMs = Math.min(waitMs, quotaWaitMs(firstOf(lane), nowMs) || Infinity);
    if (waitMs === Infinity || (this.#alarm && this.#alarm.atMs <= nowMs + waitMs)) return;
    this.#alarm?.timeout.cancel();
    const delayMs = Math.min(Math.ceil(waitMs), MAX_ALARM_MS);
    const timeout = this.#parts.clock.after(delayMs, () => {
      this.#alarm = undefined;
      this.pump();
    });
    this.#alarm = { atMs: nowMs + delayMs, timeout };
  }
}

/** Tells whether a turn waits for a quota, and not only for its share. */
export function isOverQuota({ lane, share }: Turn, nowMs: number): boolean {
  return isSpent(lane.bucket, nowMs) || isSpent(share.bucket, nowMs);
}

/** A bucket that holds turns back hovers about empty, so it is asked whether it is nearly so. */
function isSpent(bucket: TokenBucket, nowMs: number): boolean {
  return bucket.waitMs(nowMs - NEARLY_EMPTY_MS) > 0;
}

function quotaWaitMs({ lane, share }: Turn, nowMs: number): number {
  return Math.max(lane.bucket.waitMs(nowMs), share.bucket.waitMs(nowMs));
}

function firstOf({ waiting }: Lane): Turn {
  return waiting.values().next().value!;
}

function ignore(): void {}
