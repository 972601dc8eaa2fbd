import type { Disk, Proposal, ShardRecord } from '../../control/shard.ts';
import { meetingPoint } from './epochs.ts';
import { PATIENCE_TICKS, TICK_MS } from './protocol.ts';
import type { Hello, Link, Shipment, Signal, Surroundings } from './protocol.ts';

/** Unacknowledged bytes on one link. It must exceed the largest record, since followers acknowledge whole ones. */
const WINDOW_BYTES = 16 * 1024 * 1024;
/** Writes start to wait on a returning replica once it is this close, so that it can close the gap under load. */
const JOIN_DISTANCE_BYTES = 4 * 1024 * 1024;
const PROBATION_TICKS = 2 * PATIENCE_TICKS;

interface Peer extends Disk {
  link: Link | undefined;
  sentOffset: number;
  ackedOffset: number;
  silentTicks: number;
  /** Ticks since the log ended at `lagMark`, which the peer has yet to reach. */
  lagTicks: number;
  lagMark: number;
  /** After it has held writes up: the ticks that it must still be prompt for, before they wait on it again. */
  probationTicks: number;
  /** This much of the log's end is not shipped yet, to keep a catch-up from starving the writes. */
  withheldBytes: number;
  /**
   * `member`: in the recorded set, or in a proposal that may yet be recorded. `joining`: waited on, but
   * not yet proposed, so it can be let go at once. Writes wait on both.
   */
  standing: 'outside' | 'joining' | 'member';
}

/** A replica's part as the master of one epoch: ship the log, decide what is acknowledged, and keep the in-sync set. */
export class Master<Records> {
  proposal: Proposal | undefined;
  /** Everything before this offset may be acknowledged to clients. It is 0 until the epoch record is replicated. */
  commit = 0;
  /** Every disk that an election could choose holds this much. In Async mode `commit` runs ahead of it. */
  replicatedOffset = 0;
  readonly #around: Surroundings<Records>;
  readonly #epochOffset: number;
  #record: ShardRecord;
  #peers: Peer[] = [];

  constructor(around: Surroundings<Records>, record: ShardRecord) {
    this.#around = around;
    this.#record = record;
    this.#epochOffset = around.log.end;
    around.emit({ kind: 'startEpoch', epoch: record.epoch });
    this.adopt(record);
  }

  get writable(): boolean {
    const { mode, minInSync } = this.#around.policy();
    if (this.commit === 0) return false;
    if (mode === 'Async') return minInSync === 1 || !this.isAlone;
    const healthyMembers = this.#peers.reduce((sum, peer) => sum + Number(isHealthyMember(peer)), 1);
    return Math.min(healthyMembers, this.#record.inSync.length) >= minInSync;
  }

  /** It hears none of its replicas, as when it is the one cut off. */
  get isAlone(): boolean {
    return this.#peers.length > 0 && this.#peers.every((peer) => peer.silentTicks >= PATIENCE_TICKS);
  }

  /** A higher version rules out every proposal built on the one before, so only its own set is waited on. */
  adopt(record: ShardRecord): void {
    this.#record = record;
    this.proposal = undefined;
    for (const peer of this.#peers) peer.standing = 'outside';
    for (const disk of record.inSync) {
      if (disk.diskId !== this.#around.self.diskId) this.#peerFor(disk).standing = 'member';
    }
    this.#reviewSet();
  }

  receive(link: Link, message: Signal | Shipment<Records>): void {
    if (message.type === 'hello') return this.#welcome(link, message);
    const peer = this.#peers.find((candidate) => candidate.link === link);
    if (!peer || message.type !== 'ack') return this.#around.emit({ kind: 'close', link });
    peer.silentTicks = 0;
    peer.ackedOffset = message.offset;
    if (peer.ackedOffset >= peer.lagMark) {
      peer.lagMark = this.#around.log.end;
      peer.lagTicks = 0;
    }
    if (peer.standing !== 'member') this.#reviewSet();
    this.logChanged();
  }

  logChanged(): void {
    this.#advanceCommit();
    for (const peer of this.#peers) {
      const to = Math.min(this.#around.log.end - peer.withheldBytes, peer.ackedOffset + WINDOW_BYTES);
      if (to > peer.sentOffset) this.#ship(peer, to);
    }
  }

  linkClosed(link: Link): void {
    const peer = this.#peers.find((candidate) => candidate.link === link);
    if (!peer) return;
    peer.link = undefined;
    peer.silentTicks = PATIENCE_TICKS;
    this.#reviewSet();
  }

  tick(): void {
    for (const peer of this.#peers) {
      peer.lagTicks++;
      if (++peer.silentTicks >= PATIENCE_TICKS) this.#disconnect(peer);
      else peer.probationTicks = nextProbation(peer);
      this.#ship(peer, peer.sentOffset);
      this.#pace(peer);
    }
    this.#reviewSet();
    this.logChanged();
  }

  stop(): void {
    for (const peer of this.#peers) this.#disconnect(peer);
  }

  #welcome(link: Link, hello: Hello): void {
    const { emit, log, self } = this.#around;
    if (hello.record.epoch !== this.#record.epoch || hello.diskId === self.diskId)
      return emit({ kind: 'close', link });
    const peer = this.#peerFor(hello);
    this.#disconnect(peer);
    const { from, restarts } = meetingPoint(log, hello, peer.standing === 'member');
    peer.link = link;
    peer.sentOffset = from;
    peer.ackedOffset = Math.min(peer.ackedOffset, from);
    peer.silentTicks = 0;
    this.#pace(peer);
    emit({ kind: 'send', link, signal: { type: 'welcome', from, restarts } });
  }

  /** Nothing is withheld from a replica that writes wait for, or could not go on without. */
  #pace(peer: Peer): void {
    const { log, policy } = this.#around;
    const step = Math.ceil((policy().catchUpBytesPerSecond * TICK_MS) / 1000);
    const isPaced = peer.standing === 'outside' && this.writable;
    peer.withheldBytes = isPaced ? Math.max(0, log.end - peer.sentOffset - step) : 0;
  }

  #ship(peer: Peer, to: number): void {
    if (peer.link === undefined) return;
    this.#around.emit({
      kind: 'ship',
      link: peer.link,
      from: peer.sentOffset,
      to,
      commit: this.replicatedOffset,
    });
    peer.sentOffset = to;
  }

  #advanceCommit(): void {
    const { log, policy } = this.#around;
    const { mode, minInSync } = policy();
    let everywhere = log.durableEnd;
    for (const peer of this.#peers) {
      if (peer.standing !== 'outside') everywhere = Math.min(everywhere, peer.ackedOffset);
    }
    // Until the epoch record is on every in-sync disk, an election could still drop what came before it.
    if (everywhere > this.#epochOffset && this.#record.inSync.length >= minInSync) {
      this.replicatedOffset = Math.max(this.replicatedOffset, everywhere);
    }
    const acknowledgeAlone = mode === 'Async' && this.replicatedOffset > 0;
    this.commit = Math.max(this.commit, acknowledgeAlone ? log.durableEnd : this.replicatedOffset);
  }

