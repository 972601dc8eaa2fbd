// The course of one run: a shard is set up, goes through a storm of faults under load, heals, and is judged.
import { TICK_MS } from '../../../runtime/broker/replication/protocol.ts';
import { Administrator } from './administrator.ts';
import { Aftermath } from './aftermath.ts';
import { Broken } from '../broken.ts';
import { startConsumers, startWriters } from './cast.ts';
import { Faults } from './faults.ts';
import { checkAlways, checkWithoutLosses } from './invariants.ts';
import type { World } from './world.ts';

/** Takes the place of the random faults. */
export type Script = (world: World, faults: Faults) => Promise<void>;

export class Story {
  readonly #world: World;
  readonly #faults: Faults;
  readonly #administrator: Administrator;
  readonly #aftermath: Aftermath;

  constructor(world: World) {
    this.#world = world;
    this.#faults = new Faults(world);
    this.#administrator = new Administrator(world);
    this.#aftermath = new Aftermath(world);
  }

  async tell(script?: Script) {
    const world = this.#world;
    for (const machine of world.machines) world.start(machine);
    await this.#aftermath.awaitRecovery();
    await this.#administrator.setUp();
    // Within two ticks every replica has had the shard's time from the master.
    if (world.mix.faults.includes('clockJump')) await world.timeline.sleep(2 * TICK_MS);

    world.phase = 'Storm';
    const clients = startWriters(world, this.#administrator);
    if (!world.mix.hasLateConsumers) clients.push(...startConsumers(world, this.#administrator));
    await (script?.(world, this.#faults) ?? this.#storm());

    world.phase = 'Healing';
    world.trace?.('HEALING');
    await this.#heal();
    if (world.mix.hasLateConsumers) clients.push(...startConsumers(world, this.#administrator));
    // A shard whose volume has filled owes no service until its consumers have read.
    const hasFilled = world.counts.refusedForSpace > 0;
    if (!hasFilled) await this.#aftermath.checkService();
    if (world.mix.remakes) await this.#administrator.restore();
    const unconsumed = await this.#aftermath.awaitConsumption();
    if (hasFilled && !unconsumed && world.lostCopies.length === 0) {
      await this.#aftermath.checkRoomIsBack();
      await this.#aftermath.checkService();
    }

    await this.#aftermath.checkNothingIsLeft(clients);
    this.#judge(unconsumed);
    await this.#aftermath.checkVolumes();
    this.#count();
  }

  async #storm() {
    const { timeline, random, mix, machines } = this.#world;
    for (let leftMs = mix.stormMs; leftMs > 0;) {
      // A fault that comes right after another meets the election which that one caused.
      const gapMs = random.chance(0.2) ? random.between(0, 100) : random.between(0.1, 1.9) * mix.faultGapMs;
      await timeline.sleep(Math.min(gapMs, leftMs));
      if ((leftMs -= gapMs) <= 0) return;
      const areClocksRight = machines.every(({ clockErrorMs }) => clockErrorMs === 0);
      if (areClocksRight && random.chance(0.12)) await timeline.skip(random.pick([5000, 12_000, 35_000]));
      else await this.#strike();
    }
  }

  /** Calls take little of a run's time, so most faults are aimed at one. */
  async #strike() {
    const world = this.#world;
    const { timeline, random, mix } = world;
    if (random.chance(0.7)) {
      await Promise.race([timeline.sleep(500), new Promise<void>((resolve) => (world.onCall = resolve))]);
      await timeline.sleep(random.between(0, 2 * mix.networkMs + mix.flushMs));
    }
    this.#faults.inject(random.pick(mix.faults));
  }

  async #heal() {
    const world = this.#world;
    this.#faults.undoAll();
    await this.#aftermath.awaitRecovery();
    // Any member that is in sync must be able to take over.
    if (world.counts.wipe + world.counts.lostFile + world.counts.rottenRecord + world.counts.skips > 0) {
      this.#faults.inject('kill', world.master, 2000);
      await world.timeline.sleep(2000);
      await this.#aftermath.awaitRecovery();
    }
  }

  #judge(unconsumed: string | undefined) {
    const world = this.#world;
    const { counts, replicated } = world;
    checkAlways(world);
    counts.asyncLosses = Number(replicated.findDropped().length > 0);
    if (counts.asyncLosses === 0) checkWithoutLosses(world);
    // A queue that has stopped at a lost message keeps its space, so the others may find no room for a dead letter.
    const isHeldFull = world.lostCopies.length > 0 && counts.refusedForSpace > 0;
    if (unconsumed && counts.asyncLosses === 0 && !isHeldFull) throw new Broken(this.#blame(), unconsumed);
  }

  #count() {
    const world = this.#world;
    const { counts, replicated, history } = world;
    const kinds = [...new Set(history.given.map(({ id }) => id))].map((id) => history.sent[id]!.kind);
    counts.timersFired = kinds.filter((kind) => kind === 'timer').length;
    counts.transactionsCommitted = kinds.filter((kind) => kind === 'transaction').length;
    counts.deadLetters = replicated.copies.filter(({ topic }) => topic?.startsWith('%DLQ%')).length;
    const files = world.machines.flatMap(({ logFiles }) => logFiles);
    counts.filesRewritten = files.filter(({ kind }) => kind === 'sorted').length;
    counts.filesDeleted = files.filter(({ kind }) => kind === 'empty').length;
    counts.steps = world.timeline.steps;
  }

  /** Names the promise by what else happened in the run. */
  #blame() {
    const { limitsReached, topicsRemade } = this.#world.counts;
    if (limitsReached > 0) return 'starved by another user';
    return topicsRemade > 0 ? 'deleted topic touched its successor' : 'never consumed';
  }
}
