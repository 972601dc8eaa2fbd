import type { ReplicaStatus, ShardRecord } from '../../control/shard.ts';
import { endOf } from '../model/log-history.ts';
import { Follower } from './follower.ts';
import { Master } from './master.ts';
import { PATIENCE_TICKS, TICK_MS } from './protocol.ts';
import type { LinkId, Shipment, Signal, RoleContext } from './protocol.ts';

/**
 * A disk gets twice as long as a silent peer, because a master is worth waiting for and a busy disk is not a dead one.
 */
const STUCK_TICKS = 2 * PATIENCE_TICKS;
/** A forced promotion that no operator acts on lapses, so that it cannot surprise anyone later. */
const FORCED_TICKS = 20 * PATIENCE_TICKS;
/** A restarted replica gives the operator this long to send a record, before it goes by the one on its disk. */
const RECALL_TICKS = 2;
/** After a record has lost its quorum field, a member asks for none for five minutes, and then tries again. */
const NO_QUORUM_TICKS = 300_000 / TICK_MS;

/**
 * This is one run of one replica, as a state machine that does no I/O and reads no clock. It starts with no role and
 * takes one from the shard's record. `Records` is whatever carries log content on a link.
 */
export class Replica<Records> {
  /** This is set at shutdown, to ask the operator for another master. */
  leaving = false;
  /** This is set during a planned handover. Even in Async mode, a master then acknowledges only what is replicated. */
  isDraining = false;
  /** This asks the operator for another master. It lasts until the next role. */
  handover: ReplicaStatus['handover'];
  #ticks = 0;
  #noQuorumUntilTick = 0;
  #forcedTicks = 0;
  #stuckTicks = 0;
  /** This counts the ticks in which the replica, as master, has heard no other. The next role resets it. */
  #aloneTicks = 0;
  #lastProgress = '';
  readonly #context: RoleContext<Records>;
  #savedEpoch: number;
  /** An earlier run last followed a master under this record. */
  readonly #savedRecord: ShardRecord | undefined;
  #record: ShardRecord | undefined;
  #role: Master<Records> | Follower<Records> | undefined;
  #lastDialled: LinkId = 0;

  constructor(context: RoleContext<Records>, savedEpoch: number, savedRecord?: ShardRecord) {
    this.#savedRecord = savedRecord;
    this.#context = context;
    this.#savedEpoch = savedEpoch;
  }

  get record(): ShardRecord | undefined {
    return this.#record;
  }

  /** Everything before this offset is acknowledged and in the local log. It is 0 while that is unknown. */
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

  /** Returns the master from which the replica is copying now. */
  get following(): ShardRecord['master'] {
    return this.#role instanceof Follower ? this.#role.master : undefined;
  }

  get writable(): boolean {
    return this.#role instanceof Master && this.#role.writable;
  }

  get isAlone(): boolean {
    return this.#role instanceof Master && this.#role.isAlone;
  }

  /** Tells whether the replica is master, and every disk that may hold an acknowledged record is connected. */
  get reachesWholeSet(): boolean {
    return this.#role instanceof Master && this.#role.reachesWholeSet;
  }

  get acceptsQuorum(): boolean {
    return this.#ticks >= this.#noQuorumUntilTick;
  }

  get diskStuck(): boolean {
    return this.#stuckTicks >= STUCK_TICKS && this.#progress() === this.#lastProgress;
  }

  get caughtUp(): boolean {
    return this.#role instanceof Follower ? this.#role.caughtUp : this.commit > 0;
  }

  /** Tells whether the replica is master, its whole log is replicated, and any named `successor` has all of it. */
  isDrainedTo(successor: string | undefined): boolean {
    return this.#role instanceof Master && this.#role.isDrainedTo(successor);
  }

  status(): ReplicaStatus {
    const set = this.#role instanceof Master ? this.#role.set : undefined;
    const { log, self } = this.#context;
    // A log that has skipped has acknowledged nothing since, and an election must still know what it had before.
    const { lastEpoch, endOffset } = log.skippedFrom ?? endOf(log);
    return {
      name: self.name,
      diskId: self.diskId,
      incarnation: self.incarnation,
      epoch: this.#savedEpoch,
      version: this.#version(),
      role: this.#roleName(),
      lastEpoch,
      endOffset,
      isInSync: this.#record?.inSync.some(({ diskId }) => diskId === self.diskId),
      masterLost: this.#role instanceof Follower && this.#role.masterLost,
      writable: this.writable,
      leaving: this.leaving,
      handover: this.handover,
      diskStuck: this.diskStuck,
      cutOff: this.#aloneTicks >= PATIENCE_TICKS,
      forced: this.#forcedTicks > 0 && !this.isMaster && !this.following,
      logDefect: log.defect,
      acceptsQuorum: this.acceptsQuorum,
      quorum: this.#record?.quorum,
      asksForRenewal: set?.asksForRenewal,
      proposal: set?.proposalWithoutQuorum,
      quorumProposal: set?.proposalWithQuorum,
    };
  }

