import type { Disk, Proposal } from '../../control/shard.ts';

/** While no operator answers, a master stops at this many different proposals. */
const MAX_OPEN_PROPOSALS = 32;

/** A copy is a disk with the master's log on it. The master's own disk is one. */
export interface Copy extends Disk {
  readonly flushedOffset: number;
}

/** A configuration promises that `quorum` of the copies hold each acknowledged write. With no `quorum`, all of them do. */
export interface Configuration {
  readonly copies: readonly Copy[];
  readonly quorum: number | undefined;
}

/**
 * Keeps a master's view of the in-sync set, and its changes to it. An election goes by whichever configuration is stored,
 * so the master keeps the promise of each one that may be: the recorded one, and all that it has proposed since.
 */
export class InSyncSet {
  /**
   * A proposal binds the master until the operator answers. So before it proposes a quorum, the master has the
   * operator renew the record. While the operator is away it thus stays free to count on any of the recorded disks.
   */
  asksForRenewal = false;
  readonly #epoch: number;
  #version = 0;
  #proposal: Proposal | undefined;
  #recorded: Configuration = { copies: [], quorum: undefined };
  /** The stored record may have lost the set, which then has to be proposed again even if it is unchanged. */
  #mayBeUnrecorded = false;
  #proposed: (Configuration & { readonly version: number })[] = [];
  /** Writes already wait for this configuration. It is proposed as soon as it holds all that was acknowledged before. */
  #next: Configuration | undefined;
  #isRenewed = false;

  constructor(epoch: number) {
    this.#epoch = epoch;
  }

  get recorded(): Configuration {
    return this.#recorded;
  }

  get proposalWithQuorum(): Proposal | undefined {
    return this.#proposal?.quorum ? this.#proposal : undefined;
  }

  get proposalWithoutQuorum(): Proposal | undefined {
    return this.#proposal?.quorum ? undefined : this.#proposal;
  }

  get isChanging(): boolean {
    return this.#next !== undefined;
  }

  /** Returns every configuration whose promise the master keeps. */
  get binding(): Configuration[] {
    return [this.#recorded, ...this.#proposed, ...(this.#next ? [this.#next] : [])];
  }

  /** A new version rules out every proposal that was made on an earlier one. */
  adopt(version: number, configuration: Configuration): void {
    this.#isRenewed = this.asksForRenewal;
    this.#version = version;
    this.#proposal = undefined;
    // A set that was dropped from the record may be stored all the same, so every promise stands.
    this.#mayBeUnrecorded = configuration.copies.length === 0;
    if (this.#mayBeUnrecorded) return;
    this.#recorded = configuration;
    this.#proposed = this.#proposed.filter((proposed) => proposed.version >= version);
  }

  /** Returns the offset up to which every promise is kept, with at least `minInSync` copies. */
  heldOffset(minInSync: number): number {
    let offset = heldBy(this.#recorded, minInSync);
    for (const proposed of this.#proposed) offset = Math.min(offset, heldBy(proposed));
    return this.#next ? Math.min(offset, heldBy(this.#next)) : offset;
  }

  /** Takes the next step towards `wanted`, which has to hold the log up to `floor` before it is proposed. */
  moveTowards(wanted: Configuration, floor: number): void {
    const isOpen = this.#proposed.some((it) => it.version === this.#version && isSame(it, wanted));
    if (!this.#mayBeUnrecorded && this.#proposed.length === 0 && isSame(wanted, this.#recorded))
      return this.stay();
    this.asksForRenewal = wanted.quorum !== undefined && !isOpen && !this.#isRenewed;
    const canPropose = !this.asksForRenewal && (isOpen || this.#proposed.length < MAX_OPEN_PROPOSALS);
    this.#next = canPropose ? wanted : undefined;
    if (!canPropose || heldBy(wanted) < floor) return;
    if (!isOpen) this.#proposed.push({ ...wanted, version: this.#version });
    if (!this.#proposal || !isSame({ ...this.#proposal, copies: this.#proposal.inSync }, wanted)) {
      const inSync = wanted.copies.map(({ name, diskId }) => ({ name, diskId }));
      this.#proposal = { epoch: this.#epoch, version: this.#version, inSync, quorum: wanted.quorum };
    }
    this.stay();
  }

  /** Cancels any change that is not yet proposed. What has been proposed stays binding. */
  stay(): void {
    this.#next = undefined;
    this.asksForRenewal = false;
    this.#isRenewed = false;
  }
}

/**
 * Returns the furthest offset that a quorum has flushed. It runs for every acknowledgement, so it counts and does not
 * sort.
 */
function heldBy({ copies, quorum = copies.length }: Configuration, atLeast = 1): number {
  let held = 0;
  for (const { flushedOffset } of copies) {
    let count = 0;
    for (const other of copies) if (other.flushedOffset >= flushedOffset) count++;
    if (count >= Math.max(quorum, atLeast)) held = Math.max(held, flushedOffset);
  }
  return held;
}

function isSame(one: { copies: readonly Disk[]; quorum?: number }, other: Configuration): boolean {
  return (
    one.quorum === other.quorum &&
    one.copies.length === other.copies.length &&
    one.copies.every(({ diskId }) => other.copies.some((copy) => copy.diskId === diskId))
  );
}
