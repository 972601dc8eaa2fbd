// The one log that masters have called replicated. Every later master must have the same bytes in the same places.
import { isDeferred, isInQueue, readMessage } from '../../../runtime/broker/model/message-record.ts';
import { type LoggedRecord, RecordType, recordType } from '../../../runtime/broker/model/record.ts';
import type { ShardState } from '../../../runtime/broker/model/shard-state.ts';
import { Broken } from '../broken.ts';
import { Lives } from './lives.ts';
import type { Process } from './process.ts';
import type { Timeline } from '../timeline.ts';

/** One member's time as master. */
interface Reign {
  readonly epoch: number;
  checkedOffset: number;
  commit: number;
  /** What it has acknowledged ahead of its replicas, which only Async mode does. */
  tail: LoggedRecord[];
  isHandingOver: boolean;
}

/** A record that carries a message. */
export interface Copy {
  readonly id: number;
  readonly logOffset: number;
  readonly topicId: number;
  readonly queueId: number;
  readonly queueOffset: number;
  readonly storedAtMs: number;
  readonly bytes: Buffer;
  /** It is undefined if the topic was deleted at once. */
  readonly topic: string | undefined;
  readonly isInQueue: boolean;
  /** It is false for the records of timers and transactions. */
  readonly isPlain: boolean;
}

export function toCopy({ offset, bytes }: LoggedRecord, state?: ShardState): Copy | undefined {
  const type = recordType(bytes, 0);
  if (!isInQueue(type) && !isDeferred(type)) return undefined;
  const { flag: id, topicId, queueId, queueOffset, storedAtMs } = readMessage(bytes, 0);
  const topic = state?.topicsById.get(topicId)?.name;
  return {
    id,
    logOffset: offset,
    topicId,
    queueId,
    queueOffset,
    storedAtMs,
    bytes,
    topic,
    isInQueue: isInQueue(type),
    isPlain: type === RecordType.message,
  };
}

export class ReplicatedLog {
  readonly copies: Copy[] = [];
  readonly lives = new Lives();
  readonly #records = new Map<number, Buffer>();
  #end = 0;
  /** These parts were before the start of a master's log. A later master may show them. */
  readonly #gaps: [from: number, to: number][] = [];
  readonly #timeline: Timeline;
  readonly #reigns = new Map<number, Reign>();

  constructor(timeline: Timeline) {
    this.#timeline = timeline;
  }

  get end() {
    return this.#end;
  }

  observe(process: Process) {
    const { host, replica } = process;
    const { state } = process.store;
    if (!replica.isMaster) return;
    const { commit, handover, leaving, record } = replica;
    const replicatedOffset = Math.min(replica.replicatedOffset, state.appliedOffset);
    const reign = this.#reigns.getOrInsertComputed(record!.epoch, (epoch) => ({
      epoch,
      checkedOffset: 0,
      commit: 0,
      tail: [],
      isHandingOver: false,
    }));
    reign.isHandingOver = handover !== undefined && !leaving;
    if (replicatedOffset === reign.checkedOffset && commit === reign.commit) return;
    for (const { offset, bytes } of process.recordsBetween(reign.checkedOffset, replicatedOffset)) {
      const end = offset + bytes.length;
      if (offset > this.#end) this.#gaps.push([this.#end, offset]);
      const gap = this.#gaps.find(([from, to]) => offset >= from && end <= to);
      if (offset >= this.#end || gap) {
        const copy = toCopy({ offset, bytes }, state);
        if (copy) this.copies.splice(this.copies.findLastIndex((it) => it.logOffset < offset) + 1, 0, copy);
        this.lives.apply(bytes, copy, this.#timeline.nowMs);
        this.#records.set(offset, bytes);
        if (gap) gap[0] = end;
        else this.#end = end;
      } else if (!this.#has({ offset, bytes })) {
        this.#timeline.fail(
          new Broken('lost', `the master ${host} has another record at log offset ${offset}`),
        );
      }
    }
    reign.checkedOffset = replicatedOffset;
    reign.commit = commit;
    reign.tail = process.recordsBetween(replicatedOffset, commit);
  }

  /** The records that Async mode may lose: a master had not yet copied them when it lost its role unplanned. */
  findDropped() {
    return [...this.#reigns.values()]
      .filter(({ isHandingOver }) => !isHandingOver)
      .flatMap(({ tail }) => tail.filter((record) => !this.#has(record)));
  }

  #has({ offset, bytes }: LoggedRecord) {
    return this.#records.get(offset)?.equals(bytes) === true;
  }
}
