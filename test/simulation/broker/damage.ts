// What can be done to a member's disk, and how much of it at a time the promises cover.
import { headBytes } from '../../../runtime/broker/model/layout.ts';
import { decodeState } from '../../../runtime/broker/state/snapshot.ts';
import type { Identity } from '../../../runtime/broker/storage/disk-identity.ts';
import { hasRecords } from '../../../runtime/broker/storage/log-files.ts';
import { Disk } from '../node/disk.ts';
import { DATA_FOLDER } from '../node/node-process.ts';
import type { Machine } from './machine.ts';
import { TOPIC } from './mix.ts';
import type { Copy } from './replicated-log.ts';
import type { World } from './world.ts';

const CHECKPOINT_PATH = `${DATA_FOLDER}/checkpoint`;

export class Damage {
  readonly #world: World;
  /** Their disks have lost records, and have not yet been seen in sync again. */
  readonly #damaged = new Set<Machine>();
  readonly #flips: { readonly machine: Machine; readonly isThere: () => boolean }[] = [];

  constructor(world: World) {
    this.#world = world;
  }

  /** The promise covers the loss of fewer than `minInSync` disks at a time. */
  isCovered(machine: Machine) {
    const { mix, machines } = this.#world;
    const rotten = this.#flips.filter(({ isThere }) => isThere()).map((flip) => flip.machine);
    for (const it of this.#damaged)
      if (this.isRecorded(it) && it.process?.replica.caughtUp && !lacksMessages(it) && !rotten.includes(it))
        this.#damaged.delete(it);
    return new Set([...this.#damaged, ...machines.filter(lacksMessages), machine]).size < mix.minInSync;
  }

  isRecorded({ process }: Machine) {
    return this.#world.operator.record?.inSync.some(
      ({ diskId }) => diskId === process?.store.identity.diskId,
    );
  }

  replaceDisk(machine: Machine) {
    machine.disk = new Disk(machine.disk.capacityBytes);
    this.#damaged.add(machine);
  }

  /** The file is before the checkpoint, so the member keeps its state and does not count as a new disk. */
  chooseOldFile(machine: Machine) {
    const offset = checkpointOffsetOf(machine);
    return this.#world.random.pick(machine.logFiles.filter((it) => hasRecords(it) && it.end <= offset))?.path;
  }

  removeFile(machine: Machine, path: string) {
    machine.disk.lose(path);
    this.#damaged.add(machine);
  }

  /** Changes a bit of what is replicated, mostly in a live message. Tells whether there was any. */
  rotRecord(machine: Machine) {
    const { random, replicated } = this.#world;
    const copy = random.chance(0.7) ? random.pick(replicated.lives.live) : undefined;
    if (copy) return this.#rotCopy(machine, copy, random.below(random.pick([64, copy.bytes.length])));
    const file = random.pick(machine.logFiles.filter((it) => hasRecords(it) && it.end <= replicated.end));
    if (file) this.#flip(machine, file.path, random.below(file.bytes));
    return file !== undefined;
  }

  /** Changes a bit of an index or of the checkpoint, or deletes it. Tells whether there was any. */
  rotDerivedFile({ disk }: Machine, deletes: boolean) {
    const { random } = this.#world;
    const path = random.chance(0.3) ? CHECKPOINT_PATH : random.pick(disk.pathsIn(`${DATA_FOLDER}/index`));
    const file = path ? disk.find(path) : undefined;
    if (!file?.size) return false;
    this.#world.trace?.(`${path} rots`);
    if (deletes) disk.lose(path);
    else file.flip(random.below(file.size), random);
    return true;
  }

  /** Changes the body of a queued message on every disk that has it. Tells whether there was any. */
  rotEverywhere() {
    const { random, replicated, machines, lostCopies } = this.#world;
    // Past the flushed offset that a disk has saved, damage cannot be told from a torn write.
    const flushedOffset = Math.min(...machines.map(flushedOffsetOf));
    const copy = replicated.lives.live.findLast(
      (it) => it.topic === TOPIC && it.isInQueue && it.bytes.length > 1024 && it.logOffset < flushedOffset,
    );
    if (!copy || lostCopies.length > 0) return false;
    const at = headBytes(copy.bytes, 0) + random.below(512);
    for (const machine of machines) this.#rotCopy(machine, copy, at);
    lostCopies.push(copy);
    return true;
  }

  #rotCopy(machine: Machine, { bytes }: Copy, at: number) {
    for (const { path } of machine.logFiles) {
      const position = machine.disk.require(path).bytes.indexOf(bytes);
      if (position < 0) continue;
      this.#flip(machine, path, position + at);
      return true;
    }
    return false;
  }

  #flip(machine: Machine, path: string, position: number) {
    const { disk } = machine;
    const file = disk.require(path);
    this.#world.trace?.(`byte ${position} of ${path} rots on ${machine.name}`);
    file.flip(position, this.#world.random);
    const rotten = file.bytes[position];
    const isThere = () => machine.disk === disk && file.references > 0 && file.bytes[position] === rotten;
    this.#flips.push({ machine, isThere });
    this.#damaged.add(machine);
  }
}

/** A log with a gap is no copy of the messages that were there. */
function lacksMessages({ process }: Machine) {
  return (
    process !== undefined && (process.store.log.defect ?? process.store.gaps.incomplete[0]) !== undefined
  );
}

function checkpointOffsetOf({ disk }: Machine) {
  try {
    return decodeState(String(disk.require(CHECKPOINT_PATH).bytes).split('\n')[2]!).segment.offset;
  } catch {
    return 0;
  }
}

function flushedOffsetOf({ disk }: Machine) {
  const file = disk.find(`${DATA_FOLDER}/identity.json`);
  return file ? (JSON.parse(String(file.bytes)) as Identity).flushedOffset : 0;
}
