import { toProblem } from '../../control/report.ts';
import type { Problem } from '../../control/report.ts';
import type { ShardRecord } from '../../control/shard.ts';
import { CLOCK_TOLERANCE_MS } from '../../control/wall-clock.ts';
import type { ClockReading } from '../../control/wall-clock.ts';
import { PATIENCE_MS, ShardTime } from '../features/shard-time.ts';
import type { Clock, Now, ShardClock, Timeout } from '../model/clock.ts';
import { PeerError } from '../model/peers.ts';
import type { AnswerTo, Peers, Question } from '../model/peers.ts';

const ASK_INTERVAL_MS = 1000;
const ASK_TIMEOUT_MS = 5000;
/** An answer that took longer says too little about the time, and is taken only for want of any other. */
const MAX_DELAY_MS = 500;
/** No member can have this name. */
const OPERATOR = '(operator)';

interface Dependencies {
  readonly memberName: string;
  /** The machine's own. */
  readonly clock: Clock;
  readonly peers: Peers;
  readonly warn: (problem: Problem) => void;
}

type Master = NonNullable<ShardRecord['master']>;

/** A member's clock, whose time of day is the shard's. It gathers the readings that `ShardTime` decides on. */
export class Timekeeper implements ShardClock {
  readonly #parts: Dependencies;
  readonly #machine: Clock;
  readonly #time: ShardTime;
  #master: Master | undefined;
  #hasTime = false;
  #askAtMs = 0;
  #warnedAtMs = -Infinity;

  constructor(parts: Dependencies) {
    this.#parts = parts;
    this.#machine = parts.clock;
    this.#time = new ShardTime(parts.clock.now());
  }

  wallMs(): number {
    return this.#time.read(this.#machine.wallMs(), this.#machine.monotonicMs());
  }

  monotonicMs(): number {
    return this.#machine.monotonicMs();
  }

  now(): Now {
    const monotonicMs = this.#machine.monotonicMs();
    return { wallMs: this.#time.read(this.#machine.wallMs(), monotonicMs), monotonicMs };
  }

  after(delayMs: number, work: () => void): Timeout {
    return this.#machine.after(delayMs, work);
  }

  soon(work: () => void): void {
    this.#machine.soon(work);
  }

  random(): number {
    return this.#machine.random();
  }

  provenAgeMs(sinceMs: number): number {
    return this.#time.provenAgeMs(sinceMs, this.#machine.now());
  }

  isDueInDoubt(dueMs: number): boolean {
    return this.#time.isDueInDoubt(dueMs, this.monotonicMs());
  }

  hearOperator(reading: ClockReading): void {
    this.#time.hear(OPERATOR, reading, this.monotonicMs());
  }

  /** Answers a replica. Only a member that is serving as master gives it the shard's time. */
  answer({ memberName, reading }: Question<'clock'>, isMaster: boolean): AnswerTo<'clock'> {
    const now = this.#machine.now();
    this.#time.hear(memberName, reading, now.monotonicMs);
    return { reading: this.#time.reading(now), shared: isMaster ? this.#time.share(now) : undefined };
  }

  follow(master: Master | undefined): void {
    this.#master = master;
    if (master) void this.#ask(master);
  }

  lead(loggedAtMs: number): void {
    this.#master = undefined;
    this.#hasTime = true;
    this.#time.lead(loggedAtMs, this.#machine.now());
  }

  /** On a master, it returns how far the shard's time has stepped, if it has. */
  tick(isMaster: boolean): number | undefined {
    const now = this.#machine.now();
    this.#time.tick(now);
    if (this.#master && now.monotonicMs >= this.#askAtMs) void this.#ask(this.#master);
    const stepMs = isMaster ? this.#time.decide(now.monotonicMs) : undefined;
    if (stepMs !== undefined) this.#reportStep(stepMs);
    else if (isMaster || this.#master) this.#reportSkew(now.monotonicMs);
    return stepMs;
  }

  async #ask(master: Master): Promise<void> {
    const { memberName, peers } = this.#parts;
    const asked = this.#machine.now();
    this.#askAtMs = asked.monotonicMs + ASK_INTERVAL_MS;
    try {
      const question = { type: 'clock', memberName, reading: this.#time.reading(asked) } as const;
      const address = { host: master.host, port: master.replicationPort };
      const { reading, shared } = await peers.ask(address, question, ASK_TIMEOUT_MS);
      const now = this.#machine.now();
      const delayMs = now.monotonicMs - asked.monotonicMs;
      if (master !== this.#master || (delayMs > MAX_DELAY_MS && this.#hasTime)) return;
      // A master of release 0.1 would answer with all its topics each time.
      if (!reading) return this.follow(undefined);
      this.#time.hear(master.name, reading, now.monotonicMs);
      // A new master has replicas before it serves. Without its time, this member's next term would begin by a guess.
      if (!shared) return void (this.#askAtMs = now.monotonicMs);
      this.#time.adopt(shared, delayMs, now);
      this.#hasTime = true;
    } catch (error) {
      if (!(error instanceof PeerError)) throw error;
    }
  }

  #reportStep(stepMs: number): void {
    const direction = stepMs > 0 ? 'forwards' : 'back';
    const to = new Date(this.wallMs()).toISOString();
    this.#parts.warn(
      toProblem('ClockStepped', `the shard's time is set ${direction} by ${seconds(stepMs)}, to ${to}`),
    );
  }

  #reportSkew(monotonicMs: number): void {
    const { skewMs } = this.#time;
    if (Math.abs(skewMs) <= CLOCK_TOLERANCE_MS || monotonicMs - this.#warnedAtMs < PATIENCE_MS) return;
    this.#warnedAtMs = monotonicMs;
    const skew = `${seconds(skewMs)} ${skewMs > 0 ? 'ahead of' : 'behind'} the shard's time`;
    this.#parts.warn(
      toProblem(
        'ClockNotBelieved',
        `its clock is ${skew}, and is not believed; check the time service of its node`,
      ),
    );
  }
}

function seconds(ms: number): string {
  return `${Math.round(Math.abs(ms) / 1000)} s`;
}
