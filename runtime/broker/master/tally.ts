import { getOrInsert } from '../../control/maps.ts';

/** This is more than a shard can have at once. Only one that is never scraped, while names come and go, reaches it. */
const MAX_ENTRIES = 200_000;

/** Counts what was published and delivered since the last census. */
export class Tally {
  readonly published = new Map<string, { messages: number; bytes: number }>();
  /** The counts are by group and then by topic. One is negative if more messages were taken back than delivered. */
  readonly delivered = new Map<string, Map<string, number>>();
  #entries = 0;

  publish(topic: string, messages: number, bytes: number): void {
    const known = this.published.get(topic);
    if (known) {
      known.messages += messages;
      known.bytes += bytes;
    } else if (this.#entries++ < MAX_ENTRIES) this.published.set(topic, { messages, bytes });
  }

  deliver(topic: string, group: string, messages: number): void {
    const known = this.delivered.get(group)?.get(topic);
    if (messages === 0 || (known === undefined && this.#entries++ >= MAX_ENTRIES)) return;
    getOrInsert(this.delivered, group, () => new Map()).set(topic, (known ?? 0) + messages);
  }
}
