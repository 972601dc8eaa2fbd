// Two replicas' disks, on which the store runs in turn, and all else that outlives the store's crashes.
import { Random } from '../random.ts';
import type { Options } from '../seeds.ts';
import { Timeline } from '../timeline.ts';
import { Model } from './model.ts';
import { type Ending, Volume } from './volume.ts';

const KIB = 1024;
const DEEDS = [
  'send',
  'expire',
  'addTopic',
  'deleteTopic',
  'timer',
  'endTimer',
  'prepare',
  'endTransaction',
  'snapshot',
] as const;
const EVENTS = [
  'Kill',
  'PowerCut',
  'Close',
  'crashesInRewrites',
  'crashesInOpening',
  'tornWrites',
  'cuts',
  'waitsForRoom',
  'rewrites',
  'deletions',
  'reads',
  'skips',
  'crashesInSkips',
  'damages',
  'recordsRepaired',
  'rangesRepaired',
] as const;

export type Mix = ReturnType<typeof drawMix>;

function drawMix(random: Random) {
  const times = <Item>(item: Item, counts: readonly number[]) =>
    Array.from({ length: random.pick(counts) }, () => item);
  return {
    sizeBytes: KIB * KIB,
    /** A follower that skips keeps its files only on a disk with much room. */
    diskBytes: random.pick([1, 1, 64]) * KIB * KIB,
    flush: random.pick(['Sync', 'Sync', 'Async'] as const),
    flushMs: random.pick([0.5, 5, 30]),
    readMs: random.pick([0, 2, 20]),
    cacheBytes: random.pick([0, 4 * KIB * KIB]),
    maxBodyBytes: random.pick([KIB, 4 * KIB, 24 * KIB]),
    maxQueues: random.pick([1, 3, 24]),
    /** The master picks from these, so a repeated one is likelier. */
    deeds: [
      ...DEEDS.flatMap((deed) => times(deed, [0, 1, 2])),
      ...times('send' as const, [4, 12]),
      'expire' as const,
    ],
    deedsPerLife: random.pick([40, 150]),
    endings: Array.from({ length: 2 + random.below(4) }, () =>
      random.pick<Ending>(['Kill', 'Kill', 'PowerCut', 'PowerCut', 'Close']),
    ),
    /** How often a master runs ahead of its replicas, and then loses the end of its log. */
    cutChance: random.pick([0, 0.03]),
    /** How often a change to the disk finds that other data has taken all the room. */
    fullChance: random.pick([0, 0.005, 0.02]),
    /** How often the next run is on the other disk, which is behind or new. */
    absenceChance: random.pick([0, 0.3, 0.6]),
    /** How often a file is damaged between two runs. */
    damageChance: random.pick([0, 0, 0.5]),
  };
}

export class World {
  /** The store runs on the first. */
  readonly volumes: [Volume, Volume];
  readonly random;
  readonly mix;
  readonly trace;
  readonly model = new Model();
  readonly timeline = new Timeline();
  readonly counts = Object.fromEntries(EVENTS.map((name) => [name, 0])) as Record<
    (typeof EVENTS)[number],
    number
  >;
  #serial = 0;

  constructor(seed: number, { mix, print }: Options<Mix> = {}) {
    this.random = new Random(seed);
    this.mix = { ...drawMix(this.random), ...mix };
    this.volumes = [new Volume(this.mix.diskBytes), new Volume(this.mix.diskBytes)];
    this.trace = print && ((text: string) => print(`${this.timeline.nowMs.toFixed(2).padStart(10)} ${text}`));
    this.trace?.(`seed ${seed} ${JSON.stringify(this.mix)}`);
  }

  get disk() {
    return this.volumes[0].disk;
  }

  cutLog(offset: number) {
    this.model.cut(offset);
    for (const volume of this.volumes) volume.durableEnd = Math.min(volume.durableEnd, offset);
  }

  nextSerial() {
    return ++this.#serial;
  }

  /** Other data takes all the free room, or nearly all, for a while. */
  fillDisk() {
    const { disk, random, timeline } = this;
    if (disk.foreignBytes > 0) return;
    disk.fill(random);
    this.trace?.(`other data takes ${disk.foreignBytes} bytes`);
    timeline.timer(random.pick([5, 300, 2000]), () => (disk.foreignBytes = 0));
  }
}
