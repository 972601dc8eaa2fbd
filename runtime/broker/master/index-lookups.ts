import type { Lookup } from '../features/sweep.ts';
import type { Clock } from '../model/clock.ts';
import type { Entries } from '../model/entries.ts';
import { UnrepairedError } from '../storage/repairs.ts';
import type { ShardStore } from '../store/shard-store.ts';

/** An index in memory answers with no wait, so other calls get their turn after this many lookups. */
const LOOKUPS_PER_TURN = 64;

/** Reads the queues' indexes for a master's background work. */
export class IndexLookups {
  readonly #store: ShardStore;
  readonly #clock: Clock;
  #count = 0;

  constructor({ store, clock }: { readonly store: ShardStore; readonly clock: Clock }) {
    this.#store = store;
    this.#clock = clock;
  }

  /** Finds nothing for messages that are not acknowledged yet, nor where there is damage, which stops only its queue. */
  async find({ queue: { topicId, queueId }, from, maxCount }: Lookup): Promise<Entries | undefined> {
    if (++this.#count % LOOKUPS_PER_TURN === 0)
      await new Promise<void>((resolve) => this.#clock.soon(resolve));
    const queue = this.#store.state.topicsById.get(topicId)?.queues[queueId];
    try {
      return queue && (await this.#store.reader.entries(queue, from, maxCount));
    } catch (error) {
      if (error instanceof UnrepairedError) return undefined;
      throw error;
    }
  }
}
