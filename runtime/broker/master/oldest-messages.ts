import { findOldest } from '../features/lag.ts';
import type { TopicPlace } from '../features/lag.ts';
import { ageingSinceMs } from '../features/message-age.ts';
import type { Clock } from '../model/clock.ts';
import type { AcknowledgedQueue } from '../model/shard-state.ts';
import type { ShardStore } from '../store/shard-store.ts';

/** An age takes a read of each queue, so a census reads only this much, and the subscriptions take turns. */
const MAX_READS = 512;
const MAX_READ_MS = 250;
/** The rest of the reads look for an old message among the subscriptions that have no label. */
const LABELLED_SHARE = 0.75;
/** A message stays the oldest until it is consumed, unless an administrator sets another queue's offset back. */
const TRUSTED_FOR_MS = 300_000;

interface Oldest {
  readonly queue: AcknowledgedQueue;
  readonly offset: number;
  readonly storedAtMs: number;
}

interface Measurement extends Oldest {
  readonly ageMs: number;
  readonly measuredAtMs: number;
}

export interface Behind extends TopicPlace {
  readonly key: string;
  readonly hasLabel: boolean;
}

/** Finds the age of each subscription's oldest unconsumed message. One that stands still is read only once. */
export class OldestMessages {
  readonly #store: ShardStore;
  readonly #clock: Clock;
  #known = new Map<string, Measurement>();
  #isReading = false;

  constructor(store: ShardStore, clock: Clock) {
    this.#store = store;
    this.#clock = clock;
  }

  /** A subscription that has moved on since its last turn keeps the age that it had then. */
  ageMsOf(behind: Behind): number | undefined {
    const known = this.#known.get(behind.key);
    return known && (isStillOldest(behind, known) ? this.#ageMsSince(known.storedAtMs) : known.ageMs);
  }

  /** Forgets the subscriptions that are not given. It resolves in time even if the disk is stuck. */
  async measure(all: readonly Behind[]): Promise<void> {
    const [earlier, nowMs] = [this.#known, this.#clock.monotonicMs()];
    const due: { behind: Behind; measuredAtMs: number }[] = [];
    this.#known = new Map();
    for (const behind of all) {
      const known = earlier.get(behind.key);
      if (known) this.#known.set(behind.key, known);
      if (!known || !isStillOldest(behind, known) || nowMs - known.measuredAtMs > TRUSTED_FOR_MS)
        due.push({ behind, measuredAtMs: known?.measuredAtMs ?? 0 });
    }
    if (this.#isReading) return;
    this.#isReading = true;
    const inTurn = due.sort((a, b) => a.measuredAtMs - b.measuredAtMs).map(({ behind }) => behind);
    const { promise, resolve } = Promise.withResolvers<void>();
    const timeout = this.#clock.after(2 * MAX_READ_MS, resolve);
    await Promise.race([promise, this.#read(inTurn).finally(() => (this.#isReading = false))]);
    timeout.cancel();
  }

  async #read(due: readonly Behind[]): Promise<void> {
    const startedAtMs = this.#clock.monotonicMs();
    const times = new Map<string, number | undefined>();
    const spent = (): number =>
      Math.max(times.size / MAX_READS, (this.#clock.monotonicMs() - startedAtMs) / MAX_READ_MS);
    for (const hasLabel of [true, false])
      for (const behind of due) {
        if (behind.hasLabel !== hasLabel) continue;
        if (spent() >= (hasLabel ? LABELLED_SHARE : 1)) break;
        const oldest = await this.#findOldest(behind, times);
        if (!oldest) continue;
        const ageMs = this.#ageMsSince(oldest.storedAtMs);
        this.#known.set(behind.key, { ...oldest, ageMs, measuredAtMs: this.#clock.monotonicMs() });
      }
  }

  /** `times` has what this census has read, since many groups may stand at one message. */
  async #findOldest(
    { topic, place }: Behind,
    times: Map<string, number | undefined>,
  ): Promise<Oldest | undefined> {
    let oldest: Oldest | undefined;
    for (const queue of topic.queues) {
      const offset = findOldest(place, queue);
      if (offset === undefined) continue;
      const key = `${queue.topicId} ${queue.queueId} ${offset}`;
      // Damage has a condition of its own.
      if (!times.has(key))
        times.set(key, await this.#store.reader.storedAtMs(queue, offset).catch(() => undefined));
      const storedAtMs = times.get(key) ?? Infinity;
      if (storedAtMs < (oldest?.storedAtMs ?? Infinity)) oldest = { queue, offset, storedAtMs };
    }
    return oldest;
  }

  #ageMsSince(storedAtMs: number): number {
    const nowMs = this.#clock.wallMs();
    return Math.max(0, nowMs - ageingSinceMs(this.#store.state.timeBreaks ?? [], storedAtMs, nowMs));
  }
}

function isStillOldest({ topic, place }: TopicPlace, { queue, offset }: Oldest): boolean {
  return topic.id === queue.topicId && findOldest(place, queue) === offset;
}
