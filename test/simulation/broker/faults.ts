// The faults. Each lasts a while, and all are undone when the storm ends.
import { dirname } from 'node:path';
import { decodeState } from '../../../runtime/broker/state/snapshot.ts';
import { hasRecords } from '../../../runtime/broker/storage/log-files.ts';
import { Disk } from '../node/disk.ts';
import { DATA_FOLDER } from '../node/node-process.ts';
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
]);

type Undo = () => void;

export class Faults {
  readonly #world: World;
  readonly #undos = new Set<Undo>();
  /** Their disks have lost records, and have not yet been seen in sync again. */
  readonly #damaged = new Set<Machine>();

  constructor(world: World) {
    this.#world = world;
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
    if (!this.#mayDamage(machine)) return undefined;
    const undo = this.kill(machine);
    this.#replaceDisk(machine);
    return undo;
  }

  /** One of the log's older files is gone when the member starts again. */
  lostFile(machine: Machine) {
    const { machines, replicated, random, operator } = this.#world;
    const path = this.#chooseOldFile(machine);
    if (!path || !this.#mayDamage(machine)) return undefined;
    const others = machines.filter((other) => other !== machine);
    // A disk that is not yet recorded still counts as lost, and wiping another would be more than the promise covers.
    const isWhole = (it: Machine) =>
      it.process &&
      it.process.store.log.durableEnd >= replicated.end &&
      operator.record?.inSync.some(({ diskId }) => diskId === diskIdOf(it));
    if (machines.length === 3 && machines.every(isWhole) && random.chance(0.5))
      return this.#coldStartWithOneWholeDisk(machine, others[0]!, others[1]!, path);
    const undo = this.kill(machine);
    this.#removeFile(machine, path);
    return undo;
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
    this.#removeFile(lacking, path);
    this.#replaceDisk(wiped);
    for (const machine of [lacking, wiped]) world.start(machine);
    return () => world.start(whole);
  }

  /** The file is before the checkpoint, so the member keeps its state and does not count as a new disk. */
  #chooseOldFile(machine: Machine) {
    const checkpoint = machine.disk.find(`${DATA_FOLDER}/checkpoint`);
    const offset = checkpoint ? decodeState(String(checkpoint.bytes).split('\n')[2]!).segment.offset : 0;
    return this.#world.random.pick(machine.logFiles.filter((it) => hasRecords(it) && it.end <= offset))?.path;
  }

  #removeFile(machine: Machine, path: string) {
    machine.disk.remove(path);
    machine.disk.beginFolderFlush(dirname(path))();
    this.#damaged.add(machine);
  }

  #replaceDisk(machine: Machine) {
    machine.disk = new Disk(machine.disk.capacityBytes);
    this.#damaged.add(machine);
  }

  /** The promise covers the loss of fewer than `minInSync` disks at a time. */
  #mayDamage(machine: Machine) {
    const { operator, mix, machines } = this.#world;
    for (const damaged of this.#damaged) {
      const isRecorded = operator.record?.inSync.some(({ diskId }) => diskId === diskIdOf(damaged));
      if (isRecorded && damaged.process?.replica.caughtUp && !lacksMessages(damaged))
        this.#damaged.delete(damaged);
    }
    return new Set([...this.#damaged, ...machines.filter(lacksMessages), machine]).size < mix.minInSync;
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

/** A log with a gap is no copy of the messages that were there. */
function lacksMessages({ process }: Machine) {
  return process?.store.log.defect !== undefined;
}

function diskIdOf({ process }: Machine) {
  return process?.store.identity.diskId;
}
