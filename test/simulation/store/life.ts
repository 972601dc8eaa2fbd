// One run of the real store, from its opening to its end. Around it stands a replica's part, much simplified.
import { reserveBytesFor } from '../../../runtime/broker/features/space.ts';
import { TICK_MS } from '../../../runtime/broker/replication/protocol.ts';
import { UnrepairedError } from '../../../runtime/broker/storage/repairs.ts';
import { openStore } from '../../../runtime/broker/store/open-store.ts';
import type { Store } from '../../../runtime/broker/store/store.ts';
import { Broken, type Invariant, toLoss } from '../broken.ts';
import { DATA_FOLDER, NodeProcess } from '../node/node-process.ts';
import { Peer } from './peer.ts';
import { readEverything, readSomething } from './reads.ts';
import type { Volume } from './volume.ts';
import type { World } from './world.ts';
import { note, Writer } from './writer.ts';

const PATIENCE_MS = 60_000;
const READERS = 2;
const MAX_READ_TRIES = 8;

export class Life extends NodeProcess {
  store!: Store;
  writer!: Writer;
  readonly #world: World;
  readonly #volume: Volume;
  /** Until this is set, the log may end in records that the model has cut. */
  #hasJoined = false;
  #isMaster = false;
  #isAheadOfReplicas = false;
  #isClosing = false;

  constructor(world: World) {
    super(world, world.volumes[0]);
    this.#world = world;
    this.#volume = world.volumes[0];
  }

  /** Opens the store, brings it up to the model's log, and checks all that it holds. */
  async begin() {
    const { model, mix, random } = this.#world;
    const store = (this.store = await this.#open());
    const peer = new Peer(this.#world, (ms) => this.sleep(ms));
    store.sizeBytes = mix.sizeBytes;
    store.repairs.copies = peer;
    store.backfiller.peers = () => [peer.page];
    const commonEnd = model.findCommonEnd(store.log);
    this.#checkDurability(commonEnd);
    await store.setFlushEachWrite(mix.flush === 'Sync');
    const least = Math.max(commonEnd, model.replicatedOffset);
    this.#world.cutLog(random.pick(model.entries.filter(({ end }) => end >= least))?.end ?? 0);
    await this.#follow(peer);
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

  /** A read may be the first to meet some damage, and fail until a peer's copy is in place. */
  async readAll() {
    for (let tries = 1; ; tries++) {
      try {
        return await readEverything(this.store, this.#world.model.contents);
      } catch (error) {
        if (!this.#awaitsCopy(error) || tries === MAX_READ_TRIES) toLoss(error);
      }
      await this.until(
        () => !this.store.gaps.findOpen(),
        'not mended',
        () => String(this.store.damage),
      );
    }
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
        appended: () => this.#commit(),
        changed: () => this.#commit(),
        applied: ignore,
        wrote: ignore,
        read: ignore,
        repaired: (kind, message) => this.#checkRepair(kind, message),
        failed: (error) => timeline.fail(new Broken('internal error', (error as Error).stack!)),
      },
    });
  }

  async #follow(peer: Peer) {
    const { model, counts, trace } = this.#world;
    const { store } = this;
    const { log, gaps } = store;
    const { from, restarts, skip } = peer.meet(log);
    trace?.(`the log goes on from ${from} to ${model.end} ${JSON.stringify(skip) ?? ''}`);
    store.giveUpDamagedTail();
    if (restarts) [this.#volume.durableEnd, this.#volume.hasCheckpoint] = [0, false];
    if (skip) {
      counts.skips++;
      this.#volume.isSkipping = true;
      model.replicatedOffset = model.end;
      store.skip(skip);
    } else if (restarts) store.restart(from);
    else if (from < log.end) store.truncate(from);
    log.appendCopied(model.bytesFrom(from));
    this.#hasJoined = true;
    this.#tick();
    await this.until(
      () => log.durableEnd === log.end && !log.awaitsBackfill,
      'no service',
      () => `the log is not copied: ${JSON.stringify(gaps.missing)}`,
    );
    if (log.skippedFrom) store.endSkip();
    await this.until(
      () => !log.skippedFrom,
      'no service',
      () => 'the skip does not end',
    );
    this.#volume.isSkipping = false;
  }

  async #lead() {
    const world = this.#world;
    const { store } = this;
    note(world, store, () => store.log.startEpoch(world.nextSerial(), 'run'));
    await this.awaitApplied();
    await this.readAll();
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
    this.#world.cutLog(end);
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
    if (!store.log.skippedFrom) this.#volume.durableEnd = store.log.durableEnd;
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
      .catch((error: unknown) => {
        const isInTerm = this.#isMaster && contents === this.#world.model.contents;
        if (isInTerm && !this.#awaitsCopy(error)) timeline.fail(error);
      })
      .then(
        () =>
          this.#isClosing || this.after(random.between(0, 40 + 4 * mix.flushMs), () => this.#keepReading()),
      );
  }

  /** A disk that may have lost what it acknowledged must say so, by a new id. No other may. */
  #checkDurability(commonEnd: number) {
    const { durableEnd } = this.#volume;
    const { diskId } = this.store.identity;
    const isNewDisk = diskId !== (this.#volume.diskId ?? diskId);
    if (isNewDisk && !this.#mayHaveLostWrites()) throw new Broken('false repair', 'the disk has a new id');
    if (!isNewDisk && commonEnd < durableEnd)
      throw new Broken('lost', `the log ends at ${commonEnd}, though it was durable up to ${durableEnd}`);
    Object.assign(this.#volume, { diskId, durableEnd: this.store.log.skippedFrom ? 0 : commonEnd });
  }

  #checkRepair(kind: string, message: string) {
    const { counts, timeline, trace } = this.#world;
    const { endings, unindexed } = this.#volume;
    trace?.(`repair of ${kind}: ${message}`);
    if (kind === 'tornTail') counts.tornWrites++;
    if (kind === 'record') counts.recordsRepaired++;
    if (kind === 'range') counts.rangesRepaired++;
    if (this.#volume.isDamaged && kind !== 'loss') return;
    const isCalledFor = {
      truncation: true,
      tornTail: endings.has('Kill') || endings.has('PowerCut'),
      // Indexes are never flushed.
      index: this.#volume.boots > 0 || [...unindexed].some((path) => message.includes(path)),
      checkpoint: message.includes('is missing')
        ? !this.#volume.hasCheckpoint
        : message.includes('not of this log') && counts.cuts > 0,
      identity: this.#mayHaveLostWrites(),
      damagedTail: this.#volume.isSkipping,
    }[kind];
    if (!isCalledFor) timeline.fail(new Broken('false repair', `${kind}: ${message}`));
  }

  #awaitsCopy(error: unknown) {
    return this.#volume.isDamaged && error instanceof UnrepairedError && !error.isLost;
  }

  #mayHaveLostWrites() {
    const { isDamaged, isSkipping, endings } = this.#volume;
    // A skip has dropped the log, and one that has not reached its snapshot counts as damaged.
    return isDamaged || isSkipping || (this.#world.mix.flush === 'Async' && endings.has('PowerCut'));
  }
}
