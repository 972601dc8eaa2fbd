import type { ReplicaStatus, ShardRecord } from '../../control/shard.ts';
import { Follower } from './follower.ts';
import { Master } from './master.ts';
import type { Link, Shipment, Signal, Surroundings } from './protocol.ts';

/**
 * One run of one replica, as a state machine that does no I/O and reads no clock. It starts with no
 * role and takes one from the shard's record. `Records` is whatever carries log content on a link.
 */
export class Replica<Records> {
  /** Set at shutdown, to ask the operator for another master. */
  leaving = false;
  readonly #around: Surroundings<Records>;
  #savedEpoch: number;
  #record: ShardRecord | undefined;
  #role: Master<Records> | Follower<Records> | undefined;
  #lastDialled: Link = 0;

  constructor(around: Surroundings<Records>, savedEpoch: number) {
    this.#around = around;
    this.#savedEpoch = savedEpoch;
  }

  get record(): ShardRecord | undefined {
    return this.#record;
  }

  /** Everything before this offset is acknowledged and on the local disk. It is 0 while that is unknown. */
  get commit(): number {
    return this.#role?.commit ?? 0;
  }

  /** No election can take back what is before this offset. */
  get replicatedOffset(): number {
    return this.#role instanceof Master ? this.#role.replicatedOffset : this.commit;
  }

  get isMaster(): boolean {
    return this.#role instanceof Master;
  }

  /** The master that it is copying from now. */
  get following(): ShardRecord['master'] {
    return this.#role instanceof Follower ? this.#role.master : undefined;
  }

  get writable(): boolean {
    return this.#role instanceof Master && this.#role.writable;
  }

  get caughtUp(): boolean {
    return this.#role instanceof Follower ? this.#role.caughtUp : this.commit > 0;
  }

  status(): ReplicaStatus {
    const { log, self } = this.#around;
    return {
      ...self,
      epoch: this.#savedEpoch,
      version: this.#record?.epoch === this.#savedEpoch ? this.#record.version : 0,
      role: this.#roleName(),
      lastEpoch: log.epochs.at(-1)?.epoch ?? 0,
      endOffset: log.end,
      masterLost: this.#role instanceof Follower && this.#role.masterLost,
      writable: this.writable,
      leaving: this.leaving,
      proposal: this.#role instanceof Master ? this.#role.proposal : undefined,
    };
  }

  /** Records may come late, twice or out of order; only one newer than any before has an effect. */
  assign(record: ShardRecord): void {
    const { epoch, version } = this.#record ?? { epoch: this.#savedEpoch, version: 0 };
    if (record.epoch < epoch || (record.epoch === epoch && record.version <= version)) return;
    this.#record = record;
    if (record.epoch > epoch) {
      this.#role?.stop();
      this.#role = undefined;
      this.#around.emit({ kind: 'saveFence', epoch: record.epoch });
    } else if (this.#role instanceof Master) {
      this.#role.adopt(record);
    } else {
      this.#takeRole();
    }
  }

  fenceSaved(epoch: number): void {
    this.#savedEpoch = Math.max(this.#savedEpoch, epoch);
    this.#takeRole();
  }

  receive(link: Link, message: Signal | Shipment<Records>): void {
    if (message.type === 'hello') this.assign(message.record);
    if (this.#role) this.#role.receive(link, message);
    else this.#around.emit({ kind: 'close', link });
  }

  /** The log has grown, or more of it is on disk. */
  logChanged(): void {
    this.#role?.logChanged();
  }

  linkClosed(link: Link): void {
    this.#role?.linkClosed(link);
  }

  tick(): void {
    this.#role?.tick();
  }

  #takeRole(): void {
    const record = this.#record;
    if (this.#role || !record?.master || record.epoch !== this.#savedEpoch) return;
    const { master } = record;
    const { self } = this.#around;
    // A record that names an earlier run of this member gives no role: that run may have lost writes that followers have.
    if (master.incarnation === self.incarnation) this.#role = new Master(this.#around, record);
    else if (master.name !== self.name) {
      this.#role = new Follower(this.#around, { ...record, master }, () => --this.#lastDialled);
    }
  }

  #roleName(): ReplicaStatus['role'] {
    if (this.#role) return this.#role instanceof Master ? 'Master' : 'Follower';
    const { log } = this.#around;
    return this.#record?.epoch === this.#savedEpoch && log.durableEnd === log.end ? 'Fenced' : 'None';
  }
}
