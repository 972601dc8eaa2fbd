// One run of the real store, from its opening to its end. Around it stands a replica's part, much simplified.
import { reserveBytesFor } from '../../../runtime/broker/features/space.ts';
import { TICK_MS } from '../../../runtime/broker/replication/protocol.ts';
import { openStore } from '../../../runtime/broker/store/open-store.ts';
import type { Store } from '../../../runtime/broker/store/store.ts';
import { Broken, type Invariant } from '../broken.ts';
import { DATA_FOLDER, NodeProcess } from '../node/node-process.ts';
import { readEverything, readSomething } from './reads.ts';
import type { Ending, World } from './world.ts';
import { note, Writer } from './writer.ts';

const PATIENCE_MS = 60_000;
const READERS = 2;

/** What the runs before this one have left. */
export interface Past {
  diskId?: string;
  /** These are the ways in which runs have ended since the store was last read from end to end. */
  readonly endings: Set<Ending>;
  /** A run ended before it had written the indexes of the files at these paths. */
  readonly unindexed: Set<string>;
  hasCheckpoint?: boolean;
}

export class Life extends NodeProcess {
  store!: Store;
  writer!: Writer;
  readonly #world: World;
  readonly #past: Past;
  /** Until this is set, the log may end in records that the model has cut. */
  #hasJoined = false;
  #isMaster = false;
  #isAheadOfReplicas = false;
  #isClosing = false;

  constructor(world: World, past: Past) {
    super(world, world);
    this.#world = world;
    this.#past = past;
  }

