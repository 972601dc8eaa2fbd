/**
 * Stores items under small numbers that it hands out and reuses. A Map that gains and loses a key for every call keeps
 * rebuilding itself, and its discarded tables keep finished calls alive past the young generation's collections.
 */
export class SlotTable<Item> {
  /** Most connections need only one slot, and an empty list would grow to hold 17. */
  readonly #items: (Item | undefined)[] = [undefined];
  readonly #freeSlots = [0];

  get size(): number {
    return this.#items.length - this.#freeSlots.length;
  }

  add(item: Item): number {
    const slot = this.#freeSlots.pop() ?? this.#items.length;
    this.#items[slot] = item;
    return slot;
  }

  get(slot: number): Item | undefined {
    return this.#items[slot];
  }

  /** Returns the slot of the first item that matches, or -1 if there is none. */
  findSlot(matches: (item: Item) => boolean): number {
    return this.#items.findIndex((item) => item !== undefined && matches(item));
  }

  take(slot: number): Item | undefined {
    const item = this.#items[slot];
    if (item === undefined) return undefined;
    this.#items[slot] = undefined;
    this.#freeSlots.push(slot);
    return item;
  }

  values(): Item[] {
    return this.#items.filter((item) => item !== undefined);
  }
}
