import { setImmediate } from 'node:timers/promises';
import { costOf, splitTextFrames } from '../../grpc/framing.ts';
import { STREAM_WINDOW_BYTES } from '../model/limits.ts';
import type { Inbound, Outbound } from '../model/messages.ts';

/** This many messages take about a millisecond. */
const MESSAGES_PER_TURN = 512;

/** This counts the messages of all the streams in this worker. */
let messagesInTurn = 0;
let lastTurn = Promise.resolve();

/**
 * A generator that waits for nothing never lets the event loop run, and many at once would hold up every other call.
 * So streams queue for turns of the loop, and each turn lets one of them go on.
 */
function nextTurn(): Promise<void> {
  return (lastTurn = lastTurn.then(async () => {
    await setImmediate();
    messagesInTurn = 0;
  }));
}

/**
 * Carries both directions of a streaming call in the worker. Each buffers a bounded amount, so a slow side slows the
 * other.
 */
export class Streams {
  readonly #emit: (signal: Outbound) => void;
  readonly #signal: AbortSignal;
  #received: Extract<Inbound, { type: 'items' }> | undefined;
  #unwrittenCost = 0;
  #change = Promise.withResolvers<void>();

  constructor(emit: (signal: Outbound) => void, signal: AbortSignal) {
    this.#emit = emit;
    this.#signal = signal;
  }

  /** Takes a signal for the call. If it is an abort, the call's AbortSignal must have been aborted first. */
  receive(signal: Inbound): void {
    if (signal.type === 'items')
      this.#received = { ...signal, items: (this.#received?.items ?? '') + signal.items };
    else if (signal.type === 'written') this.#unwrittenCost -= signal.cost;
    this.#change.resolve();
    this.#change = Promise.withResolvers();
  }

  get isFull(): boolean {
    return this.#unwrittenCost >= STREAM_WINDOW_BYTES;
  }

  /** Yields the request's bytes as they come, as latin1 text. */
  async *chunks(): AsyncGenerator<string> {
    for (let isLast = false; !isLast;) {
      this.#emit({ type: 'demand' });
      // A request that has all arrived can be read to its end, even once its caller has gone.
      await this.#until(() => this.#received !== undefined).catch((error: unknown) => {
        if (!this.#received?.isLast) throw error;
      });
      const { items } = this.#received!;
      isLast = this.#received!.isLast;
      this.#received = undefined;
      yield items;
    }
  }

  async *read<Item>(decode: (item: string) => Item | Promise<Item>): AsyncGenerator<Item> {
    for await (const items of this.chunks()) {
      for (const item of splitTextFrames(items)) {
        this.#signal.throwIfAborted();
        yield await decode(item);
        if (++messagesInTurn >= MESSAGES_PER_TURN) await nextTurn();
      }
    }
  }

  send(item: string): void {
    const cost = costOf(item);
    this.#unwrittenCost += cost;
    this.#emit({ type: 'item', item, cost });
  }

  drained(): Promise<void> {
    return this.#until(() => !this.isFull);
  }

  async write(item: string): Promise<void> {
    this.send(item);
    if (++messagesInTurn >= MESSAGES_PER_TURN) await nextTurn();
    await this.drained();
  }

  async #until(isMet: () => boolean): Promise<void> {
    for (this.#signal.throwIfAborted(); !isMet(); this.#signal.throwIfAborted()) await this.#change.promise;
  }
}
