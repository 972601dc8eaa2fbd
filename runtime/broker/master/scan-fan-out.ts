/** A group that is held back still scans about once a second, so it is seen in every period. */
const PERIOD_MS = 3000;
const MAX_SCANNERS = 20_000;

/**
 * Measures how many groups that read a backlog must read each message that is sent. Scans must outrun that many times
 * the sends, or those groups fall further behind.
 */
export class ScanFanOut {
  /** This is the mean over the messages of the last whole period. */
  mean = 0;
  readonly #topics = new Map<string, { readonly groups: Set<string>; readonly sentBefore: number }>();
  readonly #sentTo: (topic?: string) => number;
  #scanners = 0;
  #sentBefore = 0;
  #sinceMs: number;

  /** `sentTo` counts the messages that a topic has taken so far, or with no topic those of all. */
  constructor(sentTo: (topic?: string) => number, nowMs: number) {
    this.#sentTo = sentTo;
    this.#sinceMs = nowMs;
  }

  noteScan(topic: string, group: string): void {
    const known = this.#topics.get(topic);
    if (known?.groups.has(group) || this.#scanners >= MAX_SCANNERS) return;
    this.#scanners++;
    if (known) known.groups.add(group);
    else this.#topics.set(topic, { groups: new Set([group]), sentBefore: this.#sentTo(topic) });
  }

  tick(nowMs: number): void {
    if (nowMs - this.#sinceMs < PERIOD_MS) return;
    let toRead = 0;
    for (const [topic, { groups, sentBefore }] of this.#topics)
      toRead += groups.size * Math.max(0, this.#sentTo(topic) - sentBefore);
    this.mean = toRead / Math.max(1, this.#sentTo() - this.#sentBefore);
    this.#topics.clear();
    this.#scanners = 0;
    this.#sentBefore = this.#sentTo();
    this.#sinceMs = nowMs;
  }
}
