// Follows the replicated log to know which messages are still live, without the broker's own state.
import { decodeChange, type Expiry } from '../../../runtime/broker/model/changes.ts';
import { readDeferral } from '../../../runtime/broker/model/message-record.ts';
import { RecordType, recordText, recordType } from '../../../runtime/broker/model/record.ts';
import type { Copy } from './replicated-log.ts';

export class Lives {
  /** This says when each message expired, and the most bytes that had been live by then. */
  readonly expiries = new Map<Copy, { readonly atMs: number; readonly mostLiveBytes: number }>();
  /** The master has counted this many of a topic's messages as unread. */
  readonly unreadByTopic = new Map<number, number>();
  /** They are keyed by log offset, which is also the id of a timer or a transaction. */
  readonly #live = new Map<number, Copy>();
  #liveBytes = 0;
  #mostLiveBytes = 0;

  get live() {
    return [...this.#live.values()];
  }

  isLive({ logOffset }: Copy) {
    return this.#live.has(logOffset);
  }

  /** `copy` is there if the record carries a message. */
  apply(record: Buffer, copy: Copy | undefined, nowMs: number) {
    if (copy) return this.#add(copy);
    if (recordType(record, 0) !== RecordType.change) return;
    const change = decodeChange(recordText(record, 0));
    if (change.kind === 'expired') this.#expire(change, nowMs);
    if (change.kind === 'timerDropped' || change.kind === 'rolledBack') this.#end(this.#live.get(change.id));
    if (change.kind === 'topicDeleted')
      for (const it of this.live) if ((it.topic ?? change.name) === change.name) this.#end(it);
  }

  #add(copy: Copy) {
    if (copy.isInQueue && !copy.isPlain) this.#end(this.#live.get(readDeferral(copy.bytes, 0).id));
    this.#live.set(copy.logOffset, copy);
    this.#liveBytes += copy.bytes.length;
    this.#mostLiveBytes = Math.max(this.#mostLiveBytes, this.#liveBytes);
  }

  #expire({ topicId, queues, unread = 0 }: Expiry, atMs: number) {
    this.unreadByTopic.set(topicId, (this.unreadByTopic.get(topicId) ?? 0) + unread);
    const firsts = new Map(queues.map(([queueId, first]) => [queueId, first]));
    for (const copy of this.live) {
      if (copy.topicId !== topicId || !copy.isInQueue || copy.queueOffset >= (firsts.get(copy.queueId) ?? 0))
        continue;
      this.expiries.set(copy, { atMs, mostLiveBytes: this.#mostLiveBytes });
      this.#end(copy);
    }
  }

  #end(copy: Copy | undefined) {
    if (copy && this.#live.delete(copy.logOffset)) this.#liveBytes -= copy.bytes.length;
  }
}
