import type { Socket } from 'node:net';
import { isDeepStrictEqual } from 'node:util';
import type { Command } from '../../control/messages.ts';
import { toProblem } from '../../control/report.ts';
import type { BrokerWorkload } from '../../control/pod-config.ts';
import type { RepairKind, ReplicaLoad } from '../../control/report.ts';
import { BrokerSettings } from '../../control/settings.ts';
import type { Settings } from '../../control/settings.ts';
import type { ReplicaStatus, ShardRecord } from '../../control/shard.ts';
import type { Core, CoreContext, CoreHealth } from '../../io/service.ts';
import type { MemberTls } from '../../io/member-tls.ts';
import { TICK_MS } from '../replication/protocol.ts';
import type { Replica } from '../replication/replica.ts';
import { Replicator } from '../replication/replicator.ts';
import type { Store } from '../store/store.ts';
import type { CallRequest, Reply, Request } from '../model/messages.ts';
import { reserveBytesFor } from '../master/space.ts';
import { PeerCalls } from '../replication/peer-calls.ts';
import { PeerPort } from '../replication/peer-port.ts';
import { openStore } from '../store/open-store.ts';
import { MAX_RECORD_BYTES } from '../model/record.ts';
import { Users } from '../features/access.ts';
import { Commands } from './commands.ts';
import { DeliveryBudget } from '../master/delivery-budget.ts';
import { Dispatcher } from './dispatcher.ts';
import { UnsignedClients, describeHealth } from './health.ts';
import { Handover } from './handover.ts';
import { INNER_THREAD_ID, InnerClient } from './inner-client.ts';
import { planMemory } from '../model/memory-plan.ts';
import { systemClock } from './system-clock.ts';
import { Siblings, describeTopics } from './siblings.ts';

/** So that a member knows the other shards' topics if they are away when a client asks. */
const SIBLING_POLL_TICKS = 20;

/** One replica of a shard: its store, its part in replication and, while it is master, the calls that it serves. */
export class BrokerCore implements Core<Request> {
  readonly #context: CoreContext<Reply>;
  readonly #deliveries: DeliveryBudget;
  readonly #unsigned = new UnsignedClients();
  readonly #inner = new InnerClient((request) => this.receive(INNER_THREAD_ID, request));
  readonly #commands = new Commands(this.#inner);
  readonly #repairs: Record<string, number> = {};
  readonly #shardName: string;
  #settings: BrokerSettings;
  #users: Users;
  #port!: PeerPort;
  #siblings!: Siblings;
  #ticks = 0;
  #store!: Store;
  #replicator!: Replicator;
  #replica!: Replica<Buffer>;
  #dispatcher!: Dispatcher;
  #handover!: Handover;
  #ticker: NodeJS.Timeout | undefined;
  #published: ReplicaStatus | undefined;
  /** It stays ready through an election, so that the shard's address can lead clients to it. */
  #ready = false;

  private constructor(context: CoreContext<Reply>, shardName: string) {
    this.#shardName = shardName;
    this.#context = context;
    this.#settings = BrokerSettings.parse(context.config.settings);
    this.#users = new Users(this.#settings.auth);
    this.#deliveries = new DeliveryBudget(planMemory(context.limits.memoryBytes).deliveries);
  }

  static async open(
    context: CoreContext<Reply>,
    workload: BrokerWorkload,
    tls: MemberTls,
  ): Promise<BrokerCore> {
    const core = new BrokerCore(context, workload.shardName);
    await core.#open(workload, tls);
    return core;
  }

  receive(threadId: number, request: Request): void {
    const { term } = this.#dispatcher;
    switch (request.type) {
      case 'call':
        return this.#dispatcher.dispatch(threadId, request);
      case 'sent':
        return this.#deliveries.sent(threadId, request.bytes);
      case 'closed':
        return term?.disconnect({ threadId, connection: request.connection });
      case 'told':
        return term?.told({ threadId, connection: request.connection }, request.id, request.answer);
      case 'unsigned':
        return this.#unsigned.note(request.host);
    }
  }

  threadGone(threadId: number): void {
    this.#deliveries.threadGone(threadId);
    this.#dispatcher.term?.threadGone(threadId);
  }

