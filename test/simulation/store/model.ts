// What the store should hold, worked out without any of its code.
export interface Message {
  /** It is in the message's `flag`, and its body and key follow from it. */
  readonly serial: number;
  readonly topicId: number;
  readonly offset: number;
  readonly size: number;
}

export interface Timer extends Message {
  readonly dueMs: number;
}

export interface Queue {
  readonly topicId: number;
  readonly queueId: number;
  first: number;
  /** They are listed by queue offset, the expired ones included. */
  readonly messages: Message[];
}

export class Contents {
  readonly topics = new Map<number, { readonly name: string; readonly queues: Queue[] }>();
  /** Both are keyed by log offset. */
  readonly timers = new Map<number, Timer>();
  readonly prepared = new Map<number, Message>();

  get queues() {
    return [...this.topics.values()].flatMap(({ queues }) => queues);
  }

  get timersInOrder() {
    return [...this.timers.values()].sort((a, b) => a.dueMs - b.dueMs || a.offset - b.offset);
  }

  get live() {
    const queued = this.queues.flatMap(({ first, messages }) => messages.slice(first));
    return [...queued, ...this.timers.values(), ...this.prepared.values()];
  }

  queue(topicId: number, queueId: number) {
    return this.topics.get(topicId)?.queues[queueId];
  }
}

/** One thing that a master did: the records that it appended, and what they mean. */
export interface Entry {
  readonly epoch: number;
  readonly end: number;
  readonly bytes: Buffer;
  readonly apply: (contents: Contents) => unknown;
}

/** The shard's log as its latest master has it. It outlives the store's crashes, as the other replicas would. */
export class Model {
  contents = new Contents();
  entries: Entry[] = [];
  /** No cut goes below this offset. */
  replicatedOffset = 0;

  get end() {
    return this.entries.at(-1)?.end ?? 0;
  }

  add(entry: Entry) {
    this.entries.push(entry);
    entry.apply(this.contents);
  }

  cut(offset: number) {
    const kept = this.entries.filter(({ end }) => end <= offset);
    [this.entries, this.contents] = [[], new Contents()];
    for (const entry of kept) this.add(entry);
  }

  /** Returns how far a log agrees with this one. */
  findCommonEnd(log: { readonly end: number; readonly epochs: readonly { readonly epoch: number }[] }) {
    const last = this.entries.findLast(({ epoch }) => log.epochs.some((start) => start.epoch === epoch));
    return Math.min(log.end, last?.end ?? 0);
  }

  /** Returns the messages that no replica may have freed yet, in the order of the log. */
  findNeeded() {
    const replicated = new Contents();
    for (const { end, apply } of this.entries) if (end <= this.replicatedOffset) apply(replicated);
    const byOffset = new Map([...replicated.live, ...this.contents.live].map((it) => [it.offset, it]));
    return [...byOffset.values()].sort((a, b) => a.offset - b.offset);
  }

  recordAt(offset: number, size: number) {
    const { end, bytes } = this.entries.find((entry) => entry.end > offset)!;
    return bytes.subarray(offset - end + bytes.length).subarray(0, size);
  }

  bytesFrom(offset: number) {
    const bytes = Buffer.concat(this.entries.filter(({ end }) => end > offset).map((entry) => entry.bytes));
    return bytes.subarray(bytes.length - (this.end - offset));
  }
}
