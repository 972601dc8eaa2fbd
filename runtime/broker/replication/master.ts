import { quorumFor } from '../../control/shard.ts';
import type { Disk, ShardRecord } from '../../control/shard.ts';
import { meetingPoint } from './epochs.ts';
import { InSyncSet } from './in-sync-set.ts';
import type { Copy } from './in-sync-set.ts';
import { Peer } from './peer.ts';
import { PATIENCE_TICKS, TICK_MS } from './protocol.ts';
import type { Hello, LinkId, Shipment, Signal, RoleContext } from './protocol.ts';

/**
 * This bounds the unacknowledged bytes on one link. It must exceed the largest record, since followers acknowledge
 * whole ones.
 */
const WINDOW_BYTES = 16 * 1024 * 1024;
/** What the master has not flushed stays in its memory, so the replicas may get only this far ahead of its disk. */
const MAX_UNFLUSHED_BYTES = 16 * 1024 * 1024;

/** A replica steers its master role through these fields, which may change at any time. */
export interface Intentions {
  readonly acceptsQuorum: boolean;
  readonly isDraining: boolean;
  readonly handover: { readonly to?: string } | undefined;
}

/**
 * This is a replica's role as the master of one epoch. It ships the log, decides what is acknowledged, and keeps the
 * in-sync set.
 */
export class Master<Records> {
  /** Everything before this offset may be acknowledged to clients. It is 0 until the epoch record is replicated. */
  commit = 0;
  /** Every log that an election could choose holds this much. In Async mode `commit` runs ahead of it. */
  replicatedOffset = 0;
  readonly set: InSyncSet;
  readonly #context: RoleContext<Records>;
  readonly #intentions: Intentions;
  readonly #own: Copy;
  readonly #epochOffset: number;
  #record: ShardRecord;
  #peers: Peer[] = [];
  /** For this many ticks writes have waited for replicas that are gone, and that only the operator can drop. */
  #blockedTicks = 0;

