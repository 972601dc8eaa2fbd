import { CLOCK_TOLERANCE_MS, StepDetector } from '../../control/wall-clock.ts';
import type { ClockReading } from '../../control/wall-clock.ts';
import type { Now, Outage, SharedTime } from '../model/clock.ts';

/** A step that most clocks have made is followed when it has lasted this long. */
export const MAJORITY_PATIENCE_MS = 60_000;
/** The same for a step of the master's clock alone, and for an outage that ages what is stored. */
export const PATIENCE_MS = 15 * 60_000;
/** A shorter outage is an ordinary restart, which must not make timers wait. */
const LONG_OUTAGE_MS = 60_000;
/** Timers that came due in a long outage wait until a clock has run steadily for this long. */
export const OVERDUE_PATIENCE_MS = 10_000;
/** A reading may have waited in a queue, so a step needs readings that came this long after the first doubt. */
const CONFIRMATION_MS = 2000;
const WITNESS_LIFETIME_MS = 10_000;
/** A small difference is made up by running this much faster or slower, so that time never goes backwards. */
const SLEW_RATE = 0.1;
/** Within this much of its own, the shard's time is exactly the machine's. */
const EXACT_WITHIN_MS = 50;

/** A clock, as last heard. Its time is the monotonic time plus `offsetMs`. */
interface Witness {
  readonly offsetMs: number;
  readonly steadySinceMs: number;
  readonly heardAtMs: number;
}

/**
 * The time that a shard goes by. It advances by the monotonic clock, and the wall clocks of the members and of the
 * operator are only witnesses to it. The master decides when it steps, and its replicas take it from the master, so
 * that a failover continues it. Every `Now` here is the machine's own.
 */
export class ShardTime {
  readonly #detector = new StepDetector();
  readonly #others = new Map<string, Witness>();
  #own: Witness;
  /** It is unknown until this member has heard a master or become one. */
  #offsetMs: number | undefined;
  #setAtMs = 0;
  #latestMs = 0;
  #outage: Outage | undefined;
  /** The time was taken from the log, because every clock was behind it. */
  #isLowerBound = false;
  #doubtedSinceMs: number | undefined;

  constructor(now: Now) {
    this.#own = toWitness(this.reading(now), now.monotonicMs);
  }

  /** How far this machine's clock was ahead of the shard's time at the last tick. */
  get skewMs(): number {
    return this.#own.offsetMs - (this.#offsetMs ?? this.#own.offsetMs);
  }

