// One run of one member's process: the real Member and Replica, on a simulated clock, disk and network.
import { RepairTally } from '../../../runtime/broker/core/health.ts';
import { Member } from '../../../runtime/broker/core/member.ts';
import type { Clock } from '../../../runtime/broker/model/clock.ts';
import { planMemory } from '../../../runtime/broker/model/memory-plan.ts';
import { Replica } from '../../../runtime/broker/replication/replica.ts';
import { type EffectTargets, performEffect } from '../../../runtime/broker/replication/store-effects.ts';
import type { Problem } from '../../../runtime/control/report.ts';
import type { ReplicaStatus } from '../../../runtime/control/shard.ts';
import { StageTimes } from '../../../runtime/metrics/stages.ts';
import { Scheduler } from '../../../runtime/scheduler/scheduler.ts';
import { Broken } from './broken.ts';
import { FrontEnd } from './front-end.ts';
import type { Disk } from './memory-log.ts';
import { MemoryStore } from './memory-store.ts';
import type { Party, Socket } from './network.ts';
import { SimulatedPeers } from './peers.ts';
import { ReplicationLinks } from './replication-links.ts';
import type { World } from './world.ts';

export const START_OF_TIME_MS = Date.UTC(2030, 0);
/** These limits are small, so that a short run can reach them. */
const MEMORY = { ...planMemory(undefined), deliveries: 128 * 1024, state: 96 * 1024 };
/** Nothing reads these, so all runs share them. */
const STAGES = new StageTimes();
const DONE = Promise.resolve();

export interface Machine {
  readonly name: string;
  disk: Disk;
  clockErrorMs: number;
  /** While the disk is stuck, the writes that wait for it. */
  stuckWrites: (() => void)[] | undefined;
  process: Process | undefined;
}

export class Process implements Party {
  hasEnded = false;
  frozenSteps: (() => void)[] | undefined;
  publishedStatus: ReplicaStatus | undefined;
  readonly host: string;
  readonly sockets = new Set<Socket<never, never>>();
  readonly clock: Clock;
  readonly store: MemoryStore;
  readonly replica: Replica<Buffer>;
  readonly links = new ReplicationLinks(this);
  readonly frontEnd: FrontEnd;
  readonly scheduler: Scheduler;
  readonly member: Member;
  readonly #world: World;
  readonly #machine: Machine;

  constructor(world: World, machine: Machine, incarnation: string) {
    const { name, disk } = machine;
    this.#world = world;
    this.#machine = machine;
    this.host = name;
    this.clock = this.#makeClock();
    this.store = this.#openStore();
    const targets: EffectTargets = {
      store: this.store,
      incarnation,
      onLink: (effect) => this.links.perform(effect),
      onFenceSaved: (epoch) => {
        this.replica.fenceSaved(epoch);
        this.react();
      },
    };
    this.replica = new Replica<Buffer>(
      {
        self: { name, diskId: disk.diskId, incarnation },
        log: this.store.log,
        policy: () => world.settings.replication,
        emit: (effect) => performEffect(effect, targets),
      },
      disk.fencedEpoch,
      disk.record,
    );
    this.scheduler = new Scheduler(
      world.settings.scheduler,
      world.mix.handlers,
      STAGES,
      undefined,
      this.clock,
    );
    this.frontEnd = new FrontEnd(world, this);
    this.member = new Member(
      {
        shardName: 'shard',
        clock: this.clock,
        store: this.store,
        replica: this.replica,
        peers: new SimulatedPeers(this),
        scheduler: this.scheduler,
        memory: MEMORY,
        stages: STAGES,
        repairs: new RepairTally((problem) => this.#warn(problem)),
        log: { info: (facts: unknown, text?: string) => world.trace?.(`${name} is ${text}`, facts) },
        reply: (threadId, reply) => this.frontEnd.receive(threadId, reply),
        warn: (problem) => this.#warn(problem),
        publishStatus: (status) => {
          this.publishedStatus = status;
          world.replicated.observe(this);
          world.operator.hear(this, status);
        },
        healthChanged: () => undefined,
      },
      world.settings,
    );
  }

  /** Follows any input that reached the replica from outside the member. */
  react() {
    this.member.react();
    this.#world.replicated.observe(this);
  }

  dial<In, Out>(host: string, accept: (process: Process, socket: Socket<Out, In>) => void) {
    return this.#world.dial(this, host, accept);
  }

  #warn({ reason, message }: Problem) {
    this.#world.trace?.(`${this.host} warns of ${reason}: ${message}`);
    if (reason === 'UpkeepFailed') this.#world.timeline.fail(new Broken('internal error', message));
  }

  #makeClock(): Clock {
    const { timeline, random } = this.#world;
    const originMs = timeline.nowMs - random.between(100, 2000);
    const wallMs = () => Math.floor(START_OF_TIME_MS + timeline.nowMs + this.#machine.clockErrorMs);
    const monotonicMs = () => timeline.nowMs - originMs;
    return {
      wallMs,
      monotonicMs,
      now: () => ({ wallMs: wallMs(), monotonicMs: monotonicMs() }),
      after: (delayMs, work) => timeline.timer(Math.max(1, delayMs) + random.next(), work, this),
      soon: (work) => void timeline.timer(0, work, this),
      random: () => random.next(),
    };
  }

  #openStore() {
    const { timeline, random, mix } = this.#world;
    const write = (work: () => void) => {
      if (this.#machine.stuckWrites) this.#machine.stuckWrites.push(() => write(work));
      else timeline.input(random.between(0.1, mix.flushMs), work, this);
    };
    return new MemoryStore(this.#machine.disk, {
      write,
      soon: (work) => this.clock.soon(work),
      read: () =>
        mix.readMs === 0 || random.chance(0.5)
          ? DONE
          : new Promise((resolve) => timeline.input(random.between(0, mix.readMs), resolve, this)),
      recordsOnce: (from, to) => this.#world.replicated.between(from, to),
      isAtPeer: ({ offset }) => {
        const isThere = this.#world.processes.some((peer) => peer.store.log.at(offset) !== undefined);
        this.#world.hasFailedReads ||= !isThere;
        return isThere;
      },
      applied: (grown) => this.member.applied(grown),
      changed: () => {
        this.member.changed();
        this.#world.replicated.observe(this);
      },
    });
  }
}