  configure(settings: Settings): void {
    this.#settings = BrokerSettings.parse(settings);
    this.#users = new Users(this.#settings.auth);
    this.#store.setFlushEachWrite(this.#settings.storage.flush === 'Sync').catch(crash);
    this.#dispatcher.term?.declarations.apply();
  }

  health(): CoreHealth {
    const parts = {
      store: this.#store,
      settings: this.#settings,
      term: this.#dispatcher.term,
      diskStuck: this.#replica.diskStuck,
      shardName: this.#shardName,
      repairs: { ...this.#repairs },
    };
    return { ready: this.#ready, ...describeHealth(parts, this.#unsigned) };
  }

  sampleReplicas(): ReplicaLoad[] {
    return this.#replicator.takeLoad();
  }

  obey(command: Command): Promise<unknown> {
    switch (command.name) {
      case 'backlogs':
        return this.#dispatcher.term?.backlogs() ?? Promise.resolve([]);
      case 'position':
        return Promise.resolve(this.#replica.status());
      case 'stepDown':
        return this.#handover.run(command.isLeaving, command.to);
      case 'promote':
        // A copy that never reached a snapshot has nothing to go on from.
        if (this.#store.log.epochs.length === 0 && this.#store.log.end > 0) this.#store.restart(0);
        this.#replica.force();
        return Promise.resolve(this.#react());
      default:
        return this.#commands.perform(command);
    }
  }

  adoptPeer(socket: Socket): void {
    if (this.#ticker) this.#port.accept(socket);
    else socket.destroy();
  }

  assign(record: ShardRecord): void {
    if (!this.#ticker) return;
    if (!this.#replica.record) this.#reportEmptyVolume(record);
    this.#replica.assign(record);
    this.#react();
  }

  leave(): Promise<void> {
    return this.#handover.run(true);
  }

  async stop(): Promise<void> {
    clearInterval(this.#ticker);
    this.#ticker = undefined;
    this.#dispatcher.term?.tick();
    this.#dispatcher.standBy();
    this.#replicator.close();
    await this.#store.close();
  }

  async #open({ dataDir, shardName }: BrokerWorkload, tls: MemberTls): Promise<void> {
    const { memberName, log, stages, scheduler, limits, sweeper } = this.#context;
    const memory = planMemory(limits.memoryBytes);
    const warn = this.#context.warn.bind(this.#context);
    const store = await openStore({
      folder: dataDir,
      logger: log,
      cacheBytes: memory.cache,
      reserveBytes: reserveBytesFor(this.#settings.storage.sizeBytes),
      listener: {
        changed: () => this.#logChanged(),
        applied: (grown) => {
          this.#dispatcher.term?.applied(grown);
          if (!this.#dispatcher.term) this.#updateRole();
        },
        wrote: (elapsedMs, bytes) => {
          stages.flush.record(elapsedMs);
          sweeper.note(bytes);
        },
        read: (bytes) => sweeper.note(bytes),
        repaired: (kind, message) => this.#noteRepair(kind, message),
        failed: crash,
      },
    });
    await store.setFlushEachWrite(this.#settings.storage.flush === 'Sync');
    const settings = (): BrokerSettings => this.#settings;
    const policy = (): BrokerSettings['replication'] => this.#settings.replication;
    const reply = (threadId: number, message: Reply): void =>
      threadId === INNER_THREAD_ID ? this.#inner.receive(message) : this.#context.reply(threadId, message);
    this.#store = store;
    this.#port = new PeerPort(tls, log);
    const peers = new PeerCalls(this.#port, async (question) =>
      (question as CallRequest).type === 'call'
        ? this.#inner.call(question as CallRequest)
        : describeTopics(store.state, this.#ready, question),
    );
    this.#siblings = new Siblings(peers, () =>
      this.#settings.shards.filter(({ name }) => name !== shardName),
    );
    this.#replicator = new Replicator({
      memberName,
      store,
      port: this.#port,
      log,
      policy,
      onChange: () => this.#react(),
    });
    this.#replica = this.#replicator.replica;
    this.#dispatcher = new Dispatcher(
      {
        store,
        clock: systemClock,
        memory,
        stages,
        shardName,
        settings,
        reply,
        warn,
        peers,
        replica: this.#replica,
        deliveries: this.#deliveries,
        siblings: this.#siblings,
        users: () => this.#users,
        state: () => store.state,
        isCaughtUp: () => this.#ready,
      },
      scheduler,
    );
    this.#handover = new Handover({
      replica: this.#replica,
      dispatcher: this.#dispatcher,
      log: store.log,
      react: () => this.#react(),
    });
    this.#ticker = setInterval(() => this.#tick(), TICK_MS);
    this.#react();
  }

  #noteRepair(kind: RepairKind, message: string): void {
    this.#repairs[kind] = (this.#repairs[kind] ?? 0) + 1;
    this.#context.warn(toProblem('StorageRepaired', message));
  }

  /** An emptied volume looks like a new member's. Only the shard's record shows that this member had another disk. */
  #reportEmptyVolume({ inSync, outOfSync = [] }: ShardRecord): void {
    const { name, diskId, endOffset } = this.#replica.status();
    const hadOther = [...inSync, ...outOfSync].some((disk) => disk.name === name && disk.diskId !== diskId);
    if (hadOther && endOffset === 0 && !this.#repairs.identity)
      this.#noteRepair(
        'identity',
        'its volume is empty, though it has had the log, so it counts as a new disk until it has caught up',
      );
  }

  #logChanged(): void {
    if (!this.#ticker) return;
    this.#replica.logChanged();
    this.#react();
  }

  #tick(): void {
    this.#store.tick();
    this.#replica.tick();
    this.#dispatcher.term?.tick();
    if (this.#ticks++ % SIBLING_POLL_TICKS === 0) void this.#siblings.refresh();
    this.#published = undefined;
    this.#react();
  }

  /** Acts on whatever the last input did to the replica. The role comes first: a deposed master acknowledges nothing. */
  #react(): void {
    if (!this.#ticker) return;
    this.#updateRole();
    this.#store.projection.advance(this.#replica.commit);
    this.#store.reclaim(this.#replica.replicatedOffset);
    this.#handover.observe();
    const status = this.#replica.status();
    if (!this.#published || isNews(status, this.#published)) {
      this.#published = status;
      this.#context.publishReplicaStatus(status);
    }
  }

  #updateRole(): void {
    if (!this.#ticker) return;
    const dispatcher = this.#dispatcher;
    const { isMaster, following, record } = this.#replica;
    if ((dispatcher.term && !isMaster) || (dispatcher.isFollowing && !following)) dispatcher.standBy();
    if (following && !dispatcher.isFollowing) {
      this.#context.log.info({ epoch: record?.epoch, master: following.name }, 'following the master');
      dispatcher.follow(following);
    } else if (isMaster && !dispatcher.term && this.#hasAppliedWholeLog()) {
      this.#context.log.info({ epoch: record?.epoch, endOffset: this.#store.log.end }, 'serving as master');
      dispatcher.lead();
    }
    if (!this.#ready) this.#updateReadiness();
  }

  #hasAppliedWholeLog(): boolean {
    const { log, projection } = this.#store;
    return this.#replica.commit > 0 && projection.state.appliedOffset === log.end;
  }

  #updateReadiness(): void {
    const { isMaster, caughtUp, commit } = this.#replica;
    const hasApplied = commit - this.#store.state.appliedOffset < MAX_RECORD_BYTES;
    this.#ready = isMaster ? this.#dispatcher.term !== undefined : caughtUp && hasApplied;
    if (this.#ready) this.#context.healthChanged();
  }
}

function isNews(status: ReplicaStatus, last: ReplicaStatus): boolean {
  for (const field of Object.keys(status) as (keyof ReplicaStatus)[])
    if (
      field !== 'endOffset' &&
      status[field] !== last[field] &&
      !isDeepStrictEqual(status[field], last[field])
    )
      return true;
  return false;
}

/** After a failed write nobody knows what the files hold. The process ends, and recovery finds out. */
function crash(error: unknown): void {
  setImmediate(() => {
    throw error;
  });
}