  #reviewSet(): void {
    const { log, policy, self } = this.#around;
    this.#peers = this.#peers.filter((peer) => peer.standing === 'member' || peer.link !== undefined);
    for (const peer of this.#peers) {
      if (peer.standing === 'member') continue;
      const isTrusted = peer.probationTicks === 0 || !this.writable;
      const near = isTrusted && isHealthy(peer) && log.end - peer.ackedOffset <= JOIN_DISTANCE_BYTES;
      peer.standing = near || (peer.standing === 'joining' && isHealthy(peer)) ? 'joining' : 'outside';
      if (peer.standing === 'joining') peer.withheldBytes = 0;
    }
    const floor = Math.max(this.replicatedOffset, this.#epochOffset + 1);
    const wanted = this.#peers.filter(
      (peer) => isHealthyMember(peer) || (peer.standing === 'joining' && peer.ackedOffset >= floor),
    );
    if (wanted.length + 1 >= policy().minInSync && !this.#isSettledOn(wanted)) {
      for (const peer of wanted) peer.standing = 'member';
      const inSync = [self, ...wanted].map(({ name, diskId }) => ({ name, diskId }));
      this.proposal = { epoch: this.#record.epoch, version: this.#record.version, inSync };
    }
    this.#advanceCommit();
  }

  /** An open proposal may still be recorded, so it is settled only by a new version, even one with the same set. */
  #isSettledOn(wanted: readonly Peer[]): boolean {
    if (this.proposal || wanted.length + 1 !== this.#record.inSync.length) return false;
    return wanted.every((peer) => peer.standing === 'member');
  }

  #peerFor({ name, diskId }: Disk): Peer {
    const known = this.#peers.find((peer) => peer.diskId === diskId);
    if (known) return known;
    const progress = {
      sentOffset: 0,
      ackedOffset: 0,
      silentTicks: 0,
      lagTicks: 0,
      lagMark: 0,
      probationTicks: 0,
      withheldBytes: 0,
    };
    const peer: Peer = { name, diskId, link: undefined, standing: 'outside', ...progress };
    this.#peers.push(peer);
    return peer;
  }

  #disconnect(peer: Peer): void {
    if (peer.link !== undefined) this.#around.emit({ kind: 'close', link: peer.link });
    peer.link = undefined;
  }
}

function nextProbation({ standing, lagTicks, probationTicks }: Peer): number {
  if (standing !== 'outside' && lagTicks >= PATIENCE_TICKS) return PROBATION_TICKS;
  if (probationTicks === 0) return 0;
  return lagTicks > PATIENCE_TICKS / 2 ? PROBATION_TICKS : probationTicks - 1;
}

function isHealthy(peer: Peer): boolean {
  return peer.silentTicks < PATIENCE_TICKS && peer.lagTicks < PATIENCE_TICKS;
}

function isHealthyMember(peer: Peer): boolean {
  return peer.standing === 'member' && isHealthy(peer);
}
