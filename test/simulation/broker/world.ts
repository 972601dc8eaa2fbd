// One simulated shard with all that surrounds it.
import { History } from './history.ts';
import { Machine } from './machine.ts';
import { drawMix, FAULTS, type Mix, settingsFor } from './mix.ts';
import { Network, type Party, type Socket } from './network.ts';
import { Process } from './process.ts';
import { Random } from '../random.ts';
import { type Copy, ReplicatedLog } from './replicated-log.ts';
import type { Options } from '../seeds.ts';
import { ShardOperator } from './shard-operator.ts';
import { Timeline } from '../timeline.ts';

const EVENTS = [
  'acknowledged',
  'delivered',
  'redelivered',
  'timersFired',
  'transactionsCommitted',
  'transactionsChecked',
  'deadLetters',
  'redriven',
  'poisonFound',
  'locks',
  'offsetsRead',
  'topicsRemade',
  'groupsRemade',
  'limitsReached',
  'stalls',
  'timeouts',
  'elections',
  'handovers',
  'filesRewritten',
  'filesDeleted',
  'tornWrites',
  'crashesInWrites',
  'refusedForSpace',
  'expiredUnread',
  'skips',
  'recordsRepaired',
  'rangesRepaired',
  'failedReads',
  'asyncLosses',
  'steps',
  ...FAULTS,
] as const;

type Counts = Record<(typeof EVENTS)[number], number>;

export class World {
  /** In the storm there are faults and clients misbehave. After it, all do their best. */
  phase: 'Setup' | 'Storm' | 'Healing' = 'Setup';
  settings;
  /** Called as a client makes a call. */
  onCall: (() => void) | undefined;
  readonly random;
  readonly mix;
  readonly network;
  readonly operator;
  readonly machines: Machine[];
  /** These messages have been damaged on every disk. */
  readonly lostCopies: Copy[] = [];
  readonly timeline = new Timeline();
  readonly replicated = new ReplicatedLog(this.timeline);
  readonly history = new History();
  readonly counts = Object.fromEntries(EVENTS.map((name) => [name, 0])) as Counts;
  readonly trace: ((text: string, facts?: unknown) => void) | undefined;
  /** The sockets of machines that lost their power. The other ends learn of that only once the machine is back. */
  readonly #silent = new Map<Machine, Party>();

  constructor(seed: number, { mix, print }: Options<Mix> = {}) {
    this.random = new Random(seed);
    this.mix = { ...drawMix(this.random), ...mix };
    this.settings = settingsFor(this.mix);
    this.network = new Network(this.timeline, this.random, this.mix.networkMs);
    this.operator = new ShardOperator(this);
    this.trace =
      print &&
      ((text, facts) => print(`${this.timeline.nowMs.toFixed(2).padStart(10)} ${text} ${show(facts)}`));
    this.trace?.(`seed ${seed}`, this.mix);
    this.machines = this.mix.members.map(
      (name) => new Machine(name, this.mix.sizeBytes + this.mix.spareDiskBytes),
    );
  }

  get processes() {
    return this.machines.flatMap(({ process }) => process ?? []);
  }

  /** The machine that the shard's record names. */
  get master() {
    return this.machines.find(({ name }) => name === this.operator.record?.master?.name);
  }

  /** Tells whether a failure comes from damage that the run has done. */
  isOfDamage(message: string) {
    const { wipe, lostFile, rottenRecord, lostRecord } = this.counts;
    if (message.includes('no replica has a sound copy')) return lostRecord > 0;
    return message.includes('sound copy is in reach') && wipe + lostFile + rottenRecord + lostRecord > 0;
  }

  start(machine: Machine) {
    if (machine.started) return;
    this.trace?.(`${machine.name} starts`);
    for (const socket of this.#silent.get(machine)?.sockets ?? []) socket.close();
    machine.started = new Process(this, machine);
  }

  /** A killed process leaves all that it has written. A power cut drops or tears what is not flushed, and closes nothing. */
  end(machine: Machine, how: 'Kill' | 'PowerCut') {
    const process = machine.started;
    if (!process) return;
    this.trace?.(`${machine.name} ends by ${how}`);
    process.end();
    machine.started = undefined;
    if (how === 'PowerCut') {
      machine.boots++;
      machine.disk.losePower(this.random);
      return void this.#silent.set(machine, process);
    }
    for (const socket of process.sockets) socket.close();
    this.operator.lose(machine.name);
  }

  dial<In, Out>(from: Party, host: string, accept: (process: Process, socket: Socket<Out, In>) => void) {
    const process = this.machines.find(({ name }) => name === host)?.process;
    return this.network.connect<In, Out>(from, process, (socket) =>
      process!.run(() => accept(process!, socket)),
    );
  }
}

function show(facts: unknown) {
  const shorten = function (this: Record<string, unknown>, key: string, value: unknown) {
    return this[key] instanceof Uint8Array ? `${this[key].length} bytes` : value;
  };
  return JSON.stringify(facts, shorten) ?? '';
}
