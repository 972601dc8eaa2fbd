// One run of a program on a simulated machine. The code that it runs finds simulated files, time and chance in Node.
import type { Random } from '../random.ts';
import type { Actor, Timeline } from '../timeline.ts';
import type { Disk } from './disk.ts';
import { type CallKind, FileCalls, type Kernel } from './file-calls.ts';
import { runAs } from './stand-ins.ts';

export const DATA_FOLDER = '/data';
export const START_OF_TIME_MS = Date.UTC(2030, 0);
/** This share of the calls that need no flush take time. The others end within the step, which is cheaper. */
const SLOW_SHARE = 0.2;
/** Most changes to the disk are appends, so most crashes are aimed at the rarer ones, or just after them. */
const AIMS = [/./, /\.log/, /sorted/, /empty|skipped/, /checkpoint|identity/, /index/, /truncate|remove/];

/** What outlives a process. */
export interface Hardware {
  readonly disk: Disk;
  readonly boots: number;
  readonly clockErrorMs: number;
  /** While the disk is stuck, the writes that wait for it. */
  readonly stuckWrites: (() => void)[] | undefined;
}

export interface Surroundings {
  readonly timeline: Timeline;
  readonly random: Random;
  /** These are the longest times that the disk takes. */
  readonly mix: { readonly flushMs: number; readonly readMs: number };
}

export class NodeProcess implements Actor, Kernel {
  hasEnded = false;
  frozenSteps: (() => void)[] | undefined;
  /** It is told of each change to the disk, and of each flush. */
  onChange: ((what: string) => void) | undefined;
  readonly disk: Disk;
  readonly bootId: string;
  readonly files: FileCalls;
  readonly random: Random;
  readonly #surroundings: Surroundings;
  readonly #hardware: Hardware;
  readonly #originMs: number;
  #aim: { readonly pattern: RegExp; readonly chance: number; readonly end: () => void } | undefined;
  #doom: { changesLeft: number; readonly end: () => void } | undefined;

  constructor(surroundings: Surroundings, hardware: Hardware) {
    this.#surroundings = surroundings;
    this.#hardware = hardware;
    this.disk = hardware.disk;
    this.bootId = `boot-${hardware.boots}`;
    this.files = new FileCalls(this);
    this.random = surroundings.random;
    this.#originMs = surroundings.timeline.nowMs - this.random.between(100, 2000);
  }

  wallMs() {
    return Math.floor(START_OF_TIME_MS + this.#surroundings.timeline.nowMs + this.#hardware.clockErrorMs);
  }

  monotonicMs() {
    return this.#surroundings.timeline.nowMs - this.#originMs;
  }

  after(delayMs: number, work: () => void) {
    return this.#surroundings.timeline.timer(Math.max(1, delayMs) + this.random.next(), work, this);
  }

  soon(work: () => void) {
    return this.#surroundings.timeline.timer(0, work, this);
  }

  /** Every call into the program from outside goes through this. */
  run<Result>(work: () => Result) {
    return runAs(this, work);
  }

  end() {
    this.hasEnded = true;
    this.files.closeAll();
  }

  /** Stops the disk in the middle of some change, and then calls `end`. The result calls that off, if it is not too late. */
  dieInChange(chance: number, end: () => void) {
    this.#aim = { pattern: this.random.pick(AIMS), chance, end };
    return () => void (this.#aim = undefined);
  }

  call<Result>(kind: CallKind, what: string, work: (share: number) => Result) {
    const { timeline, random, mix } = this.#surroundings;
    const isChange = kind === 'change' || kind === 'flush';
    return new Promise<Result>((resolve, reject) => {
      const finish = () => {
        if (isChange) this.#takeAim(what);
        const doom = this.#doom;
        if (this.hasEnded || (doom && doom.changesLeft < 0)) return;
        const isLast = isChange && doom !== undefined && doom.changesLeft-- === 0;
        if (isChange) this.onChange?.(what);
        if (isLast) timeline.timer(0, doom.end);
        try {
          const result = work(isLast ? random.next() : 1);
          if (!isLast) resolve(result);
        } catch (error) {
          if (!isLast) reject(error as Error);
        }
      };
      const begin = () => {
        const { stuckWrites } = this.#hardware;
        if (isChange && stuckWrites) stuckWrites.push(() => timeline.input(0, begin, this));
        else if (kind === 'flush') timeline.input(random.between(0.1, mix.flushMs), finish, this);
        else if (!random.chance(SLOW_SHARE)) finish();
        else timeline.input(random.between(0, kind === 'read' ? mix.readMs : 0.2), finish, this);
      };
      begin();
    });
  }

  #takeAim(what: string) {
    const aim = this.#aim;
    if (aim?.pattern.test(what) && this.random.chance(aim.chance))
      this.#doom ??= { changesLeft: this.random.below(4), end: aim.end };
  }
}
