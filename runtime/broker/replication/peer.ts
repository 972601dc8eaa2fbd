import type { Disk } from '../../control/shard.ts';
import { PATIENCE_TICKS } from './protocol.ts';
import type { Ack, LinkId, MeetingPoint } from './protocol.ts';

/** A returning replica has to come only this close to the log's end, which it can do under load. */
const NEAR_BYTES = 4 * 1024 * 1024;
const PROBATION_TICKS = 2 * PATIENCE_TICKS;

/** This is what a master knows of one replica: how far it has come, and whether it keeps up. */
export class Peer implements Disk {
  readonly name: string;
  readonly diskId: string;
  link: LinkId | undefined;
  sentOffset = 0;
  /** The peer has written the log up to this offset, though it may have skipped some of it. */
  receivedOffset = 0;
  /** Everything before this offset is on the peer's disk. */
  flushedOffset = 0;
  /** This much of the log's end is not shipped yet, to keep a catch-up from starving the writes. */
  withheldBytes = 0;
  /** This is true while the master wants the peer in the in-sync set. */
  isWanted = false;
  #isPartial = false;
  #silentTicks = 0;
  /** This counts the ticks since the log ended at `lagMark`, which the peer has yet to reach. */
  #lagTicks = 0;
  #lagMark = 0;
  /** The log ended at this offset when the peer connected. */
  #joinMark = 0;
  /** A peer that has lagged must be prompt for this many ticks before it is wanted again. */
  #probationTicks = 0;

  constructor({ name, diskId }: Disk) {
    this.name = name;
    this.diskId = diskId;
  }

  get isSilent(): boolean {
    return this.#silentTicks >= PATIENCE_TICKS;
  }

  get isLagging(): boolean {
    return this.#lagTicks >= PATIENCE_TICKS;
  }

  get isHealthy(): boolean {
    return !this.isSilent && !this.isLagging && !this.#isPartial;
  }

  get isOnProbation(): boolean {
    return this.#probationTicks > 0;
  }

  isNear(logEnd: number): boolean {
    return logEnd - this.receivedOffset <= NEAR_BYTES;
  }

  hasCaughtUp(logEnd: number): boolean {
    return this.isNear(logEnd) && this.flushedOffset >= this.#joinMark;
  }

  connected(link: LinkId, { from, skip }: MeetingPoint, logEnd: number): void {
    this.link = link;
    this.sentOffset = this.receivedOffset = from;
    this.#isPartial = skip !== undefined;
    this.flushedOffset = skip ? 0 : Math.min(this.flushedOffset, from);
    this.#silentTicks = 0;
    this.#joinMark = logEnd;
  }

  acknowledged({ offset, isPartial = false }: Ack, logEnd: number): void {
    this.#silentTicks = 0;
    this.#isPartial = isPartial;
    this.receivedOffset = offset;
    this.flushedOffset = isPartial ? 0 : offset;
    if (offset < this.#lagMark) return;
    this.#lagMark = logEnd;
    this.#lagTicks = 0;
  }

  /** Notes that the peer's link has closed, or that its member has come back with another disk. */
  gone(): void {
    this.#silentTicks = PATIENCE_TICKS;
  }

  tick(): void {
    this.#lagTicks++;
    this.#silentTicks++;
    if (this.isSilent) return;
    const hasLagged = this.isWanted && this.isLagging;
    const isSlowAgain = this.isOnProbation && this.#lagTicks > PATIENCE_TICKS / 2;
    this.#probationTicks = hasLagged || isSlowAgain ? PROBATION_TICKS : Math.max(0, this.#probationTicks - 1);
  }
}
