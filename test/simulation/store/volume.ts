// One replica's disk, and what the runs on it have left.
import { Disk } from '../node/disk.ts';
import { DATA_FOLDER, type Hardware } from '../node/node-process.ts';
import type { Random } from '../random.ts';

export type Ending = 'Kill' | 'PowerCut' | 'Close';

export class Volume implements Hardware {
  boots = 0;
  diskId: string | undefined;
  /** The store has said that it has the log up to this offset. */
  durableEnd = 0;
  hasCheckpoint = false;
  isSkipping = false;
  /** A volume that has been damaged may need any repair. */
  isDamaged = false;
  readonly clockErrorMs = 0;
  readonly stuckWrites = undefined;
  readonly disk: Disk;
  /** These are the ways in which runs have ended since the store was last read from end to end. */
  readonly endings = new Set<Ending>();
  /** A run ended before it had written the indexes of the files with these names. */
  readonly unindexed = new Set<string>();

  constructor(diskBytes: number) {
    this.disk = new Disk(diskBytes);
  }

  /** Deletes a file or changes one of its bytes, and says what it did. */
  damage(random: Random) {
    const { disk } = this;
    const paths = ['log', 'log', 'log', 'index'].flatMap((folder) =>
      disk.pathsIn(`${DATA_FOLDER}/${folder}`),
    );
    const path = random.chance(0.15) ? `${DATA_FOLDER}/checkpoint` : random.pick(paths);
    const file = path ? disk.find(path) : undefined;
    if (!file) return undefined;
    [this.isDamaged, this.durableEnd] = [true, 0];
    if (file.size > 0 && random.chance(0.5)) {
      const position = random.below(random.pick([file.size, file.size, Math.min(file.size, 200)]));
      file.flip(position, random);
      return `byte ${position} of ${path} is changed`;
    }
    disk.lose(path);
    return `${path} is lost`;
  }
}
