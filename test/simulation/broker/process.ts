// One run of one member's process: the real Member, Replicator and Store, on a simulated clock, disk and network.
import { RepairTally } from '../../../runtime/broker/core/health.ts';
import { Member } from '../../../runtime/broker/core/member.ts';
import { reserveBytesFor } from '../../../runtime/broker/features/space.ts';
import type { Clock } from '../../../runtime/broker/model/clock.ts';
import { planMemory } from '../../../runtime/broker/model/memory-plan.ts';
import {
  type LoggedRecord,
  inspectRecord,
  recordSize,
  visitSoundRecords,
} from '../../../runtime/broker/model/record.ts';
import { Replicator } from '../../../runtime/broker/replication/replicator.ts';
import { openStore } from '../../../runtime/broker/store/open-store.ts';
import type { Store } from '../../../runtime/broker/store/store.ts';
import type { Problem } from '../../../runtime/control/report.ts';
import type { ReplicaStatus } from '../../../runtime/control/shard.ts';
import { StageTimes } from '../../../runtime/metrics/stages.ts';
import { Scheduler } from '../../../runtime/scheduler/scheduler.ts';
import { DATA_FOLDER, NodeProcess } from '../node/node-process.ts';
import { Broken } from '../broken.ts';
import { FrontEnd } from './front-end.ts';
import type { Machine } from './machine.ts';
import type { Party, Socket } from './network.ts';
import { SimulatedPort } from './peer-port.ts';
import { SimulatedPeers } from './peers.ts';
import type { World } from './world.ts';

/** These limits are small, so that a short run can reach them. */
const MEMORY = { ...planMemory(undefined), deliveries: 128 * 1024, state: 96 * 1024 };
/** Nothing reads these, so all runs share them. */
const STAGES = new StageTimes();

export class Process extends NodeProcess implements Party {
  publishedStatus: ReplicaStatus | undefined;
  filesChangedAtMs = 0;
  store!: Store;
  scheduler!: Scheduler;
  member!: Member;
  readonly host: string;
  readonly sockets = new Set<Socket<never, never>>();
  readonly port = new SimulatedPort(this, (error) => this.#trace(`loses a link: ${error.stack}`));
  readonly frontEnd: FrontEnd;
  readonly clock: Clock = {
    wallMs: () => this.wallMs(),
    monotonicMs: () => this.monotonicMs(),
    now: () => ({ wallMs: this.wallMs(), monotonicMs: this.monotonicMs() }),
    after: (delayMs, work) => this.after(delayMs, work),
    soon: (work) => void this.soon(work),
    random: () => this.random.next(),
  };
  readonly #world: World;
  readonly #machine: Machine;
  readonly #repairs = new RepairTally((problem) => this.#warn(problem));
  readonly #log = {
    info: (facts: unknown, text?: string) => {
      if (text?.includes('from a snapshot')) this.#world.counts.skips++;
      this.#trace(`logs: ${text}`, facts);
    },
    warn: (facts: unknown, text?: string) => this.#trace(`warns: ${text}`, facts),
  };
  #replicator!: Replicator;

  constructor(world: World, machine: Machine) {
    super(world, machine);
    this.#world = world;
    this.#machine = machine;
    this.host = machine.name;
    this.frontEnd = new FrontEnd(world, this);
    this.onChange = (what) => {
      if (world.trace) this.#trace(what);
      this.filesChangedAtMs = world.timeline.nowMs;
    };
    this.run(() => this.#open()).catch((error: unknown) => world.timeline.fail(error));
  }

  get replica() {
    return this.#replicator.replica;
  }

  dial<In, Out>(host: string, accept: (process: Process, socket: Socket<Out, In>) => void) {
    return this.#world.dial(this, host, accept);
  }

  /** Copies the records of a range of its log at once, with no effect on the run. */
  recordsBetween(from: number, to: number) {
    const { log } = this.store;
    const records: LoggedRecord[] = [];
    const copy = (bytes: Buffer, at: number, offset: number) =>
      inspectRecord(bytes, at, offset) === 'sound' &&
      records.push({ offset, bytes: Buffer.from(bytes.subarray(at, at + recordSize(bytes, at))) });
    from = Math.max(from, log.start);
    if (from >= to || log.scanCached(from, to, copy)) return records;
    const writtenEnd = Math.min(to, log.durableEnd);
    for (const { kind, start, end, content } of this.#machine.logFiles) {
      if (kind !== 'log' || end <= from || start >= writtenEnd || start < log.start) continue;
      // The records that have rotted were seen before they did.
      for (let at = Math.max(from, start); at < Math.min(end, writtenEnd); at++)
        at += visitSoundRecords(content.subarray(at - start, writtenEnd - start), at, copy).length;
    }
    log.scanCached(writtenEnd, to, copy);
    return records;
  }

  async #open() {
    const world = this.#world;
    const store = (this.store = await this.#openStore());
    store.sizeBytes = world.settings.storage.sizeBytes;
    this.#replicator = new Replicator({
      memberName: this.host,
      store,
      port: this.port as never,
      log: this.#log as never,
      policy: () => world.settings.replication,
      onChange: () => {
        this.member.react();
        world.replicated.observe(this);
      },
    });
    const { scheduler } = world.settings;
    this.scheduler = new Scheduler(scheduler, world.mix.handlers, STAGES, undefined, this.clock);
    this.member = new Member(
      {
        shardName: 'shard',
        clock: this.clock,
        store,
        replica: this.replica,
        peers: new SimulatedPeers(this),
        scheduler: this.scheduler,
        memory: MEMORY,
        stages: STAGES,
        repairs: this.#repairs,
        log: this.#log,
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

  #openStore() {
    const { settings, mix, replicated, timeline, counts } = this.#world;
    return openStore({
      folder: DATA_FOLDER,
      logger: this.#log as never,
      cacheBytes: mix.cacheBytes,
      reserveBytes: reserveBytesFor(settings.storage.sizeBytes),
      listener: {
        appended: () => {
          if (!this.member) return;
          this.member.appended();
          replicated.observe(this);
        },
        changed: () => {
          if (!this.member) return;
          this.member.changed();
          replicated.observe(this);
        },
        applied: (grown) => {
          if (!this.member) return;
          this.member.applied(grown);
          replicated.observe(this);
        },
        wrote: () => undefined,
        read: () => undefined,
        repaired: (kind, message) => {
          if (kind === 'tornTail') counts.tornWrites++;
          if (kind === 'record') counts.recordsRepaired++;
          if (kind === 'range') counts.rangesRepaired++;
          if (kind === 'loss' && counts.lostRecord === 0) timeline.fail(new Broken('lost', message));
          this.#repairs.note(kind, message);
        },
        failed: (error) => timeline.fail(new Broken('internal error', (error as Error).stack!)),
      },
    });
  }

  #warn({ reason, message }: Problem) {
    this.#trace(`warns of ${reason}: ${message}`);
    if (reason === 'UpkeepFailed' && !this.#world.isOfDamage(message))
      this.#world.timeline.fail(new Broken('internal error', message));
  }

  #trace(text: string, facts?: unknown) {
    this.#world.trace?.(`${this.host} ${text}`, facts);
  }
}
