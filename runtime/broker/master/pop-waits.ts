import type { Clock } from '../model/clock.ts';
import { Overload } from '../model/failure.ts';
import type { AcknowledgedQueue } from '../model/shard-state.ts';
import type { ClientConnection } from './client-connection.ts';

const MAX_HOLD_MS = 20_000;
/** Once this many consumers wait in all, a connection may have only the guaranteed number waiting. */
const MAX_WAITS = 50_000;
const GUARANTEED_WAITS = 64;

interface Wait {
  /** It is given a queue when nothing has changed but that the queue has grown. */
  readonly isOver: (grown?: AcknowledgedQueue) => boolean;
  readonly untilMs: number;
  readonly resume: () => void;
  readonly forgetClose: () => void;
}

/** Consumers that wait for something to pop. They lease nothing, so one can wait on every shard at once. */
export class PopWaits {
  readonly #byTopic = new Map<string, Set<Wait>>();
  readonly #clock: Clock;
  #count = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get isEmpty(): boolean {
    return this.#count === 0;
  }

  async until(
    connection: ClientConnection,
    topic: string,
    holdMs: number,
    isOver: Wait['isOver'],
  ): Promise<void> {
    if (isOver()) return;
    if (this.#count >= MAX_WAITS && connection.resourceCount >= GUARANTEED_WAITS)
      throw new Overload(`${MAX_WAITS} consumers are waiting already`);
    await new Promise<void>((resume) => {
      const forgetClose = connection.onClose(() => this.#end(topic, wait));
      this.#count++;
      const wait: Wait = {
        isOver,
        resume,
        forgetClose,
        untilMs: this.#clock.monotonicMs() + Math.min(holdMs, MAX_HOLD_MS),
      };
      this.#byTopic.set(topic, (this.#byTopic.get(topic) ?? new Set<Wait>()).add(wait));
    });
  }

  check(topic: string, grown?: AcknowledgedQueue): void {
    this.#release(topic, (wait) => wait.isOver(grown));
  }

  /** Every wait is checked, since nothing else tells that a lease has run out. */
  tick(): void {
    const nowMs = this.#clock.monotonicMs();
    for (const topic of this.#byTopic.keys())
      this.#release(topic, (wait) => wait.untilMs <= nowMs || wait.isOver());
  }

  end(): void {
    for (const topic of this.#byTopic.keys()) this.#release(topic, () => true);
  }

  #release(topic: string, isOver: (wait: Wait) => boolean): void {
    for (const wait of this.#byTopic.get(topic) ?? []) if (isOver(wait)) this.#end(topic, wait);
  }

  #end(topic: string, wait: Wait): void {
    const waits = this.#byTopic.get(topic)!;
    waits.delete(wait);
    if (waits.size === 0) this.#byTopic.delete(topic);
    this.#count--;
    wait.forgetClose();
    wait.resume();
  }
}
