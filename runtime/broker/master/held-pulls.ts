import { DeadlineWatch } from '../../scheduler/deadline-watch.ts';
import type { Clock } from '../model/clock.ts';
import { Overload } from '../model/failure.ts';
import type { AcknowledgedQueue } from '../model/shard-state.ts';
import type { ClientConnection } from './client-connection.ts';

/** Push consumers give up on a pull after 30 s. */
const MAX_HOLD_MS = 25_000;
/** Once this many pulls are held in all, a connection may have only the guaranteed number held. */
const MAX_HELD_PULLS = 100_000;
const GUARANTEED_HELD_PULLS = 64;

interface HeldPull {
  readonly queue: AcknowledgedQueue | undefined;
  readonly resume: () => void;
  readonly forgetClose: () => void;
}

/** Pulls that wait for a message. They hold no handler and no credit. */
export class HeldPulls {
  readonly #clock: Clock;
  readonly #byQueue = new Map<AcknowledgedQueue | undefined, Set<HeldPull>>();
  readonly #deadlines: DeadlineWatch<HeldPull>;
  #count = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
    this.#deadlines = new DeadlineWatch((held) => this.#release(held), clock);
  }

  /** Resolves when the queue, if one is given, is woken, when the time is up, or when the connection closes. */
  hold(connection: ClientConnection, holdMs: number, queue?: AcknowledgedQueue): Promise<void> {
    if (this.#count >= MAX_HELD_PULLS && connection.resourceCount >= GUARANTEED_HELD_PULLS)
      throw new Overload(`${MAX_HELD_PULLS} pulls are waiting already`);
    return new Promise((resume) => {
      const held: HeldPull = { queue, resume, forgetClose: connection.onClose(() => this.#release(held)) };
      this.#byQueue.set(queue, (this.#byQueue.get(queue) ?? new Set<HeldPull>()).add(held));
      this.#count++;
      this.#deadlines.set(held, this.#clock.monotonicMs() + Math.min(holdMs, MAX_HOLD_MS));
    });
  }

  wake(queues: Iterable<AcknowledgedQueue | undefined>): void {
    if (this.#count === 0) return;
    for (const queue of queues) for (const held of this.#byQueue.get(queue) ?? []) this.#release(held);
  }

  wakeWhere(isDue: (queue: AcknowledgedQueue) => boolean): void {
    this.wake(this.#byQueue.keys().filter((queue) => queue && isDue(queue)));
  }

  wakeAll(): void {
    this.wake(this.#byQueue.keys());
  }

  #release(held: HeldPull): void {
    const others = this.#byQueue.get(held.queue)!;
    others.delete(held);
    if (others.size === 0) this.#byQueue.delete(held.queue);
    this.#count--;
    this.#deadlines.delete(held);
    held.forgetClose();
    held.resume();
  }
}
