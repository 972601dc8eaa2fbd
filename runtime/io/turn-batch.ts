/** Collects items during one event-loop turn and hands them over together at its end. */
export class TurnBatch<Item> {
  readonly #deliver: (items: Item[]) => void;
  /** An idle batch has no list, since every connection has some batches. */
  #items: Item[] | undefined;

  constructor(deliver: (items: Item[]) => void) {
    this.#deliver = deliver;
  }

  add(item: Item): void {
    if (this.#items) return void this.#items.push(item);
    this.#items = [item];
    setImmediate(() => this.flush());
  }

  flush(): void {
    const items = this.#items;
    this.#items = undefined;
    if (items) this.#deliver(items);
  }
}
