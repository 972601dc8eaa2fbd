// A whole shard with no I/O and no clock. Each step is one thing that could happen next, and has a name:
//   "a>b" a packet arrives    "a:flush", "a:fence", "a:backfill" a disk finishes    "a>op" a status arrives
//   "op>a" a record arrives   "op:decide"   "op>api" a write lands    "api>op" a watch catches up
//   "late>api" a write that its operator gave up on lands
import assert from 'node:assert/strict';
import { isDeepStrictEqual } from 'node:util';
import type { Observation } from '../../../operator/failover/decide.ts';
import type { ShardRecord } from '../../../runtime/control/shard.ts';
import { History } from './history.ts';
import { Disk, type Entry, Process } from './member.ts';
import { Network } from './network.ts';
import { Operator, type Stored } from './operator.ts';
import { proposeSurvivors, withoutStoredQuorum } from './release-0.1.ts';

const MAX_STEPS_TO_REST = 10_000;

export interface Step {
  readonly name: string;
  run: () => void;
}

/** A commit stores a consumer's offset, and a question asks for it. */
type WriteKind = 'message' | 'commit' | 'question' | 'trim';

type Mode = 'Sync' | 'Async';

export class World {
  readonly policy: { members: string[]; minInSync: number; mode: Mode; catchUpBytesPerSecond: number };
  readonly disks = new Map<string, Disk>();
  readonly processes = new Map<string, Process>();
  readonly operators = [new Operator('op'), new Operator('standby')];
  stored: Stored = { record: undefined, resourceVersion: 0 };
  /** Every record that was ever stored. */
  readonly history: ShardRecord[] = [];
  readonly clients = new History();
  /** Steps whose names match cannot happen. */
  blocked: RegExp[] = [];
  /** These members start as release 0.1. */
  readonly oldMembers = new Set<string>();
  /** The API server has the CRD of release 0.1. */
  hasOldCrd = false;
  readonly #network = new Network((name) => this.processes.get(name));
  readonly #told = new WeakMap<Process, Map<Operator, ShardRecord>>();
  /** This counts the logs that were opened with no state, and so became new disks. */
  droppedCopies = 0;
  backfills = 0;
  /** A copy of much data outlasts many faults. */
  isBackfillSlow = false;
  #serial = 0;

  constructor(members = ['a', 'b', 'c'], minInSync = 2, mode: Mode = 'Sync') {
    this.policy = { members, minInSync, mode, catchUpBytesPerSecond: 40 };
    for (const name of members) {
      this.wipe(name);
      this.start(name);
    }
  }

  get record() {
    return this.stored.record;
  }

  get inSync() {
    return this.record?.inSync.map(({ name }) => name);
  }

  start(name: string) {
    const self = { name, incarnation: `${name}-run-${++this.#serial}`, isOld: this.oldMembers.has(name) };
    const process = new Process(self, this.#openDisk(name), { ...this.policy }, (from, effect) =>
      this.#network.perform(from, effect),
    );
    this.processes.set(name, process);
    this.#told.set(process, new Map());
  }

  /** What it had not flushed is lost. */
  kill(name: string, { silently = false } = {}) {
    const process = this.processes.get(name);
    if (process) this.#network.detach(process, silently);
    this.processes.delete(name);
  }

  wipe(name: string) {
    this.kill(name);
    const disk = new Disk(`${name}-disk-${++this.#serial}`);
    this.disks.set(name, disk);
    this.clients.disks.push(disk);
  }

  /** Deletes the oldest entries of a member's log behind its back. Its checkpoint still gives it a state. */
  loseStart(name: string, start: number) {
    this.kill(name);
    Object.assign(this.disks.get(name)!, { start, hasCheckpoint: true });
  }

  deleteRecord() {
    this.stored = { record: undefined, resourceVersion: this.stored.resourceVersion + 1 };
  }

  get acknowledged() {
    return this.clients.acknowledged;
  }

  /** Has a member log something, which it does only if it serves as master. */
  send(name: string, kind: WriteKind = 'message'): Entry | undefined {
    const process = this.processes.get(name);
    if (!process?.replica.writable) return undefined;
    const { commit } = process.replica;
    const entry: Entry = {
      id: `${kind} ${++this.#serial}`,
      epoch: process.epochs.at(-1)!,
      committed: kind === 'commit' ? commit : undefined,
      trimTo: kind === 'trim' ? commit - 1 : undefined,
      isSnapshot: kind === 'trim',
    };
    process.writes.push({
      minInSync: process.policy.minInSync,
      entry,
      offset: process.end,
      atLeast: kind === 'question' ? this.clients.committed : undefined,
    });
    process.append([entry]);
    return entry;
  }

  isAcknowledged(entry: Entry | undefined) {
    return this.acknowledged.some((write) => write.entry === entry);
  }

  /** Lets time pass, with all that can happen in between. */
  run(ticks = 0) {
    for (let tick = 0; tick <= ticks; tick++) {
      if (tick > 0) for (const process of this.processes.values()) this.take(() => process.replica.tick());
      for (let count = 0, steps; (steps = this.steps()).length > 0; count++) {
        assert(count < MAX_STEPS_TO_REST, 'the shard never comes to rest');
        this.take(steps[count % steps.length]!.run);
      }
    }
  }