  /** Only a step that `decide` returns makes this go backwards on a master. */
  read(wallMs: number, monotonicMs: number): number {
    if (this.#offsetMs === undefined) return wallMs;
    const timeMs = monotonicMs + this.#offsetMs;
    const rounded = Math.abs(wallMs - timeMs) <= EXACT_WITHIN_MS ? wallMs : Math.floor(timeMs);
    if (rounded > this.#latestMs) this.#latestMs = rounded;
    return this.#latestMs;
  }

  /** What this machine's clock has to say as a witness. */
  reading({ wallMs, monotonicMs }: Now): ClockReading {
    return this.#detector.read(wallMs, monotonicMs);
  }

  hear(name: string, reading: ClockReading, monotonicMs: number): void {
    this.#others.set(name, toWitness(reading, monotonicMs));
  }

  share(now: Now): SharedTime {
    return { timeMs: this.read(now.wallMs, now.monotonicMs), outage: this.#outage };
  }

  /** Takes the master's time, which is up to `delayMs` old. */
  adopt({ timeMs, outage }: SharedTime, delayMs: number, { wallMs, monotonicMs }: Now): void {
    const believedMs = wallMs >= timeMs && wallMs <= timeMs + delayMs ? wallMs : timeMs;
    this.#set(believedMs - monotonicMs, this.#offsetMs === undefined ? monotonicMs : this.#setAtMs);
    this.#outage = outage;
  }

  /** Comes before each term as master. `loggedAtMs` is the latest time in the log, or 0. */
  lead(loggedAtMs: number, now: Now): void {
    const { monotonicMs } = now;
    this.tick(now);
    this.#doubtedSinceMs = undefined;
    if (this.#offsetMs === undefined) this.#start(loggedAtMs, monotonicMs);
    // Stored times stay in order though the last master was a little ahead.
    if (loggedAtMs - monotonicMs - this.#offsetMs! <= CLOCK_TOLERANCE_MS)
      this.#latestMs = Math.max(this.#latestMs, loggedAtMs);
    this.#acceptOutage(monotonicMs);
  }

  tick(now: Now): void {
    const { monotonicMs } = now;
    const maxSlewMs = SLEW_RATE * (monotonicMs - this.#own.heardAtMs);
    this.#own = toWitness(this.reading(now), monotonicMs);
    for (const [name, { heardAtMs }] of this.#others)
      if (monotonicMs - heardAtMs > WITNESS_LIFETIME_MS) this.#others.delete(name);
    if (this.#offsetMs !== undefined && agrees(this.#own, this.#offsetMs))
      this.#offsetMs += Math.max(-maxSlewMs, Math.min(this.skewMs, maxSlewMs));
  }

  /** The master calls this after each tick. If the time steps, it returns by how much, and that has to be logged. */
  decide(monotonicMs: number): number | undefined {
    const offsetMs = this.#offsetMs!;
    const backers = this.#backersOf(offsetMs);
    this.#isLowerBound &&= backers.length === 0;
    this.#acceptOutage(monotonicMs);
    const [rivals] = this.#witnesses()
      .filter((witness) => !agrees(witness, offsetMs))
      .map((witness) => this.#backersOf(witness.offsetMs).filter((it) => !backers.includes(it)))
      .sort((a, b) => b.length - a.length);
    const isDoubted = rivals !== undefined && rivals.length >= backers.length;
    this.#doubtedSinceMs = isDoubted ? (this.#doubtedSinceMs ?? monotonicMs) : undefined;
    if (!isDoubted || !this.#isConvincedBy(rivals, backers.length, monotonicMs)) return undefined;

    const stepMs = Math.round(rivals[0]!.offsetMs - offsetMs);
    this.#set(offsetMs + stepMs, monotonicMs);
    this.#outage &&= {
      fromMs: this.#outage.fromMs + Math.max(0, stepMs),
      toMs: monotonicMs + offsetMs + stepMs,
    };
    return stepMs;
  }

  /** The age that something from `sinceMs` has for certain. Whatever is deleted or given up by age goes by this. */
  provenAgeMs(sinceMs: number, now: Now): number {
    if (this.#backersOf(this.#offsetMs!).length === 0) return 0;
    const timeMs = this.read(now.wallMs, now.monotonicMs);
    const outage = this.#outage;
    if (!outage || sinceMs >= outage.toMs) return timeMs - sinceMs;
    return timeMs - outage.toMs + Math.max(0, Math.min(outage.fromMs, outage.toMs) - sinceMs);
  }

  /** Tells whether a timer is due only by a clock that may yet turn out to have been wrong when the shard started. */
  isDueInDoubt(dueMs: number, monotonicMs: number): boolean {
    const outage = this.#outage;
    if (!outage || outage.toMs - outage.fromMs < LONG_OUTAGE_MS) return false;
    if (dueMs <= outage.fromMs || dueMs > outage.toMs) return false;
    return countSteady(this.#backersOf(this.#offsetMs!), OVERDUE_PATIENCE_MS, monotonicMs) === 0;
  }

  /** With no master's time to continue, most clocks decide. Of equally many, the earlier time can do less harm. */
  #start(loggedAtMs: number, monotonicMs: number): void {
    const loggedOffsetMs = loggedAtMs - monotonicMs;
    const rank = (witness: Witness): number => (loggedAtMs > 0 ? witness.offsetMs : witness.steadySinceMs);
    const [chosen] = this.#witnesses()
      .filter(({ offsetMs }) => offsetMs >= loggedOffsetMs - CLOCK_TOLERANCE_MS)
      .sort((a, b) => rank(a) - rank(b))
      .map(({ offsetMs }) => this.#backersOf(offsetMs))
      .sort((a, b) => b.length - a.length);
    this.#set(chosen?.[0]!.offsetMs ?? loggedOffsetMs, monotonicMs);
    this.#isLowerBound = !chosen;
    if (loggedAtMs > 0)
      this.#outage = { fromMs: loggedAtMs, toMs: Math.floor(monotonicMs + this.#offsetMs!) };
  }

  #isConvincedBy(rivals: readonly Witness[], backerCount: number, monotonicMs: number): boolean {
    const doubtedSinceMs = this.#doubtedSinceMs!;
    const ownSinceMs = Math.max(doubtedSinceMs, this.#own.steadySinceMs);
    if (rivals.includes(this.#own) && monotonicMs - ownSinceMs >= PATIENCE_MS) return true;

    const confirmed = rivals.filter(({ heardAtMs }) => heardAtMs - doubtedSinceMs >= CONFIRMATION_MS);
    if (confirmed.length <= backerCount) return false;
    // Clocks that have not stepped since the time was set show that it was set wrongly.
    const patienceMs = Math.min(MAJORITY_PATIENCE_MS, monotonicMs - this.#setAtMs - CONFIRMATION_MS / 2);
    if (confirmed.length > 1 && 2 * countSteady(confirmed, patienceMs, monotonicMs) >= confirmed.length)
      return true;

    const stepMs = confirmed[0]!.offsetMs - this.#offsetMs!;
    if (stepMs > 0) return this.#isLowerBound;
    // An outage was not as long as it seemed, if a clock that says so has lasted longer than the one at the start did.
    const outageMs = this.#outage ? this.#outage.toMs - this.#outage.fromMs : 0;
    return -stepMs <= outageMs && monotonicMs - doubtedSinceMs >= doubtedSinceMs - this.#setAtMs;
  }

  #acceptOutage(monotonicMs: number): void {
    if (!this.#outage) return;
    const backers = this.#backersOf(this.#offsetMs!);
    const hasLasted = monotonicMs + this.#offsetMs! - this.#outage.toMs >= PATIENCE_MS;
    const isWitnessed = backers.length > 1 && countSteady(backers, PATIENCE_MS, monotonicMs) > 0;
    if (hasLasted || isWitnessed) this.#outage = undefined;
  }

  #set(offsetMs: number, atMs: number): void {
    this.#offsetMs = offsetMs;
    this.#setAtMs = atMs;
    this.#latestMs = 0;
    this.#isLowerBound = false;
    this.#doubtedSinceMs = undefined;
  }

  /** This machine's own clock comes first, so that it is the one to go by among those that agree. */
  #witnesses(): Witness[] {
    return [this.#own, ...this.#others.values()];
  }

  #backersOf(offsetMs: number): Witness[] {
    return this.#witnesses().filter((witness) => agrees(witness, offsetMs));
  }
}

function toWitness({ wallMs, steadyMs }: ClockReading, monotonicMs: number): Witness {
  return { offsetMs: wallMs - monotonicMs, steadySinceMs: monotonicMs - steadyMs, heardAtMs: monotonicMs };
}

function agrees(witness: Witness, offsetMs: number): boolean {
  return Math.abs(witness.offsetMs - offsetMs) <= CLOCK_TOLERANCE_MS;
}

function countSteady(witnesses: readonly Witness[], forMs: number, monotonicMs: number): number {
  return witnesses.filter(({ steadySinceMs }) => monotonicMs - steadySinceMs >= forMs).length;
}