  constructor(context: RoleContext<Records>, record: ShardRecord, intentions: Intentions) {
    const { self, log, emit } = context;
    this.#context = context;
    this.#record = record;
    this.#intentions = intentions;
    this.#own = {
      name: self.name,
      diskId: self.diskId,
      get flushedOffset() {
        return log.durableEnd;
      },
    };
    this.set = new InSyncSet(record.epoch);
    this.#epochOffset = log.end;
    emit({ kind: 'startEpoch', epoch: record.epoch });
    // The recorded members are given time to connect, unless the operator could not reach them either.
    for (const disk of record.inSync) if (disk.diskId !== self.diskId) this.#peerFor(disk).isWanted = true;
    for (const disk of record.missedElection ?? []) this.#peerFor(disk).gone();
    this.adopt(record);
  }

  get writable(): boolean {
    const { mode, minInSync } = this.#context.policy();
    if (this.commit === 0) return false;
    if (mode === 'Async') return minInSync === 1 || !this.isAlone;
    if (this.#blockedTicks >= PATIENCE_TICKS && !this.#hasQuorumsOf(isHealthy)) return false;
    let healthy = 0;
    for (const copy of this.set.recorded.copies) if (isHealthy(copy)) healthy++;
    return healthy >= minInSync;
  }

  /** Tells whether the master hears none of its replicas, as when it is cut off. */
  get isAlone(): boolean {
    return this.#peers.length > 0 && this.#peers.every((peer) => peer.isSilent);
  }

  /** Tells whether every disk that may hold an acknowledged record is connected. */
  get reachesWholeSet(): boolean {
    const { copies } = this.set.recorded;
    return copies.length > 0 && copies.every((copy) => !(copy instanceof Peer) || copy.link !== undefined);
  }

  /** Tells whether the whole log is replicated, and is on the disk of the member `successor` if one is named. */
  isDrainedTo(successor: string | undefined): boolean {
    const { end } = this.#context.log;
    return (
      this.replicatedOffset >= end &&
      (successor === undefined || this.#peerNamed(successor)?.flushedOffset === end)
    );
  }

  adopt(record: ShardRecord): void {
    this.#record = record;
    const copies = record.inSync.map((disk) =>
      disk.diskId === this.#own.diskId ? this.#own : this.#peerFor(disk),
    );
    this.set.adopt(record.version, { copies, quorum: record.quorum });
    this.#reviewSet();
  }

  receive(link: LinkId, message: Signal | Shipment<Records>): void {
    if (message.type === 'hello') return this.#welcome(link, message);
    const peer = this.#peers.find((candidate) => candidate.link === link);
    if (!peer || message.type !== 'ack') return this.#context.emit({ kind: 'close', link });
    peer.acknowledged(message, this.#context.log.end);
    if (!peer.isWanted) this.#reviewSet();
    this.logChanged();
  }

  logChanged(): void {
    if (this.set.isChanging) this.#reviewSet();
    else this.#advanceCommit();
    // An election can choose the successor only if no other replica is ahead of it, so it gets each record first.
    const successor = this.#peerNamed(this.#intentions.handover?.to);
    const isSuccessorFirst = successor !== undefined && successor.flushedOffset < this.#context.log.end;
    for (const peer of this.#peers) {
      if (isSuccessorFirst && peer !== successor) continue;
      const to = Math.min(this.#context.log.end - peer.withheldBytes, peer.receivedOffset + WINDOW_BYTES);
      if (to > peer.sentOffset) this.#ship(peer, to);
    }
  }

  linkClosed(link: LinkId): void {
    const peer = this.#peers.find((candidate) => candidate.link === link);
    if (!peer) return;
    peer.link = undefined;
    peer.gone();
    this.#reviewSet();
  }

  tick(): void {
    for (const peer of this.#peers) {
      peer.tick();
      // A peer that has fallen behind the log's start may be out of room. It is told to skip when it comes back.
      const isLeftBehind = peer.isLagging && peer.receivedOffset < this.#context.log.start;
      if (peer.isSilent || isLeftBehind) this.#disconnect(peer);
      this.#ship(peer, peer.sentOffset);
    }
    this.#reviewSet();
    this.#blockedTicks = this.#hasQuorumsOf(isHealthy) ? 0 : this.#blockedTicks + 1;
    for (const peer of this.#peers) this.#pace(peer);
    this.logChanged();
  }

  stop(): void {
    for (const peer of this.#peers) this.#disconnect(peer);
  }

  /** Returns the member of this name, if it keeps up. */
  #peerNamed(name: string | undefined): Peer | undefined {
    return name === undefined ? undefined : this.#peers.find((peer) => peer.name === name && peer.isWanted);
  }

  #welcome(link: LinkId, hello: Hello): void {
    const { emit, log, self } = this.#context;
    const { epoch, inSync, forcedPromotion } = this.#record;
    if (hello.record.epoch !== epoch || hello.diskId === self.diskId) return emit({ kind: 'close', link });
    const peer = this.#peerFor(hello);
    for (const other of this.#peers) if (other !== peer && other.name === peer.name) other.gone();
    this.#disconnect(peer);
    // While the set is unknown, any disk may have the only other copy of an acknowledged write.
    const isNeeded = this.#isBound(peer) || (inSync.length === 0 && forcedPromotion?.epoch !== epoch);
    const { replicatedOffset } = this;
    const forcedEpoch = forcedPromotion?.epoch ?? 0;
    const point = meetingPoint(log, hello, { isNeeded, replicatedOffset, forcedEpoch });
    peer.connected(link, point, log.end);
    this.#pace(peer);
    emit({ kind: 'send', link, signal: { type: 'welcome', ...point, end: log.end } });
  }

  /** Nothing is withheld from a replica that keeps up or has nearly caught up, or that writes cannot go on without. */
  #pace(peer: Peer): void {
    const { log, policy } = this.#context;
    const step = Math.ceil((policy().catchUpBytesPerSecond * TICK_MS) / 1000);
    const isPaced = !peer.isWanted && !peer.isNear(log.end) && this.#hasEnoughWanted();
    peer.withheldBytes = isPaced ? Math.max(0, log.end - peer.sentOffset - step) : 0;
  }

  /** Tells whether writes can be acknowledged without the replicas that are not wanted. */
  #hasEnoughWanted(): boolean {
    return this.writable && this.#hasQuorumsOf(isWanted);
  }

  /** Whether the copies that pass the test make a quorum of every set that writes wait for. */
  #hasQuorumsOf(test: (copy: Copy) => boolean): boolean {
    return this.set.binding.every(
      ({ copies, quorum = copies.length }) => copies.filter(test).length >= quorum,
    );
  }

  #ship(peer: Peer, to: number): void {
    if (peer.link === undefined) return;
    this.#context.emit({
      kind: 'ship',
      link: peer.link,
      from: peer.sentOffset,
      to,
      commit: this.replicatedOffset,
    });
    peer.sentOffset = to;
  }

  #advanceCommit(): void {
    const { log, policy } = this.#context;
    const { mode, minInSync } = policy();
    let held = this.set.heldOffset(minInSync);
    if (held - log.durableEnd > MAX_UNFLUSHED_BYTES) held = log.durableEnd;
    // Until a quorum has the epoch record, an election could still choose a log without what came before it.
    if (held > this.#epochOffset) this.replicatedOffset = Math.max(this.replicatedOffset, held);
    const acknowledgeAlone = mode === 'Async' && this.replicatedOffset > 0 && !this.#intentions.isDraining;
    this.commit = Math.max(this.commit, acknowledgeAlone ? log.durableEnd : this.replicatedOffset);
  }

  #reviewSet(): void {
    const { minInSync } = this.#context.policy();
    const copies = [this.#own, ...this.#chooseWanted()];
    const hasQuorum = this.set.recorded.quorum !== undefined && this.#intentions.acceptsQuorum;
    const quorum = hasQuorum ? quorumFor(copies.length, minInSync) : undefined;
    const floor = Math.max(this.replicatedOffset, this.#epochOffset + 1);
    if (copies.length >= minInSync) this.set.moveTowards({ copies, quorum }, floor);
    else this.set.stay();
    this.#advanceCommit();
  }

  #chooseWanted(): Peer[] {
    this.#peers = this.#peers.filter((peer) => peer.link !== undefined || this.#isBound(peer));
    for (const peer of this.#peers) peer.isWanted &&= peer.isHealthy;
    for (const peer of this.#peers) {
      if (peer.isWanted || !peer.isHealthy || !peer.hasCaughtUp(this.#context.log.end)) continue;
      peer.isWanted = !peer.isOnProbation || !this.#hasEnoughWanted();
      if (peer.isWanted) peer.withheldBytes = 0;
    }
    return this.#peers.filter((peer) => peer.isWanted);
  }

  #isBound(peer: Peer): boolean {
    return this.set.binding.some(({ copies }) => copies.includes(peer));
  }

  #peerFor(disk: Disk): Peer {
    const known = this.#peers.find((peer) => peer.diskId === disk.diskId);
    if (known) return known;
    const peer = new Peer(disk);
    this.#peers.push(peer);
    return peer;
  }

  #disconnect(peer: Peer): void {
    if (peer.link !== undefined) this.#context.emit({ kind: 'close', link: peer.link });
    peer.link = undefined;
  }
}

function isHealthy(copy: Copy): boolean {
  return !(copy instanceof Peer) || copy.isHealthy;
}

function isWanted(copy: Copy): boolean {
  return !(copy instanceof Peer) || copy.isWanted;
}