  steps(): Step[] {
    const steps = [
      ...this.#network.steps(),
      ...this.operators.flatMap((operator) => this.#operatorSteps(operator)),
    ];
    for (const process of this.processes.values()) {
      if (process.needsFlush) steps.push({ name: `${process.name}:flush`, run: () => process.flush() });
      if (process.canBackfill && !this.isBackfillSlow)
        steps.push({ name: `${process.name}:backfill`, run: () => (this.backfills++, process.backfill()) });
      if (process.fences.length > 0)
        steps.push({ name: `${process.name}:fence`, run: () => process.saveFence() });
      if (process.policy.minInSync !== this.policy.minInSync)
        steps.push({
          name: `${process.name}:configure`,
          run: () => void Object.assign(process.policy, this.policy),
        });
    }
    return this.blocked.length === 0 ? steps : steps.filter(({ name }) => !this.#isBlocked(name));
  }

  /** Runs one step, and checks every promise after it. */
  take(step: () => void) {
    step();
    const hasOldFormat = this.oldMembers.size > 0 || this.processes.values().some(({ isOld }) => isOld);
    for (const process of this.processes.values()) {
      process.hasOldFormat = hasOldFormat;
      this.#snapshotIfNeeded(process);
      process.replica.logChanged();
      this.clients.observe(process);
    }
    this.clients.checkDisks(this.record, this.disks.values());
  }

  /** A store that opens a log with no state keeps none of it, and takes a new id. */
  #openDisk(name: string) {
    const { start, entries, hasCheckpoint, fencedEpoch, record } = this.disks.get(name)!;
    if (start > 0 && !hasCheckpoint && !entries.slice(start).some((entry) => entry.isSnapshot)) {
      this.droppedCopies++;
      this.wipe(name);
      Object.assign(this.disks.get(name)!, { fencedEpoch, record });
    }
    return this.disks.get(name)!;
  }

  /** A term begins with a snapshot if the log has lost its start. */
  #snapshotIfNeeded(process: Process) {
    if (!process.replica.isMaster || process.replica.commit === 0 || process.defect !== 'MissingStart')
      return;
    process.append([{ id: `snapshot ${++this.#serial}`, epoch: process.epochs.at(-1)!, isSnapshot: true }]);
  }

  #observe(operator: Operator, process: Process): Observation {
    const status = operator.observe(process);
    if (!process.isOld || !process.replica.isMaster || status.proposal) return status;
    const isUp = (diskId: string) => [...this.processes.values()].some(({ disk }) => disk.diskId === diskId);
    return { ...status, proposal: proposeSurvivors(process.replica.record!, isUp) };
  }

  #isBlocked(name: string) {
    return this.blocked.some((pattern) => pattern.test(name));
  }

  #operatorSteps(operator: Operator): Step[] {
    const { name, known, write } = operator;
    const steps = this.policy.members.flatMap((member) => this.#controlSteps(operator, member));
    if (known !== this.stored)
      steps.push({ name: `api>${name}`, run: () => void (operator.known = this.stored) });
    const next = write ? undefined : operator.decide(this.policy);
    if (next) steps.push({ name: `${name}:decide`, run: () => void (operator.write = next) });
    if (write) steps.push({ name: `${name}>api`, run: () => this.#compareAndSwap(operator, write) });
    if (operator.abandoned) steps.push({ name: 'late>api', run: () => this.#landLate(operator) });
    return steps;
  }

  #controlSteps(operator: Operator, member: string): Step[] {
    const steps: Step[] = [];
    const { name, observations, known } = operator;
    const process = this.processes.get(member);
    const status =
      process && !this.#isBlocked(`${member}>${name}`) ? this.#observe(operator, process) : undefined;
    if (!status && observations.has(member)) {
      steps.push({ name: `${name}:loses ${member}`, run: () => void observations.delete(member) });
    } else if (status && !isSame(status, observations.get(member))) {
      steps.push({ name: `${member}>${name}`, run: () => void observations.set(member, status) });
    }
    const { record } = known;
    const told = process && this.#told.get(process)!;
    if (told && record && told.get(operator) !== record) {
      steps.push({
        name: `${name}>${member}`,
        run: () => (told.set(operator, record), process.assign(operator.record!)),
      });
    }
    return steps;
  }

  #compareAndSwap(operator: Operator, write: Stored) {
    this.#store(write);
    operator.write = undefined;
    operator.known = this.stored;
  }

  #landLate(operator: Operator) {
    this.#store(operator.abandoned!);
    operator.abandoned = undefined;
  }

  #store({ record, resourceVersion }: Stored) {
    if (resourceVersion !== this.stored.resourceVersion) return;
    const kept = this.hasOldCrd ? withoutStoredQuorum(record!) : record!;
    this.stored = { record: kept, resourceVersion: this.stored.resourceVersion + 1 };
    this.history.push(kept);
  }
}

function isSame(one: Observation, other: Observation | undefined) {
  if (!other || one.proposal !== other.proposal || one.quorumProposal !== other.quorumProposal)
    return isDeepStrictEqual(one, other);
  for (const key in one) if (one[key as keyof Observation] !== other[key as keyof Observation]) return false;
  return true;
}
