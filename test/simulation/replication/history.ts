// What clients have been told, and the promises that hold them to it.
import assert from 'node:assert/strict';
import type { Lease } from '../../../runtime/broker/model/shard-state.ts';
import type { ShardRecord } from '../../../runtime/control/shard.ts';
import type { Disk, Entry, Process, Write } from './member.ts';

export class History {
  readonly acknowledged: Write[] = [];
  /** The highest consumer offset whose commit was acknowledged. */
  committed = 0;
  /** Popped messages that consumers have yet to acknowledge. */
  readonly held: Lease[] = [];
  /** Queue offsets whose ack was answered. */
  readonly settled = new Set<number>();
  readonly #receipts = new Set<string>();
  /** By offset, all that any member has treated as acknowledged, and so as there for consumers. */
  readonly #delivered: Entry[] = [];
  /** A disk's entries are replaced when it flushes, so those that were checked need not be again. */
  readonly #checkedLengths = new WeakMap<Entry[], number>();

  observe(process: Process) {
    const { name, entries, replica } = process;
    for (let offset = Math.max(process.start, process.checkedOffset); offset < replica.commit; offset++) {
      const first = (this.#delivered[offset] ??= entries[offset]!);
      if (first !== entries[offset])
        assert.fail(`two contents: ${name} would deliver ${entries[offset]?.id} in place of ${first.id}`);
      process.checkedOffset = offset + 1;
    }
    if (!replica.isMaster && process.writes.length > 0) process.writes = [];
    while (process.writes[0] && process.writes[0].offset < replica.commit)
      this.#acknowledge(process, process.writes.shift()!);
  }

  /** Any in-sync disk may be elected, so each must hold everything. */
  checkDisks(record: ShardRecord | undefined, disks: Iterable<Disk>) {
    for (const { diskId, entries, start } of disks) {
      if (!record?.inSync.some((disk) => disk.diskId === diskId)) continue;
      this.checkHolds(`in-sync ${diskId}`, entries, Math.max(start, this.#checkedLengths.get(entries) ?? 0));
      this.#checkedLengths.set(entries, this.#delivered.length);
    }
  }

  checkSomeDiskHolds(disks: readonly Disk[]) {
    const holdsAll = ({ entries, start }: Disk) =>
      this.#delivered.every((entry, offset) => offset < start || entries[offset] === entry);
    assert(disks.some(holdsAll), 'lost: no disk has all that was acknowledged');
  }

  checkHolds(who: string, entries: readonly Entry[], from: number) {
    for (let offset = from; offset < this.#delivered.length; offset++) {
      const entry = this.#delivered[offset];
      if (entry && entries[offset] !== entry)
        assert.fail(`lost: ${who} lacks ${entry.id}, which was acknowledged or consumed`);
    }
  }

  #checkPops(name: string, { delivers = [], settles, revives }: Write) {
    assert(!revives, `popped twice: ${name} delivered a message after its ack`);
    for (const { offset, attempts } of delivers) {
      const receipt = `attempt ${attempts} of message ${offset}`;
      assert(!this.#receipts.has(receipt), `popped twice: ${name} repeated ${receipt}`);
      this.#receipts.add(receipt);
    }
    this.held.push(...delivers);
    if (settles !== undefined) this.settled.add(settles);
  }

  #acknowledge({ name, entries, start }: Process, write: Write) {
    this.acknowledged.push(write);
    this.#checkPops(name, write);
    this.committed = Math.max(this.committed, write.entry.committed ?? 0);
    if (write.atLeast === undefined) return;
    // A snapshot stands for the commits that were trimmed.
    const known = [...this.#delivered.slice(0, start), ...entries.slice(start, write.offset)];
    const answer = known.reduce((highest, entry) => Math.max(highest, entry?.committed ?? 0), 0);
    assert(
      answer >= write.atLeast,
      `offset went back: ${name} answered ${answer} after ${write.atLeast} was committed`,
    );
  }
}