  /** Opens the store, brings it up to the model's log, and checks all that it holds. */
  async begin() {
    const { model, mix, random } = this.#world;
    const store = (this.store = await this.#open());
    store.sizeBytes = mix.sizeBytes;
    store.repairs.copies = { isComplete: true, async *fetch() {} } as never;
    const commonEnd = model.findCommonEnd(store.log);
    this.#checkDurability(commonEnd);
    await store.setFlushEachWrite(mix.flush === 'Sync');
    if (commonEnd < store.log.end) store.truncate(commonEnd);
    this.#hasJoined = true;
    this.#tick();
    const least = Math.max(commonEnd, model.replicatedOffset);
    model.cut(random.pick(model.entries.filter(({ end }) => end >= least))?.end ?? 0);
    store.log.appendCopied(model.bytesFrom(commonEnd));
    await this.#lead();
  }

  async work() {
    const { random, mix, counts } = this.#world;
    for (let reader = 0; reader < READERS; reader++) this.#keepReading();
    for (let deeds = 0; deeds < mix.deedsPerLife; deeds++) {
      this.writer.act();
      if (random.chance(0.7)) continue;
      await this.sleep(random.chance(0.03) ? 3000 : random.between(0, 2 * mix.flushMs));
      if (this.store.volume.isExhausted) counts.waitsForRoom++;
      if (!this.#isAheadOfReplicas) this.#isAheadOfReplicas = random.chance(mix.cutChance);
      else if (random.chance(0.2)) await this.#loseEnd();
    }
    this.#isAheadOfReplicas = false;
  }

  async close() {
    [this.#isMaster, this.#isClosing] = [false, true];
    await this.store.close();
  }

  async awaitApplied() {
    const { store } = this;
    const isApplied = () => store.projection.isCurrent && store.state.appliedOffset === store.log.end;
    await this.until(
      () => isApplied() && store.log.durableEnd === store.log.end,
      'no service',
      () => 'the log is not written and applied',
    );
  }

  async until(isMet: () => boolean, invariant: Invariant, describe: () => string) {
    for (let waitedMs = 0, stepMs = 1; !isMet(); waitedMs += stepMs, stepMs = Math.min(2 * stepMs, 1000)) {
      if (waitedMs > PATIENCE_MS) throw new Broken(invariant, describe());
      await this.sleep(stepMs);
    }
  }

  sleep(ms: number) {
    return new Promise<void>((resolve) => this.after(ms, resolve));
  }

  #open() {
    const { mix, timeline } = this.#world;
    const ignore = () => undefined;
    return openStore({
      folder: DATA_FOLDER,
      logger: { info: ignore, warn: ignore } as never,
      cacheBytes: mix.cacheBytes,
      reserveBytes: reserveBytesFor(mix.sizeBytes),
      listener: {
        changed: () => this.#commit(),
        applied: ignore,
        wrote: ignore,
        read: ignore,
        repaired: (kind, message) => this.#checkRepair(kind, message),
        failed: (error) => timeline.fail(new Broken('internal error', (error as Error).stack!)),
      },
    });
  }

  async #lead() {
    const world = this.#world;
    const { store } = this;
    note(world, store, () => store.log.startEpoch(world.nextSerial(), 'run'));
    await this.awaitApplied();
    await readEverything(store, world.model.contents);
    this.writer = new Writer(world, store, () => this.wallMs());
    this.#isMaster = true;
  }

  /** The next master lacks some of what this one has applied, as after a failover in Async mode. */
  async #loseEnd() {
    const { model, random, counts, trace } = this.#world;
    const { end } = random.pick(model.entries.filter((entry) => entry.end >= model.replicatedOffset));
    trace?.(`the log is cut from ${model.end} to ${end}`);
    counts.cuts++;
    [this.#isMaster, this.#isAheadOfReplicas] = [false, false];
    model.cut(end);
    this.store.truncate(end);
    await this.#lead();
  }

  #tick() {
    if (this.#isClosing) return;
    this.after(TICK_MS, () => this.#tick());
    this.store.tick();
    this.#commit();
  }

  /** The replicas may have a record before this disk does. */
  #commit() {
    const { model, random } = this.#world;
    const { store } = this;
    if (!this.#hasJoined) return;
    model.durableEnd = store.log.durableEnd;
    if (this.#isClosing) return;
    const commit = random.chance(0.3) ? store.log.end : store.log.durableEnd;
    if (!this.#isAheadOfReplicas) model.replicatedOffset = Math.max(model.replicatedOffset, commit);
    store.advance(Math.max(commit, model.replicatedOffset));
    store.reclaim(model.replicatedOffset);
  }

  #keepReading() {
    const { random, timeline, mix } = this.#world;
    const { contents } = this.#world.model;
    const read = this.#isMaster ? readSomething(this.#world, this.store) : Promise.resolve();
    void read
      // A cut or a close ends the master's term, and with it the reads that are under way.
      .catch(
        (error: unknown) => this.#isMaster && contents === this.#world.model.contents && timeline.fail(error),
      )
      .then(
        () =>
          this.#isClosing || this.after(random.between(0, 40 + 4 * mix.flushMs), () => this.#keepReading()),
      );
  }

  /** A disk that may have lost what it acknowledged must say so, by a new id. No other may. */
  #checkDurability(commonEnd: number) {
    const { model } = this.#world;
    const { diskId } = this.store.identity;
    const isNewDisk = diskId !== (this.#past.diskId ?? diskId);
    if (isNewDisk && !this.#mayHaveLostWrites()) throw new Broken('false repair', 'the disk has a new id');
    if (!isNewDisk && commonEnd < model.durableEnd)
      throw new Broken(
        'lost',
        `the log ends at ${commonEnd}, though it was durable up to ${model.durableEnd}`,
      );
    [this.#past.diskId, model.durableEnd] = [diskId, commonEnd];
  }

  #checkRepair(kind: string, message: string) {
    const { counts, timeline, trace } = this.#world;
    const { endings, unindexed } = this.#past;
    trace?.(`repair of ${kind}: ${message}`);
    if (kind === 'tornTail') counts.tornWrites++;
    const isCalledFor = {
      truncation: true,
      tornTail: endings.has('Kill') || endings.has('PowerCut'),
      // Indexes are never flushed.
      index: this.#world.boots > 0 || [...unindexed].some((path) => message.includes(path)),
      checkpoint: message.includes('is missing')
        ? !this.#past.hasCheckpoint
        : message.includes('not of this log') && counts.cuts > 0,
      identity: this.#mayHaveLostWrites(),
    }[kind];
    if (!isCalledFor) timeline.fail(new Broken('false repair', `${kind}: ${message}`));
  }

  #mayHaveLostWrites() {
    return this.#world.mix.flush === 'Async' && this.#past.endings.has('PowerCut');
  }
}
