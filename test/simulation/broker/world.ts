// One simulated shard with all that surrounds it.
import { History } from './history.ts';
import { Disk } from './memory-log.ts';
import { drawMix, FAULTS, type Mix, settingsFor } from './mix.ts';
import { Network, type Party, type Socket } from './network.ts';
import { type Machine, Process } from './process.ts';
import { Random } from './random.ts';
import { ReplicatedLog } from './replicated-log.ts';
import { ShardOperator } from './shard-operator.ts';
import { Timeline } from './timeline.ts';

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
  'trims',
  'asyncLosses',
  'steps',
  ...FAULTS,
] as const;

/** How often runs reached each of the things that they are meant to reach. */
export type Counts = Record<(typeof EVENTS)[number], number>;

export function noCounts() {
  return Object.fromEntries(EVENTS.map((name) => [name, 0])) as Counts;
}

export interface Options {
  /** Replaces parts of what the seed draws. */
  readonly mix?: Partial<Mix>;
  /** Takes the lines of the run's transcript. */
  readonly print?: (line: string) => void;
}

export class World {
  /** In the storm there are faults and clients misbehave. After it, all do their best. */
  phase: 'Setup' | 'Storm' | 'Healing' = 'Setup';
  settings;
  /** A member needed a record that its disk had lost, while no other member that has it was running. */
  hasFailedReads = false;
  /** Called as a client makes a call. */
  onCall: (() => void) | undefined;
  readonly random;
  readonly mix;
  readonly network;
  readonly operator;
  readonly machines: Machine[];
  readonly timeline = new Timeline();
  readonly replicated = new ReplicatedLog(this.timeline);
  readonly history = new History();
  readonly counts = noCounts();
  readonly trace: ((text: string, facts?: unknown) => void) | undefined;
  /** The sockets of machines that lost their power. The other ends learn of that only once the machine is back. */
  readonly #silent = new Map<Machine, Party>();
  #serial = 0;

  constructor(seed: number, { mix, print }: Options = {}) {
    this.random = new Random(seed);
    this.mix = { ...drawMix(this.random), ...mix };
    this.settings = settingsFor(this.mix);
    this.network = new Network(this.timeline, this.random, this.mix.networkMs);
    this.operator = new ShardOperator(this);
    this.trace =
      print &&
      ((text, facts) => print(`${this.timeline.nowMs.toFixed(2).padStart(10)} ${text} ${show(facts)}`));
    this.trace?.(`seed ${seed}`, this.mix);
    this.machines = this.mix.members.map((name) => ({
      name,
      disk: this.newDisk(name),
      clockErrorMs: 0,
      stuckWrites: undefined,
      process: undefined,
    }));
  }

  get processes() {
    return this.machines.flatMap(({ process }) => process ?? []);
  }

  /** The machine that the shard's record names. */
  get master() {
    return this.machines.find(({ name }) => name === this.operator.record?.master?.name);
  }

  newDisk(name: string) {
    return new Disk(`${name}-disk-${++this.#serial}`);
  }

  start(machine: Machine) {
    if (machine.process) return;
    this.trace?.(`${machine.name} starts`, {
      start: machine.disk.start,
      records: machine.disk.records.length,
    });
    for (const socket of this.#silent.get(machine)?.sockets ?? []) socket.close();
    machine.process = new Process(this, machine, `${machine.name}-run-${++this.#serial}`);
  }

  /** A killed process leaves some of what it had written and not flushed. A power cut leaves none, and closes nothing. */
  end(machine: Machine, how: 'Kill' | 'PowerCut') {
    const { process } = machine;
    if (!process) return;
    this.trace?.(`${machine.name} ends by ${how}`);
    process.hasEnded = true;
    machine.process = undefined;
    if (how === 'PowerCut') return void this.#silent.set(machine, process);
    const { log } = process.store;
    if (!machine.stuckWrites) log.save(this.random.between(log.durableEnd, log.end));
    for (const socket of process.sockets) socket.close();
    this.operator.lose(machine.name);
  }

  dial<In, Out>(from: Party, host: string, accept: (process: Process, socket: Socket<Out, In>) => void) {
    const process = this.machines.find(({ name }) => name === host)?.process;
    return this.network.connect<In, Out>(from, process, (socket) => accept(process!, socket));
  }
}

function show(facts: unknown) {
  const shorten = function (this: Record<string, unknown>, key: string, value: unknown) {
    return this[key] instanceof Uint8Array ? `${this[key].length} bytes` : value;
  };
  return JSON.stringify(facts, shorten) ?? '';
}
