import type { Quota } from '../../control/settings.ts';
import type { Scheduler } from '../../scheduler/scheduler.ts';
import type { Users } from '../features/access.ts';
import { Contention } from '../features/contention.ts';
import { MAX_WINDOW_BYTES, SendWindow } from '../features/send-window.ts';
import { StandingQueue } from '../features/standing-queue.ts';
import type { BrokerCall, ReadPermit } from '../master/broker-call.ts';
import { Throttle, isOverQuota } from '../master/throttle.ts';
import type { Turn } from '../master/throttle.ts';
import type { Clock } from '../model/clock.ts';
import { Overload } from '../model/failure.ts';
import type { Answer } from '../model/messages.ts';
import type { SendBundle, Stored } from '../model/send-bundle.ts';
import { UserTraffic } from './user-traffic.ts';

/**
 * A call waits for at most this share of its time. Java's client makes three tries within one timeout, and so hears the
 * cause of the last before it gives up on a send that might yet be stored.
 */
const WAIT_SHARE = 0.3;
/** A send that is within its quota waits longer, since its queue is about to shrink and a retry would only lengthen it. */
const FAIR_WAIT_SHARE = 0.75;
const WAIT_JITTER = 1 / 3;
const MAX_SEND_WAIT_MS = 18_000;
/** A pull that has waited this long is answered with nothing, and its client asks again. */
const MAX_READ_WAIT_MS = 2000;
/** The sends that wait may take this share of `maxQueueBytes`, so that the others always find room. */
const WAITING_SHARE_OF_CAP = 0.5;
/** On an overloaded shard, each tenant that need not yield has this much in flight, and so gets as much as the others. */
const EQUAL_WINDOW_BYTES = 1024 * 1024;
/** One read takes at most this much of its user's quota, so that the user's other consumers soon have their turns. */
const READ_QUOTA_SECONDS = 0.05;
/** In one turn of the event loop, a tenant that has to yield begins to read this much, and one that shares this much. */
const READ_WINDOW_BYTES = { Alone: Infinity, Shared: 4 * 1024 * 1024, Yielding: 128 * 1024 };
/** A read that has no limit is counted as this large until it has ended. */
const USUAL_READ_BYTES = 256 * 1024;

interface Dependencies {
  readonly clock: Clock;
  readonly scheduler: Scheduler;
  readonly users: () => Users;
  readonly maxQueueBytes: () => number;
}

/** Holds a master's users to their quotas and to fair shares. Their calls wait first, and only then are refused. */
export class Admission {
  readonly traffic = new UserTraffic();
  readonly #parts: Dependencies;
  readonly #contention: Contention;
  readonly #window = new SendWindow();
  readonly #queue = new StandingQueue();
  readonly #sends: Throttle;
  readonly #reads: Throttle;
  /** These are in their order of arrival. */
  readonly #waitingSends = new Set<BrokerCall>();
  #readsOfTurn: Turn[] = [];
  #periodStartMs: number;
  /** This is the smallest window for which a send has waited in this period. */
  #limitingBytes = Infinity;
  #isPumpDue = false;
  #configuredUsers: Users | undefined;

  constructor(parts: Dependencies) {
    const { clock } = parts;
    const throttle = (rate: keyof Quota, windowOf: (share: string, nowMs: number) => number): Throttle =>
      new Throttle({ clock, rate, windowOf });
    this.#parts = parts;
    this.#periodStartMs = clock.monotonicMs();
    this.#contention = new Contention(this.#periodStartMs);
    this.#sends = throttle('publishBytesPerSecond', (share, nowMs) => this.#sendWindowOf(share, nowMs));
    this.#reads = throttle(
      'consumeBytesPerSecond',
      (share, nowMs) => READ_WINDOW_BYTES[this.#contention.standingOf(share, nowMs)],
    );
  }

