import type { Clock } from '../model/clock.ts';
import { Refusal } from '../model/failure.ts';
import type { AcknowledgedQueue } from '../model/shard-state.ts';

const MAX_HOLD_MS = 20_000;
const MAX_WAITS = 50_000;

interface Wait {
  /** With a queue, only its end has changed. */
  readonly isOver: (grown?: AcknowledgedQueue) => boolean;
  readonly untilMs: number;
  readonly resume: () => void;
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

  async until(topic: string, holdMs: number, isOver: Wait['isOver']): Promise<void> {
    if (isOver()) return;
    if (this.#count >= MAX_WAITS)
      throw new Refusal('Unavailable', `[OVERLOAD] ${MAX_WAITS} consumers are waiting already`);
    this.#count++;
    await new Promise<void>((resume) => {
      const wait = { isOver, resume, untilMs: this.#clock.monotonicMs() + Math.min(holdMs, MAX_HOLD_MS) };
      this.#byTopic.set(topic, (this.#byTopic.get(topic) ?? new Set<Wait>()).add(wait));
    });
  }

  check(topic: string, grown?: AcknowledgedQueue): void {
    this.#release(topic, (wait) => wait.isOver(grown));
  }

  /** Leases run out by the clock. */
  tick(): void {
    const nowMs = this.#clock.monotonicMs();
    for (const topic of this.#byTopic.keys())
      this.#release(topic, (wait) => wait.untilMs <= nowMs || wait.isOver());
  }

  end(): void {
    for (const topic of this.#byTopic.keys()) this.#release(topic, () => true);
  }

  #release(topic: string, isOver: (wait: Wait) => boolean): void {
    const waits = this.#byTopic.get(topic);
    for (const wait of waits ?? []) {
      if (!isOver(wait)) continue;
      waits!.delete(wait);
      this.#count--;
      wait.resume();
    }
    if (waits?.size === 0) this.#byTopic.delete(topic);
  }
}
