import type { Socket } from 'node:net';
import type { Command } from '../../control/messages.ts';
import type { BrokerWorkload } from '../../control/pod-config.ts';
import type { ReplicaLoad } from '../../control/report.ts';
import { BrokerSettings } from '../../control/settings.ts';
import type { Settings } from '../../control/settings.ts';
import type { ShardRecord } from '../../control/shard.ts';
import type { MemberTls } from '../../io/member-tls.ts';
import { reserveBytesFor } from '../features/space.ts';
import { planMemory } from '../model/memory-plan.ts';
import type { Request } from '../model/messages.ts';
import { PeerCalls } from '../replication/peer-calls.ts';
import { PeerPort } from '../replication/peer-port.ts';
import { Replicator } from '../replication/replicator.ts';
import { openStore } from '../store/open-store.ts';
import type { Store } from '../store/store.ts';
import { RepairTally } from './health.ts';
import { Member } from './member.ts';
import type { MemberContext, MemberCore, MemberHealth } from './member-core.ts';
import { systemClock } from './system-clock.ts';

/** Connects a member to the real world: its files, the sockets to its peers, the system's clock and the pod. */
export class BrokerCore implements MemberCore {
  readonly #store: Store;
  readonly #port: PeerPort;
  readonly #replicator: Replicator;
  readonly #member: Member;
  #settings: BrokerSettings;
  #isStopped = false;

  private constructor(
    context: MemberContext,
    shardName: string,
    opened: { store: Store; port: PeerPort; repairs: RepairTally; settings: BrokerSettings },
  ) {
    const { memberName, log, stages, scheduler, limits } = context;
    const { store, port, repairs, settings } = opened;
    this.#store = store;
    this.#port = port;
    this.#settings = settings;
    this.#replicator = new Replicator({
      memberName,
      store,
      port,
      log,
      policy: () => this.#settings.replication,
      onChange: () => this.#member.react(),
    });
    this.#member = new Member(
      {
        shardName,
        clock: systemClock,
        store,
        replica: this.#replicator.replica,
        peers: new PeerCalls(
          port,
          {
            answerPeer: (question) => this.#member.answerPeer(question),
            acceptLink: (link) => this.#member.acceptLink(link),
          },
          (bytes) => context.sweeper.note(bytes),
        ),
        scheduler,
        memory: planMemory(limits.memoryBytes),
        stages,
        repairs,
        log,
        reply: (threadId, reply) => context.reply(threadId, reply),
        warn: (problem) => context.warn(problem),
        publishStatus: (status) => context.publishReplicaStatus(status),
        healthChanged: () => context.healthChanged(),
      },
      settings,
    );
  }

  static async open(
    context: MemberContext,
    { dataDir, shardName }: BrokerWorkload,
    tls: MemberTls,
  ): Promise<BrokerCore> {
    const { log, stages, limits, sweeper } = context;
    const settings = BrokerSettings.parse(context.config.settings);
    const repairs = new RepairTally((problem) => context.warn(problem));
    // The store is opened first, and what it reports until then has no member to go to.
    let member: Member | undefined;
    const store = await openStore({
      folder: dataDir,
      logger: log,
      cacheBytes: planMemory(limits.memoryBytes).cache,
      reserveBytes: reserveBytesFor(settings.storage.sizeBytes),
      listener: {
        appended: () => member?.appended(),
        changed: () => member?.changed(),
        applied: (grown) => member?.applied(grown),
        wrote: (elapsedMs, bytes) => {
          stages.flush.record(elapsedMs);
          sweeper.note(bytes);
        },
        read: (bytes) => sweeper.note(bytes),
        repaired: (kind, message) => repairs.note(kind, message),
        failed: crash,
      },
    });
    store.sizeBytes = settings.storage.sizeBytes;
    await store.setFlushEachWrite(settings.storage.flush === 'Sync');
    const port = new PeerPort(tls, log);
    const core = new BrokerCore(context, shardName, { store, port, repairs, settings });
    member = core.#member;
    return core;
  }

  receive(threadId: number, request: Request): void {
    this.#member.receive(threadId, request);
  }

  threadGone(threadId: number): void {
    this.#member.threadGone(threadId);
  }

  configure(settings: Settings): void {
    this.#settings = BrokerSettings.parse(settings);
    this.#store.sizeBytes = this.#settings.storage.sizeBytes;
    this.#store.setFlushEachWrite(this.#settings.storage.flush === 'Sync').catch(crash);
    this.#member.configure(this.#settings);
  }

  health(): MemberHealth {
    return this.#member.health();
  }

  sampleReplicas(): ReplicaLoad[] {
    return this.#replicator.takeLoad();
  }

  handleCommand(command: Command): Promise<unknown> {
    return this.#member.handleCommand(command);
  }

  adoptPeer(socket: Socket): void {
    if (this.#isStopped) socket.destroy();
    else this.#port.accept(socket);
  }

  assign(record: ShardRecord): void {
    this.#member.assign(record);
  }

  leave(): Promise<void> {
    return this.#member.leave();
  }

  async stop(): Promise<void> {
    this.#isStopped = true;
    this.#member.stop();
    this.#replicator.close();
    await this.#store.close();
  }
}

/** After a failed write nobody knows what the files hold. The process ends, and recovery finds out. */
function crash(error: unknown): void {
  setImmediate(() => {
    throw error;
  });
}