  /** Starts a send now, or once it is its user's turn. */
  send(call: BrokerCall, bundle: SendBundle, nowMs: number): void {
    const { scheduler, users, maxQueueBytes } = this.#parts;
    const sends = this.#sends;
    if (call.turn) sends.end(call.turn);
    const turn = (call.turn = sends.open(users().get(call.request.user), bundle.records.length, nowMs));
    if (turn.state === 'InFlight') return this.#startSend(call, turn, nowMs);
    const refusal = scheduler.holdBytes(call);
    if (refusal) return call.refuse(refusal);
    this.#noteWait(turn, nowMs);
    this.#waitingSends.add(call);
    const share = isOverQuota(turn, nowMs) ? WAIT_SHARE : FAIR_WAIT_SHARE;
    const waitMs = Math.min(MAX_SEND_WAIT_MS, share * (call.deadline - nowMs));
    // Sends that came in a burst would be refused in one, and their successors would come in the next.
    const untilMs = nowMs + waitMs * (1 - WAIT_JITTER * this.#parts.clock.random());
    sends.wait(turn, untilMs, (cause) => this.#resumeSend(call, turn, cause));
    while (sends.waitingBytes > WAITING_SHARE_OF_CAP * maxQueueBytes()) sends.shed();
  }

  answered(call: BrokerCall, turn: Turn, answer: Answer): void {
    if (turn.state === 'InFlight' && answer.type === 'result') {
      const nowMs = this.#parts.clock.monotonicMs();
      this.traffic.of(call.request.user).publishedBytes += turn.bytes;
      const stored = answer.value as Stored;
      // Any other answer may have come without the replicas, and says nothing of how long a send takes.
      if (stored.status === 'Acknowledged' && !stored.refusals)
        this.#noteTime(turn.bytes, call.submittedAt, nowMs);
      if (turn.share.waitingBytes > 0) stored.heldBy = this.#findHoldBack(turn, nowMs);
    }
    this.#sends.end(turn);
    // Answers come while the log is being applied, which is no time to append to it.
    if (this.#waitingSends.size > 0) this.#pumpSoon();
  }

  /** Takes back a send that waits, and tells whether it did wait. */
  withdraw(call: BrokerCall): boolean {
    if (!this.#waitingSends.delete(call)) return false;
    this.#parts.scheduler.releaseBytes(call);
    this.#sends.end(call.turn!);
    return true;
  }

  /** Takes back all the sends that wait, and returns them in their order of arrival. */
  takeAll(): BrokerCall[] {
    return [...this.#waitingSends].filter((call) => this.withdraw(call));
  }

  /** Resolves once the call's user may read. It rejects with an Overload if that takes too long. */
  beginRead({ access, deadline }: BrokerCall): ReadPermit | Promise<ReadPermit> {
    const nowMs = this.#parts.clock.monotonicMs();
    const standing = this.#contention.standingOf(access.share, nowMs);
    const maxBytes = Math.min(
      this.#reads.rateOf(access, nowMs) * READ_QUOTA_SECONDS,
      standing === 'Yielding' ? READ_WINDOW_BYTES.Yielding : Infinity,
    );
    const turn = this.#reads.open(access, Math.ceil(Math.min(maxBytes, USUAL_READ_BYTES)), nowMs);
    if (turn.state === 'InFlight') return this.#permit(turn, maxBytes);
    const untilMs = nowMs + Math.min(MAX_READ_WAIT_MS, WAIT_SHARE * (deadline - nowMs));
    return new Promise((resolve, reject) =>
      this.#reads.wait(turn, untilMs, (cause) => {
        this.traffic.of(access.user).consumeDelayMs += this.#parts.clock.monotonicMs() - nowMs;
        if (cause === undefined) resolve(this.#permit(turn, maxBytes));
        else reject(new Overload(cause));
      }),
    );
  }

  tick(): void {
    const nowMs = this.#parts.clock.monotonicMs();
    const users = this.#parts.users();
    this.#contention.tick(nowMs);
    this.#window.endPeriod(this.#limitingBytes <= this.#window.bytes);
    this.#queue.endPeriod(this.#limitingBytes < Infinity);
    this.#limitingBytes = Infinity;
    this.#periodStartMs = nowMs;
    if (users !== this.#configuredUsers) {
      this.#configuredUsers = users;
      this.traffic.keepOnly((user) => users.has(user));
      for (const throttle of [this.#sends, this.#reads])
        throttle.configure((user) => (users.has(user) ? users.get(user) : undefined));
    }
    this.#sends.pump();
  }

  #sendWindowOf(share: string, nowMs: number): number {
    const standing = this.#contention.standingOf(share, nowMs);
    if (standing === 'Alone') return Infinity;
    if (!this.#queue.isStanding) return MAX_WINDOW_BYTES;
    return standing === 'Yielding' ? this.#window.bytes : EQUAL_WINDOW_BYTES;
  }

  #noteTime(bytes: number, startedAtMs: number, nowMs: number): void {
    this.#queue.note(bytes, nowMs - startedAtMs);
    if (startedAtMs >= this.#periodStartMs) this.#window.note(bytes, nowMs - startedAtMs);
  }

  #noteWait({ share }: Turn, nowMs: number): void {
    const windowBytes = this.#sendWindowOf(share.name, nowMs);
    if (share.inFlightBytes >= windowBytes) this.#limitingBytes = Math.min(this.#limitingBytes, windowBytes);
  }

  /** For a tenant that has sends waiting. */
  #findHoldBack(turn: Turn, nowMs: number): Stored['heldBy'] {
    if (this.#contention.standingOf(turn.share.name, nowMs) !== 'Yielding') return undefined;
    if (isOverQuota(turn, nowMs)) return 'Quota';
    return this.#queue.isStanding ? 'Share' : undefined;
  }

  #startSend(call: BrokerCall, turn: Turn, nowMs: number): void {
    this.#contention.note(turn.share.name, turn.bytes, nowMs);
    call.start();
  }

  #resumeSend(call: BrokerCall, turn: Turn, cause: string | undefined): void {
    const nowMs = this.#parts.clock.monotonicMs();
    const traffic = this.traffic.of(call.request.user);
    this.#waitingSends.delete(call);
    this.#parts.scheduler.releaseBytes(call);
    traffic.publishDelayMs += call.count * (nowMs - turn.sinceMs);
    if (cause === undefined) return this.#startSend(call, turn, nowMs);
    traffic.refusedSends += call.count;
    call.answer(new Overload(`${cause}; the message was not stored`).failure);
  }

  #pumpSoon(): void {
    if (this.#isPumpDue) return;
    this.#isPumpDue = true;
    this.#parts.clock.soon(() => {
      this.#isPumpDue = false;
      this.#sends.pump();
    });
  }

  /** A read is in flight only for the turn in which it begins, so one that waits for the disk keeps no other waiting. */
  #permit(turn: Turn, maxBytes: number): ReadPermit {
    if (this.#readsOfTurn.push(turn) === 1) this.#parts.clock.soon(this.#endTurn);
    return {
      maxBytes,
      end: (bytes) => {
        this.traffic.of(turn.lane.access.user).consumedBytes += bytes;
        if (bytes > 0) this.#contention.note(turn.share.name, bytes, this.#parts.clock.monotonicMs());
        this.#reads.resize(turn, bytes);
      },
    };
  }

  readonly #endTurn = (): void => {
    const turns = this.#readsOfTurn;
    this.#readsOfTurn = [];
    for (const turn of turns) this.#reads.end(turn);
    this.#reads.pump();
  };
}
