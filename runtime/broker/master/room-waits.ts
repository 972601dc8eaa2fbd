import type { Clock, Timeout } from '../model/clock.ts';
import type { BrokerCall } from './broker-call.ts';

/** A stock client gives a send up after 3 s, and the replicas need some of that time. */
const MAX_WAIT_MS = 1500;
const POLL_MS = 20;

interface Dependencies {
  readonly clock: Clock;
  /** Tells whether a send has no room now, but soon will. */
  readonly isRoomComing: (call: BrokerCall) => boolean;
  readonly resume: (call: BrokerCall) => void;
}

/**
 * Keeps sends in order while space is being freed for them, since a fast producer can outrun the sweeps on a small
 * volume. The sends still count against the scheduler's byte cap, which bounds them.
 */
export class RoomWaits {
  readonly #parts: Dependencies;
  /** This has each waiting send, the oldest first, with the time at which it stops waiting. */
  readonly #waiting = new Map<BrokerCall, number>();
  #alarm: Timeout | undefined;
  /** After a wait in vain, no send waits until one has found room. Otherwise a full volume would delay every refusal. */
  #isInVain = false;

  constructor(parts: Dependencies) {
    this.#parts = parts;
  }

  /** Tells whether the send waits. `hasRoom` says that it plainly fits. */
  hold(call: BrokerCall, hasRoom: boolean): boolean {
    const { clock, isRoomComing } = this.#parts;
    if (this.#waiting.size === 0) {
      if (hasRoom) this.#isInVain = false;
      if (hasRoom || this.#isInVain || !isRoomComing(call)) return false;
      this.#alarm = clock.after(POLL_MS, () => this.#poll());
    }
    this.#waiting.set(call, clock.monotonicMs() + MAX_WAIT_MS);
    return true;
  }

  /** Returns the sends that still wait. */
  end(): BrokerCall[] {
    this.#alarm?.cancel();
    const calls = [...this.#waiting.keys()];
    this.#waiting.clear();
    return calls;
  }

  #poll(): void {
    const { clock, isRoomComing, resume } = this.#parts;
    for (const [call, untilMs] of this.#waiting) {
      const nowMs = clock.monotonicMs();
      const isWanted = call.isWanted(nowMs);
      if (isWanted && !this.#isInVain && isRoomComing(call)) {
        if (nowMs < untilMs) return void (this.#alarm = clock.after(POLL_MS, () => this.#poll()));
        this.#isInVain = true;
      }
      this.#waiting.delete(call);
      if (isWanted) resume(call);
      else call.expire();
    }
  }
}
