// What clients have been told, and the promises that hold them to it.
import assert from 'node:assert/strict';
import type { ShardRecord } from '../../../runtime/control/shard.ts';
import type { Disk, Entry, Gap, Process, Write } from './member.ts';

interface Held {
  entries: Entry[];
  start: number;
  gap?: Gap;
}

export class History {
  readonly acknowledged: Write[] = [];
  /** The highest consumer offset whose commit was acknowledged. */
  committed = 0;
  /** Every disk that there has been, the wiped ones too. */
  readonly disks: Disk[] = [];
  /** By offset, all that any member has treated as replicated. In Sync mode that is what was acknowledged. */
  readonly #replicated: Entry[] = [];
  /** A disk's entries are replaced when it flushes, so those that were checked need not be again. */
  readonly #checkedLengths = new WeakMap<Entry[], number>();

  observe(process: Process) {
    const { name, entries, replica } = process;
    assert(!replica.isMaster || process.defect !== 'NoState', `no state: ${name} is master with none`);
    assert(!replica.isMaster || !process.gap, `lost: ${name} is master, and has not copied what it skipped`);
    const from = Math.max(process.start, process.checkedOffset);
    for (let offset = from; offset < replica.replicatedOffset; offset++) {
      const first = (this.#replicated[offset] ??= entries[offset]!);
      if (first !== entries[offset])
        assert.fail(`two contents: ${name} would deliver ${entries[offset]?.id} in place of ${first.id}`);
      process.checkedOffset = offset + 1;
    }
    if (!replica.isMaster && process.writes.length > 0) process.writes = [];
    while (process.writes[0] && process.writes[0].offset < replica.commit)
      this.#acknowledge(process, process.writes.shift()!);
  }

  /** However the disks to fence are chosen, one must hold everything. So fewer than that many may lack anything. */
  checkDisks(record: ShardRecord | undefined, disks: Iterable<Disk>) {
    if (!record) return;
    let mayLack = record.inSync.length - (record.quorum ?? record.inSync.length);
    for (const disk of disks) {
      const lacking = record.inSync.some(({ diskId }) => diskId === disk.diskId) && this.#findLacking(disk);
      if (lacking && mayLack-- === 0)
        assert.fail(`lost: an election could choose ${disk.diskId}, which lacks ${lacking.id}`);
    }
  }

  checkSomeDiskHolds(disks: readonly Disk[]) {
    assert(
      disks.some((disk) => !this.#findLacking(disk)),
      'lost: no disk has all that was acknowledged',
    );
  }

  checkHolds(who: string, log: Held) {
    const lacking = this.#findLacking(log);
    if (lacking) assert.fail(`lost: ${who} lacks ${lacking.id}, which was acknowledged or consumed`);
  }

  #findLacking({ entries, start, gap }: Held) {
    const replicated = this.#replicated;
    const skipped = gap && replicated.slice(gap.start, gap.end).find(Boolean);
    if (skipped) return skipped;
    let offset = Math.max(start, this.#checkedLengths.get(entries) ?? 0);
    while (offset < replicated.length && (!replicated[offset] || entries[offset] === replicated[offset]))
      offset++;
    this.#checkedLengths.set(entries, offset);
    return replicated[offset];
  }

  #acknowledge({ name, entries, start, policy }: Process, write: Write) {
    this.acknowledged.push(write);
    // Async mode promises one flushed copy. It may lose that in a failover, and offsets may then go back.
    const needed = policy.mode === 'Async' ? 1 : write.minInSync;
    const copies = this.disks.filter((disk) => disk.flushed.has(write.entry)).length;
    assert(copies >= Math.min(needed, policy.minInSync), `too few copies: ${write.entry.id} has ${copies}`);
    if (policy.mode === 'Async') return;
    this.committed = Math.max(this.committed, write.entry.committed ?? 0);
    if (write.atLeast === undefined) return;
    // A snapshot stands for the commits that were trimmed.
    const known = [...this.#replicated.slice(0, start), ...entries.slice(start, write.offset)];
    const answer = known.reduce((highest, entry) => Math.max(highest, entry?.committed ?? 0), 0);
    assert(
      answer >= write.atLeast,
      `offset went back: ${name} answered ${answer} after ${write.atLeast} was committed`,
    );
  }
}
