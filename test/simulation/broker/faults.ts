// The faults. Each lasts a while, and all are undone when the storm ends.
import { Damage } from './damage.ts';
import type { Machine } from './machine.ts';
import type { Fault } from './mix.ts';
import type { World } from './world.ts';

const CLOCK_ERRORS_MS = [10_000, 3_600_000, 4 * 86_400_000];
const START_UP_MS = 2000;
const RESTARTS = new Set<Fault>([
  'kill',
  'powerCut',
  'shutdown',
  'wipe',
  'lostFile',
  'replicasAway',
  'crashInWrite',
  'rottenRecord',
  'rottenIndex',
  'lostRecord',
]);

type Undo = () => void;

export class Faults {
  readonly #world: World;
  readonly #undos = new Set<Undo>();
  readonly #damage: Damage;

  constructor(world: World) {
    this.#world = world;
    this.#damage = new Damage(world);
  }

  inject(fault: Fault, machine = this.#chooseVictim(), forMs = this.#chooseDuration()) {
    const { timeline, counts, trace } = this.#world;
    trace?.(`FAULT ${fault} at ${machine.name} for ${Math.round(forMs)} ms`);
    const undo = this[fault](machine);
    if (!undo) return;
    counts[fault]++;
    this.#undos.add(undo);
    timeline.timer(forMs, () => {
      if (!this.#undos.delete(undo)) return;
      trace?.(`END of ${fault} at ${machine.name}`);
      undo();
    });
  }

  undoAll() {
    for (const undo of this.#undos) undo();
    this.#undos.clear();
  }

  kill(machine: Machine) {
    this.#world.end(machine, 'Kill');
    return () => this.#world.start(machine);
  }

  powerCut(machine: Machine) {
    const { machines, random } = this.#world;
    const victims = random.chance(0.25) ? machines : [machine];
    for (const victim of victims) this.#world.end(victim, 'PowerCut');
    return () => victims.forEach((victim) => this.#world.start(victim));
  }

  /** A planned restart, which ends in a kill if it takes too long. */
  shutdown(machine: Machine) {
    const { process } = machine;
    if (!process || process.frozenSteps) return undefined;
    const stop = () => {
      if (process.hasEnded) return;
      if (!process.frozenSteps) process.run(() => process.member.stop());
      this.#world.end(machine, 'Kill');
    };
    void process.run(() => process.member.leave()).then(stop, stop);
    return () => {
      if (!process.hasEnded) this.#world.end(machine, 'Kill');
      this.#world.start(machine);
    };
  }

  wipe(machine: Machine) {
    if (!this.#damage.isCovered(machine)) return undefined;
    const undo = this.kill(machine);
    this.#damage.replaceDisk(machine);
    return undo;
  }

  /** One of the log's older files is gone when the member starts again. */
  lostFile(machine: Machine) {
    const { machines, replicated, random, counts } = this.#world;
    const path = this.#damage.chooseOldFile(machine);
    if (!path || !this.#damage.isCovered(machine)) return undefined;
    const others = machines.filter((other) => other !== machine);
    // A disk that is not yet recorded still counts as lost, and wiping another would be more than the promise covers.
    const isWhole = (it: Machine) =>
      it.process && it.process.store.log.durableEnd >= replicated.end && this.#damage.isRecorded(it);
    // With rot as well, the member would count as a new disk too.
    const hasRotted = counts.rottenRecord + counts.rottenIndex > 0;
    if (machines.length === 3 && machines.every(isWhole) && !hasRotted && random.chance(0.5))
      return this.#coldStartWithOneWholeDisk(machine, others[0]!, others[1]!, path);
    const undo = this.kill(machine);
    this.#damage.removeFile(machine, path);
    return undo;
  }

  rottenRecord(machine: Machine) {
    return this.#damage.isCovered(machine) && this.#damage.rotRecord(machine)
      ? this.#mayRestart(machine)
      : undefined;
  }

  /** An index or the checkpoint is damaged or gone. */
  rottenIndex(machine: Machine) {
    const deletes = this.#world.random.chance(0.3);
    if (!this.#damage.rotDerivedFile(machine, deletes)) return undefined;
    return deletes ? this.kill(machine) : this.#mayRestart(machine);
  }

  /** No member has a sound copy of one message. */
  lostRecord(machine: Machine) {
    return this.#damage.rotEverywhere() ? this.#mayRestart(machine) : undefined;
  }

  freeze({ process }: Machine) {
    if (!process || process.frozenSteps) return undefined;
    const { timeline, random } = this.#world;
    const steps: (() => void)[] = (process.frozenSteps = []);
    return () => {
      process.frozenSteps = undefined;
      // A process that wakes reads its sockets in any order.
      for (const step of steps) timeline.timer(-random.next(), step, process);
    };
  }

  /** The master is left alone. */
  replicasAway() {
    const { machines, master, random } = this.#world;
    const fault = random.pick(['kill', 'freeze', 'stuckDisk'] as const);
    const undos = machines.filter((machine) => machine !== master).map((machine) => this[fault](machine));
    return () => undos.forEach((undo) => undo?.());
  }

  /** Packets are lost in one direction only. */
  partition({ name }: Machine) {
    const other = this.#world.random.pick(this.#hostsBut(name));
    return this.#cut([this.#world.random.chance(0.5) ? [name, other] : [other, name]]);
  }

  /** Only clients still reach it. */
  isolation({ name }: Machine) {
    const others = this.#hostsBut(name).filter((host) => host !== 'clients');
    return this.#cut(
      others.flatMap((other): [string, string][] => [
        [name, other],
        [other, name],
      ]),
    );
  }

  absentOperator() {
    const { operator, mix } = this.#world;
    operator.isAway = true;
    for (const name of mix.members) operator.lose(name);
    return () => void (operator.isAway = false);
  }

  handover() {
    const { master, counts, mix, random } = this.#world;
    const process = master?.process;
    if (!process || process.frozenSteps) return undefined;
    const command = { name: 'stepDown', isLeaving: false, to: random.pick(mix.members) } as const;
    process
      .run(() => process.member.handleCommand(command))
      .then(
        () => (counts.handovers += Number(process.replica.following !== undefined)),
        () => undefined,
      );
    return () => undefined;
  }

  /**
   * A shard that starts takes its time from most of the clocks. So clocks go wrong together, by the same amount, only
   * once every member has run for a while, and only in runs in which none restarts.
   */
  clockJump(machine: Machine) {
    const { random, machines, mix, timeline } = this.#world;
    const errorMs = random.pick(CLOCK_ERRORS_MS) * random.pick([1, -1]) * (1 + machines.indexOf(machine));
    const haveStarted = timeline.nowMs > START_UP_MS && !mix.faults.some((fault) => RESTARTS.has(fault));
    const areTogether = haveStarted && random.chance(0.3);
    const victims = areTogether ? machines : [machine];
    for (const victim of victims) victim.clockErrorMs = errorMs;
    return () => victims.forEach((victim) => (victim.clockErrorMs = 0));
  }

  retiredThread({ process }: Machine) {
    process?.clock.soon(() => process.frontEnd.retireThread());
    return () => undefined;
  }

  stuckDisk(machine: Machine) {
    if (machine.stuckWrites) return undefined;
    const writes: (() => void)[] = (machine.stuckWrites = []);
    return () => {
      machine.stuckWrites = undefined;
      for (const write of writes) write();
    };
  }

  /** Other data takes all the free room, or nearly all. */
  fullDisk({ disk }: Machine) {
    if (disk.foreignBytes > 0) return undefined;
    disk.fill(this.#world.random);
    return () => void (disk.foreignBytes = 0);
  }

  /** The member dies in the middle of a change to its files. It starts again at once, and may die again as it opens them. */
  crashInWrite(machine: Machine) {
    const world = this.#world;
    const { random, timeline, counts } = world;
    let isOver = false;
    let callOff: Undo | undefined;
    const aim = () => {
      const process = machine.started;
      if (isOver || !process) return;
      callOff = process.dieInChange(0.3, () => {
        if (process.hasEnded) return;
        counts.crashesInWrites++;
        world.end(machine, random.pick(['Kill', 'PowerCut']));
        timeline.timer(random.between(1, 300), () => {
          world.start(machine);
          if (random.chance(0.5)) aim();
        });
      });
    };
    aim();
    return () => {
      isOver = true;
      callOff?.();
    };
  }

  /** The member with the only whole log is the last to start. */
  #coldStartWithOneWholeDisk(lacking: Machine, wiped: Machine, whole: Machine, path: string) {
    const world = this.#world;
    for (const machine of world.machines) world.end(machine, 'Kill');
    this.#damage.removeFile(lacking, path);
    this.#damage.replaceDisk(wiped);
    for (const machine of [lacking, wiped]) world.start(machine);
    return () => world.start(whole);
  }

  /** A running member may not notice damage for a long time, since it has much in memory. */
  #mayRestart(machine: Machine) {
    return this.#world.random.chance(0.5) ? this.kill(machine) : () => undefined;
  }

  #hostsBut(name: string) {
    return [...this.#world.mix.members, 'operator', 'clients'].filter((host) => host !== name);
  }

  #cut(directions: readonly (readonly [from: string, to: string])[]) {
    const { network } = this.#world;
    for (const [from, to] of directions) network.cut(from, to);
    return () => directions.forEach(([from, to]) => network.mend(from, to));
  }

  #chooseVictim() {
    const { random, master, machines } = this.#world;
    return master && random.chance(0.6) ? master : random.pick(machines);
  }

  #chooseDuration() {
    const { random, mix } = this.#world;
    return random.between(0.5, 1) * random.pick(mix.faultMs);
  }
}
