import { TurnBatch } from '../../io/turn-batch.ts';
import type { SendRequest } from './send-requests.ts';

/** These sends differ only in their queues, their messages and their request ids. */
interface Gathered {
  readonly sends: SendRequest[];
  frameBytes: number;
}

/**
 * Gathers the sends that one connection gives in one turn, so that each topic's go to the core as one call. There they
 * are ordered by queue, which keeps each queue's order and lays its messages side by side in the log.
 */
export class SendBundler {
  readonly #submit: (sends: readonly SendRequest[], frameBytes: number) => void;
  readonly #turnEnd = new TurnBatch<void>(() => this.flush());
  #byTopic: Map<string, Gathered> | undefined;
  #frameBytes = 0;

  constructor(submit: (sends: readonly SendRequest[], frameBytes: number) => void) {
    this.#submit = submit;
  }

  /** No bundle of several sends gets larger than `maxBytes`. */
  add(send: SendRequest, frameBytes: number, maxBytes: number): void {
    let gathered = this.#byTopic?.get(send.topic);
    if (this.#frameBytes + frameBytes > maxBytes || (gathered && !isAlike(gathered.sends[0]!, send))) {
      this.flush();
      gathered = undefined;
    }
    if (!gathered) (this.#byTopic ??= new Map()).set(send.topic, (gathered = { sends: [], frameBytes: 0 }));
    gathered.sends.push(send);
    gathered.frameBytes += frameBytes;
    this.#frameBytes += frameBytes;
    if (this.#frameBytes > maxBytes) this.flush();
  }

  flushAtTurnEnd(): void {
    if (this.#byTopic) this.#turnEnd.add();
  }

  flush(): void {
    const byTopic = this.#byTopic;
    if (!byTopic) return;
    this.#byTopic = undefined;
    this.#frameBytes = 0;
    for (const { sends, frameBytes } of byTopic.values()) this.#submit(orderByQueue(sends), frameBytes);
  }
}

function isAlike(a: SendRequest, b: SendRequest): boolean {
  return (
    a.user === b.user &&
    a.createQueues === b.createQueues &&
    a.maxRetries === b.maxRetries &&
    a.binary === b.binary &&
    a.language === b.language &&
    a.flag === b.flag
  );
}

function orderByQueue(sends: readonly SendRequest[]): readonly SendRequest[] {
  if (sends.length <= 2) return sends;
  const ordered = [];
  for (const ofQueue of Map.groupBy(sends, ({ queueId }) => queueId).values())
    for (const send of ofQueue) ordered.push(send);
  return ordered;
}
