import { once } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import type { Pop, Popped } from '../model/client-calls.ts';
import { Refusal } from '../model/failure.ts';
import { retryTopic } from '../model/names.ts';
import type { Gateway } from './gateway.ts';

const HOLD_MS = 10_000;
const PAUSE_AFTER_FAILURE_MS = 250;

interface Wait {
  readonly over: Promise<unknown>;
  /** Those that have found nothing. Any other pops once, which tells the master its filter. */
  readonly clientIds: Set<string | undefined>;
}

interface Source {
  readonly shard: string;
  readonly topic: string;
  readonly key: string;
}

/** Pops from whichever shard has messages. Consumers with one group and filter share one wait on each shard that has none. */
export class Receiving {
  readonly #gateway: Gateway;
  readonly #waits = new Map<string, Wait>();
  #turn = 0;

  constructor(gateway: Gateway) {
    this.#gateway = gateway;
  }

  /** Resolves to nothing once the signal has aborted. The group's retry topic has what was redriven. */
  async receive(
    pop: Pop,
    user: string,
    signal: AbortSignal,
  ): Promise<(Popped & { shard: string }) | undefined> {
    const aborted = once(signal, 'abort');
    do {
      const sources = this.#gateway.shards.flatMap((shard) =>
        [pop.topic, retryTopic(pop.group)].map((topic) => ({
          shard,
          topic,
          key: `${user} ${pop.group} ${topic} ${shard} ${pop.topic} ${pop.filter?.language} ${pop.filter?.expression}`,
        })),
      );
      const first = this.#turn++ % sources.length;
      for (const source of [...sources.slice(first), ...sources.slice(0, first)]) {
        const isResting = this.#waits.get(source.key)?.clientIds.has(pop.clientId);
        const popped = isResting ? undefined : await this.#tryPop(pop, user, source);
        if (popped) return { ...popped, shard: source.shard };
      }
      if (!signal.aborted)
        await Promise.race([
          aborted,
          ...sources.map(({ key }) => this.#waits.get(key)?.over ?? Promise.resolve()),
        ]);
    } while (!signal.aborted);
    return undefined;
  }

  async #tryPop(pop: Pop, user: string, { shard, topic, key }: Source): Promise<Popped | undefined> {
    const to = { user, shard };
    const { group, clientId } = pop;
    const filter = topic === pop.topic ? pop.filter : undefined;
    const pause = (): Promise<void> => setTimeout(PAUSE_AFTER_FAILURE_MS);
    const wait = (): Promise<void> =>
      this.#gateway.call('awaitPop', { group, topic, filter, clientId, holdMs: HOLD_MS }, to).catch(pause);
    try {
      const popped = await this.#gateway.call('pop', { ...pop, topic, filter }, to);
      if (popped.attempts.length > 0) return popped;
      this.#rest(key, clientId, wait);
    } catch (error) {
      const cause = error instanceof Refusal && error.failure.cause;
      // One shard that is away must not hide the messages of the others.
      if (cause !== 'Unavailable' && cause !== 'NoTopic' && topic === pop.topic) throw error;
      this.#rest(key, clientId, cause === 'NoTopic' ? wait : () => pause().then(wait));
    }
    return undefined;
  }

  #rest(key: string, clientId: string | undefined, wait: () => Promise<void>): void {
    const begin = (): Wait => ({ over: wait().finally(() => this.#waits.delete(key)), clientIds: new Set() });
    this.#waits.getOrInsertComputed(key, begin).clientIds.add(clientId);
  }
}