  /** Records may come late, twice or out of order; only one newer than any before is adopted. */
  assign(record: ShardRecord): void {
    const { epoch, version } = this.#record ?? { epoch: this.#savedEpoch, version: 0 };
    if (record.epoch < epoch || (record.epoch === epoch && record.version < version)) return;
    this.#noticeDroppedSet(record);
    // The same version may have come first without its quorum, by way of a member or operator of release 0.1.
    const isFuller = record.quorum !== undefined && this.#record?.quorum === undefined;
    if (record.epoch === epoch && record.version === version && !isFuller) return;
    this.#record = record;
    if (record.epoch > epoch) {
      this.#role?.stop();
      this.#role = undefined;
      this.#context.emit({ kind: 'saveFence', epoch: record.epoch });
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

  receive(link: LinkId, message: Signal | Shipment<Records>): void {
    // A follower may dial an address that has passed to another member, even of another shard.
    const isMisdialled = message.type === 'hello' && message.record.master?.name !== this.#context.self.name;
    if (message.type === 'hello' && !isMisdialled) this.assign(message.record);
    if (this.#role && !isMisdialled) this.#role.receive(link, message);
    else this.#context.emit({ kind: 'close', link });
  }

  /** Notes that the log has grown, or that more of it is on disk. */
  logChanged(): void {
    this.#role?.logChanged();
  }

  linkClosed(link: LinkId): void {
    this.#role?.linkClosed(link);
  }

  force(): void {
    this.#forcedTicks = FORCED_TICKS;
  }

  tick(): void {
    if (++this.#ticks === RECALL_TICKS && !this.#record && this.#savedRecord) this.assign(this.#savedRecord);
    const progress = this.#progress();
    this.#stuckTicks = progress !== '' && progress === this.#lastProgress ? this.#stuckTicks + 1 : 0;
    this.#lastProgress = progress;
    this.#forcedTicks = this.isMaster || this.following ? 0 : Math.max(0, this.#forcedTicks - 1);
    this.#role?.tick();
    // A master that never served does not count, or a shard with no two members in touch would elect for ever.
    if (this.isMaster) this.#aloneTicks = this.isAlone && this.commit > 0 ? this.#aloneTicks + 1 : 0;
  }

  /** Only an operator or a CRD of release 0.1 empties the set within an epoch. It must get a set that it can read. */
  #noticeDroppedSet({ epoch, inSync }: ShardRecord): void {
    if (inSync.length === 0 && this.#record?.epoch === epoch && this.#record.inSync.length > 0)
      this.#noQuorumUntilTick = this.#ticks + NO_QUORUM_TICKS;
  }

  #version(): number {
    return this.#record?.epoch === this.#savedEpoch ? this.#record.version : 0;
  }

  /** Describes how far the disk has come with its work. The text is empty if it has done it all. */
  #progress(): string {
    const { log } = this.#context;
    if (log.durableEnd < log.end) return `log ${log.durableEnd}`;
    return (this.#record?.epoch ?? 0) > this.#savedEpoch ? `fence ${this.#savedEpoch}` : '';
  }

  #takeRole(): void {
    const record = this.#record;
    if (this.#role || !record?.master || record.epoch !== this.#savedEpoch) return;
    const { master } = record;
    this.handover = undefined;
    this.#aloneTicks = 0;
    const { self } = this.#context;
    // A record that names an earlier run of this member gives no role, since that run may have lost writes that
    // followers have.
    if (master.incarnation === self.incarnation) this.#role = new Master(this.#context, record, this);
    else if (master.name !== self.name) {
      this.#role = new Follower(this.#context, { ...record, master }, () => --this.#lastDialled);
    }
  }

  #roleName(): ReplicaStatus['role'] {
    if (this.#role) return this.#role instanceof Master ? 'Master' : 'Follower';
    const { log } = this.#context;
    return this.#record?.epoch === this.#savedEpoch && log.durableEnd === log.end ? 'Fenced' : 'None';
  }
}
