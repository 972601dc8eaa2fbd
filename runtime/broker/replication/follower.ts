import type { ShardRecord } from '../../control/shard.ts';
import { PATIENCE_TICKS } from './protocol.ts';
import type { LinkId, Shipment, Signal, RoleContext } from './protocol.ts';

export type RecordWithMaster = ShardRecord & Required<Pick<ShardRecord, 'master'>>;

/**
 * This is a replica's role in an epoch of another master. It copies that master's log, acknowledges it, and notices
 * when the master is gone.
 */
export class Follower<Records> {
  masterLost = false;
  /** This is true once the master has said how much is acknowledged, and the follower has that much. */
  caughtUp = false;
  readonly #context: RoleContext<Records>;
  readonly #record: RecordWithMaster;
  readonly #newLink: () => LinkId;
  #link: LinkId | undefined;
  #welcomed = false;
  #isRecordSaved = false;
  #silentTicks = 0;
  #ackedOffset = 0;
  #masterCommit = 0;
  /** The master's log ended at this offset when it welcomed the follower. */
  #joinMark = 0;

  constructor(context: RoleContext<Records>, record: RecordWithMaster, newLink: () => LinkId) {
    this.#context = context;
    this.#record = record;
    this.#newLink = newLink;
    this.#dial();
  }

  /** Everything before this offset is acknowledged, and on the local disk. */
  get commit(): number {
    return Math.min(this.#masterCommit, this.#context.log.durableEnd);
  }

  /** Returns the follower's master, while that is answering. */
  get master(): ShardRecord['master'] {
    return this.#welcomed ? this.#record.master : undefined;
  }

  receive(link: LinkId, message: Signal | Shipment<Records>): void {
    const { emit, log } = this.#context;
    if (link !== this.#link) return emit({ kind: 'close', link });
    this.#silentTicks = 0;
    if (message.type === 'welcome') {
      this.#joinMark = message.end ?? 0;
      this.caughtUp &&= !message.restarts;
      if (message.skip) emit({ kind: 'skip', skip: message.skip });
      else if (message.restarts) emit({ kind: 'restart', offset: message.from });
      else if (message.from < log.end) emit({ kind: 'truncate', offset: message.from });
      this.#welcomed = true;
      this.masterLost = false;
      this.#acknowledge();
      if (!this.#isRecordSaved) emit({ kind: 'saveRecord', record: this.#record });
      this.#isRecordSaved = true;
    } else if (message.type === 'records') {
      emit({ kind: 'store', link, records: message.records });
      this.#masterCommit = message.commit;
      this.caughtUp ||= message.commit > 0 && log.end >= message.commit && !log.skippedFrom;
    }
  }

  logChanged(): void {
    if (this.#welcomed && this.#context.log.durableEnd > this.#ackedOffset) this.#acknowledge();
  }

  linkClosed(link: LinkId): void {
    if (link !== this.#link) return;
    this.#link = undefined;
    this.#welcomed = false;
    this.masterLost = true;
  }

  tick(): void {
    if (this.#link !== undefined && ++this.#silentTicks >= PATIENCE_TICKS) this.stop();
    if (this.#welcomed) this.#reviewSkip();
    if (this.#link === undefined) this.#dial();
    else if (this.#welcomed) this.#acknowledge();
  }

  stop(): void {
    if (this.#link === undefined) return;
    this.#context.emit({ kind: 'close', link: this.#link });
    this.linkClosed(this.#link);
  }

  #reviewSkip(): void {
    const { emit, log } = this.#context;
    if (!log.skippedFrom || log.durableEnd < this.#joinMark) return;
    // An election has cut the snapshot short. The next welcome names another.
    if (log.defect === 'NoState') this.stop();
    else if (!log.awaitsBackfill) emit({ kind: 'endSkip' });
  }

  #dial(): void {
    const { emit, log, self } = this.#context;
    const record = this.#record;
    const link = this.#newLink();
    this.#link = link;
    this.#silentTicks = 0;
    emit({ kind: 'dial', link, host: record.master.host, port: record.master.replicationPort });
    emit({
      kind: 'send',
      link,
      signal: {
        type: 'hello',
        record,
        name: self.name,
        diskId: self.diskId,
        epochs: [...log.epochs],
        start: log.start,
        end: log.end,
        durableEnd: log.durableEnd,
        lacksState: log.defect === 'NoState',
      },
    });
  }

  #acknowledge(): void {
    if (this.#link === undefined) return;
    const { emit, log } = this.#context;
    this.#ackedOffset = log.durableEnd;
    emit({
      kind: 'send',
      link: this.#link,
      signal: { type: 'ack', offset: this.#ackedOffset, isPartial: log.skippedFrom && true },
    });
  }
}
