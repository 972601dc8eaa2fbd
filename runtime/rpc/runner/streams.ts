import { costOf, splitMessages } from '../grpc/flow.ts';
import { STREAM_WINDOW_BYTES } from '../limits.ts';
import type { Inbound, Outbound } from '../messages.ts';

/** Both directions of a streaming call, in the worker. Each holds a bounded amount, so a slow side slows the other. */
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

  /** An abort must have reached the signal already. */
  receive(signal: Inbound): void {
    if (signal.type === 'items') this.#received = signal;
    else if (signal.type === 'written') this.#unwrittenCost -= signal.cost;
    this.#change.resolve();
    this.#change = Promise.withResolvers();
  }

  async *read<Item>(decode: (item: string) => Item | Promise<Item>): AsyncGenerator<Item> {
    for (let isLast = false; !isLast;) {
      this.#emit({ type: 'demand' });
      await this.#until(() => this.#received !== undefined);
      const { items } = this.#received!;
      isLast = this.#received!.isLast;
      this.#received = undefined;
      for (const item of splitMessages(items)) {
        this.#signal.throwIfAborted();
        yield await decode(item);
      }
    }
  }

  async write(item: string): Promise<void> {
    const cost = costOf(item);
    this.#unwrittenCost += cost;
    this.#emit({ type: 'item', item, cost });
    await this.#until(() => this.#unwrittenCost < STREAM_WINDOW_BYTES);
  }

  async #until(isMet: () => boolean): Promise<void> {
    for (this.#signal.throwIfAborted(); !isMet(); this.#signal.throwIfAborted()) await this.#change.promise;
  }
}
