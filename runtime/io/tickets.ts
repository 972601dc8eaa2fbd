import { SlotTable } from './slot-table.ts';

const SLOTS = 2 ** 20;
const SERIALS = 2 ** 10;

/**
 * Works like a SlotTable, but a ticket that comes back late does not find the next item in its slot. No ticket is 0.
 */
export class Tickets<Item> {
  readonly #slots = new SlotTable<Item>();
  readonly #serials = [0];

  get size(): number {
    return this.#slots.size;
  }

  add(item: Item): number {
    const slot = this.#slots.add(item);
    if (slot >= SLOTS) throw new Error(`over ${SLOTS} calls are open`);
    return slot + SLOTS * (this.#serials[slot] = ((this.#serials[slot] ?? 0) % SERIALS) + 1);
  }

  get(ticket: number): Item | undefined {
    return this.#isCurrent(ticket) ? this.#slots.get(ticket % SLOTS) : undefined;
  }

  take(ticket: number): Item | undefined {
    return this.#isCurrent(ticket) ? this.#slots.take(ticket % SLOTS) : undefined;
  }

  values(): Item[] {
    return this.#slots.values();
  }

  #isCurrent(ticket: number): boolean {
    return this.#serials[ticket % SLOTS] === Math.floor(ticket / SLOTS);
  }
}
