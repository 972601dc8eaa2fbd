import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import type { Command } from '../../control/messages.ts';
import type { Problem } from '../../control/report.ts';
import type { BrokerSettings } from '../../control/settings.ts';
import type { ReplicaStatus, ShardRecord } from '../../control/shard.ts';
import type { StageTimes } from '../../metrics/stages.ts';
import type { Scheduler } from '../../scheduler/scheduler.ts';
import { Users } from '../features/access.ts';
import { loggedAtMs } from '../features/clock-steps.ts';
import type { ForwardingPeer } from '../master/broker-call.ts';
import type { ClientConnection } from '../master/client-connection.ts';
import { Connections } from '../master/connections.ts';
import type { ConnectionUsage } from '../master/connections.ts';
import type { Clock, Timeout } from '../model/clock.ts';
import type { MemoryPlan } from '../model/memory-plan.ts';
import { TRUSTED_USER } from '../model/messages.ts';
import type { Reply, Request } from '../model/messages.ts';
import type { AnswerTo, Link, LinkListener, LinkReply, PeerHost, Peers, Question } from '../model/peers.ts';
import { MAX_RECORD_BYTES } from '../model/record.ts';
import type { AcknowledgedQueue } from '../model/shard-state.ts';
import { TICK_MS } from '../replication/protocol.ts';
import type { Replica } from '../replication/replica.ts';
import type { ShardStore, StoreListener } from '../store/shard-store.ts';
import { Commands } from './commands.ts';
import { Departures } from './departures.ts';
import { Dispatcher } from './dispatcher.ts';
import { Handover } from './handover.ts';
import { UnsignedClients, describeHealth } from './health.ts';
import type { RepairTally } from './health.ts';
import { InboundLink } from './inbound-link.ts';
import { InnerClient } from './inner-client.ts';
import type { MemberHealth } from './member-core.ts';
import { Siblings, describeTopics } from './siblings.ts';
import { SignedCommands } from './signed-commands.ts';
import type { Source } from './signed-commands.ts';
import { Term } from './term.ts';
import { Timekeeper } from './timekeeper.ts';

/** A member asks the other shards for their topics this often, so that it can answer a client while they are away. */
const SIBLING_POLL_TICKS = 20;

/** Calls come from sources. IO threads are numbered from 0, and the other sources below that. */
const INNER_SOURCE = -1;
const QUESTIONS_SOURCE = -2;

/** Everything through which a member reaches the world. */
export interface MemberParts {
  readonly shardName: string;
  readonly clock: Clock;
  readonly store: ShardStore;
  readonly replica: Replica<Buffer>;
  readonly peers: Peers;
  readonly scheduler: Scheduler;
  readonly memory: MemoryPlan;
  readonly stages: StageTimes;
  readonly repairs: RepairTally;
  readonly log: Pick<Logger, 'info'>;
  readonly reply: (threadId: number, reply: Reply) => void;
  readonly warn: (problem: Problem) => void;
  readonly publishStatus: (status: ReplicaStatus) => void;
  readonly healthChanged: () => void;
}

/** One member of a shard: its role, and the calls that it serves or passes on. It does no I/O of its own. */
export class Member implements StoreListener, PeerHost {
  readonly #parts: MemberParts;
  readonly #store: ShardStore;
  readonly #replica: Replica<Buffer>;
  readonly #timekeeper: Timekeeper;
  readonly #connections: Connections;
  readonly #departures: Departures;
  readonly #siblings: Siblings;
  readonly #dispatcher: Dispatcher;
  readonly #handover: Handover;
  readonly #unsigned = new UnsignedClients();
  readonly #inner = new InnerClient((request) => this.receive(INNER_SOURCE, request));
  /** Makes the calls that peers ask for singly. Members of release 0.1 forward all their gRPC calls so. */
  readonly #forPeers = new InnerClient((request) =>
    this.receive(QUESTIONS_SOURCE, request, { isClosed: false }),
  );
  readonly #links = new Map<number, InboundLink>();
  readonly #commands: Commands;
  readonly #signedCommands: SignedCommands;
  /** These take the answers for the clients whose commands this member performs. */
  readonly #commandSources = new Map<number, (reply: Reply) => void>();
  #settings: BrokerSettings;
  #users: Users;
  #ticker: Timeout;
  #ticks = 0;
  #lastSource = QUESTIONS_SOURCE;
  #published: ReplicaStatus | undefined;
  /** A member stays ready through an election, so that the shard's address can still lead clients to it. */
  #ready = false;
  #isStopped = false;

  constructor(parts: MemberParts, settings: BrokerSettings) {
    const { shardName, store, replica, peers, memory, stages, warn } = parts;
    const clock = new Timekeeper({ memberName: replica.status().name, clock: parts.clock, peers, warn });
    this.#timekeeper = clock;
    this.#parts = parts;
    this.#store = store;
    this.#replica = replica;
    this.#settings = settings;
    this.#users = new Users(settings.auth);
    this.#connections = new Connections({
      clock,
      deliveryBytes: memory.deliveries,
      reply: (sourceId, reply) => this.#reply(sourceId, reply),
      closed: (connection, isByClient) => this.#closed(connection, isByClient),
    });
    const shardNames = (): string[] => this.#settings.shards.map(({ name }) => name);
    this.#commands = new Commands({
      client: this.#inner,
      clock,
      user: TRUSTED_USER,
      shard: shardName,
      shardNames,
    });
    this.#signedCommands = new SignedCommands({
      clock,
      shardNames,
      openSource: (receive) => this.#openSource(receive),
    });
    this.#departures = new Departures({ clock, call: (call) => this.#inner.call(call) });
    this.#siblings = new Siblings(peers, () =>
      this.#settings.shards.filter(({ name }) => name !== shardName),
    );
    const current = { settings: () => this.#settings, users: () => this.#users };
    this.#dispatcher = new Dispatcher(
      {
        shardName,
        clock,
        peers,
        ...current,
        siblings: this.#siblings,
        state: () => store.state,
        isCaughtUp: () => this.#ready,
        startTerm: () =>
          new Term({ shardName, clock, store, replica, peers, memory, stages, warn, ...current }),
      },
      parts.scheduler,
    );
    this.#handover = new Handover({
      clock,
      replica,
      dispatcher: this.#dispatcher,
      log: store.log,
      react: () => this.react(),
    });
    this.#ticker = clock.after(TICK_MS, () => this.#tick());
    this.react();
  }

  get connectionUsage(): ConnectionUsage {
    return this.#connections.usage;
  }

  receive(sourceId: number, request: Request, peer?: ForwardingPeer): void {
    if (request.type === 'unsigned') return this.#unsigned.note(request.host);
    if (request.type === 'call') {
      const connection = this.#connections.of(sourceId, request.connection);
      if (request.operation.type === 'command')
        return this.#signedCommands.perform(connection, request, request.operation);
      connection.noteMemberships(request);
      return this.#dispatcher.dispatch(connection, request, peer);
    }
    const connection = this.#connections.find(sourceId, request.connection);
    if (!connection) return;
    if (request.type === 'sent') this.#dispatcher.sent(connection, request.bytes);
    else if (request.type === 'cancel') this.#dispatcher.cancel(connection, request.ticket);
    else if (request.type === 'told') this.#dispatcher.told(connection, request.id, request.answer);
    else if (!request.isByClient) this.#connections.close(sourceId, connection.number, false);
    else
      this.#dispatcher.linger(connection, () => this.#connections.close(sourceId, connection.number, true));
  }

  threadGone(threadId: number): void {
    this.#connections.sourceGone(threadId);
  }

  /** Answers another member, of this shard or of another. */
  async answerPeer(question: Question): Promise<AnswerTo> {
    if (question.type === 'topics') return describeTopics(this.#store.state, this.#ready, question);
    if (question.type === 'clock')
      return this.#timekeeper.answer(question, this.#dispatcher.term !== undefined);
    // A call that no member has passed on yet may be forwarded, just as one that names this shard may.
    const shard = question.relays === undefined ? this.#parts.shardName : question.shard;
    return this.#forPeers.call({ ...question, shard, deadlineMs: undefined });
  }

  /** Takes a link on which another member forwards its clients' calls. */
  acceptLink(link: Link<LinkReply>): LinkListener<Request> {
    const sourceId = --this.#lastSource;
    const inbound: InboundLink = new InboundLink(link, {
      clock: this.#parts.clock,
      receive: (request) => this.receive(sourceId, request, inbound.end),
      replaced: (endIds) => {
        for (const { end } of this.#links.values()) if (endIds.includes(end.id)) end.close();
      },
      closed: () => {
        this.#links.delete(sourceId);
        this.#connections.sourceGone(sourceId);
      },
    });
    this.#links.set(sourceId, inbound);
    if (this.#isStopped) inbound.end.close();
    return inbound.end;
  }

  configure(settings: BrokerSettings): void {
    this.#settings = settings;
    this.#users = new Users(settings.auth);
    this.#dispatcher.term?.reconciler.apply();
  }

  health(): MemberHealth {
    const parts = {
      store: this.#store,
      settings: this.#settings,
      term: this.#dispatcher.term,
      diskStuck: this.#replica.diskStuck,
      shardName: this.#parts.shardName,
      repairs: { ...this.#parts.repairs.counts },
    };
    return { ready: this.#ready, ...describeHealth(parts, this.#unsigned) };
  }

  handleCommand(command: Command): Promise<unknown> {
    switch (command.name) {
      case 'backlogs':
        return this.#dispatcher.term?.backlogs() ?? Promise.resolve([]);
      case 'census':
        return Promise.resolve(this.#dispatcher.term?.census.take(this.#dispatcher.traffic.byUser));
      case 'lags':
        return Promise.resolve(this.#dispatcher.term?.census.lagsOf(command.consumers));
      case 'clock':
        return Promise.resolve(this.#timekeeper.hearOperator(command.reading));
      case 'position':
        return Promise.resolve(this.#replica.status());
      case 'stepDown':
        return this.#handover.run(command.isLeaving, command.to);
      case 'promote':
        // A copy that never reached a snapshot has nothing to go on from.
        if (this.#store.log.defect === 'NoState') this.#store.restart(0);
        this.#replica.force();
        return Promise.resolve(this.react());
      default:
        return this.#commands.perform(command);
    }
  }

  assign(record: ShardRecord): void {
    if (this.#isStopped) return;
    if (!this.#replica.record) this.#reportEmptyVolume(record);
    this.#replica.assign(record);
    this.react();
  }

  /** Hands over the master's role, if this member has it, and asks for no role again. */
  leave(): Promise<void> {
    return this.#handover.run(true);
  }

  stop(): void {
    this.#ticker.cancel();
    this.#isStopped = true;
    this.#departures.stop();
    this.#dispatcher.term?.tick();
    this.#dispatcher.stop();
    for (const { end } of this.#links.values()) end.close();
  }

  appended(): void {
    if (!this.#isStopped) this.#replica.logChanged();
  }

  changed(): void {
    if (this.#isStopped) return;
    this.#replica.logChanged();
    this.react();
  }

  applied(grown: ReadonlySet<AcknowledgedQueue>): void {
    this.#dispatcher.term?.applied(grown);
    if (this.#dispatcher.term) return;
    this.#updateRole();
    if (this.#dispatcher.term) this.#publishStatus();
  }

  /** Acts on whatever the last input did to the replica. The role comes first: a deposed master acknowledges nothing. */
  react(): void {
    if (this.#isStopped) return;
    this.#updateRole();
    this.#store.advance(this.#replica.commit);
    this.#store.reclaim(this.#replica.replicatedOffset);
    this.#handover.observe();
    this.#publishStatus();
  }

  #publishStatus(): void {
    const status = this.#replica.status();
    // A master takes no write until it has applied its whole log.
    status.writable &&= this.#dispatcher.term !== undefined;
    if (!this.#published || isNews(status, this.#published)) {
      this.#published = status;
      this.#parts.publishStatus(status);
    }
  }

  #reply(sourceId: number, reply: Reply): void {
    if (sourceId >= 0) this.#parts.reply(sourceId, reply);
    else if (sourceId === INNER_SOURCE) this.#inner.receive(reply);
    else if (sourceId === QUESTIONS_SOURCE) this.#forPeers.receive(reply);
    else if (this.#commandSources.has(sourceId)) this.#commandSources.get(sourceId)!(reply);
    else if (reply.type === 'answer' || reply.type === 'push') this.#links.get(sourceId)?.reply(reply);
  }

  #openSource(receive: (reply: Reply) => void): Source {
    const sourceId = --this.#lastSource;
    this.#commandSources.set(sourceId, receive);
    return {
      submit: (request) => this.receive(sourceId, request),
      close: () => {
        this.#commandSources.delete(sourceId);
        this.#connections.sourceGone(sourceId);
      },
    };
  }

  #closed(connection: ClientConnection, isByClient: boolean): void {
    this.#dispatcher.closed(connection);
    if (isByClient) this.#departures.report(connection);
  }

  /** An emptied volume looks like a new member's. Only the shard's record shows that this member had another disk. */
  #reportEmptyVolume({ inSync, outOfSync = [] }: ShardRecord): void {
    const { name, diskId, endOffset } = this.#replica.status();
    const hadOther = [...inSync, ...outOfSync].some((disk) => disk.name === name && disk.diskId !== diskId);
    if (hadOther && endOffset === 0 && !this.#parts.repairs.counts.identity)
      this.#parts.repairs.note(
        'identity',
        'its volume is empty, though it has had the log, so it counts as a new disk until it has caught up',
      );
  }

  #tick(): void {
    this.#ticker = this.#parts.clock.after(TICK_MS, () => this.#tick());
    this.#store.tick();
    this.#replica.tick();
    this.#dispatcher.tick();
    for (const { end } of this.#links.values()) end.tick();
    const { term } = this.#dispatcher;
    const stepMs = this.#timekeeper.tick(term !== undefined);
    if (stepMs !== undefined) term!.clockStepped(stepMs);
    term?.tick();
    if (this.#ticks++ % SIBLING_POLL_TICKS === 0) void this.#siblings.refresh();
    this.#published = undefined;
    this.react();
  }

  #updateRole(): void {
    if (this.#isStopped) return;
    const dispatcher = this.#dispatcher;
    const { isMaster, following, record } = this.#replica;
    if ((dispatcher.term && !isMaster) || (dispatcher.isFollowing && !following)) {
      this.#timekeeper.follow(undefined);
      dispatcher.standBy();
    }
    if (following && !dispatcher.isFollowing) {
      this.#parts.log.info({ epoch: record?.epoch, master: following.name }, 'following the master');
      this.#timekeeper.follow(following);
      dispatcher.follow(following);
    } else if (isMaster && !dispatcher.term && this.#hasAppliedWholeLog()) {
      this.#parts.log.info({ epoch: record?.epoch, endOffset: this.#store.log.end }, 'serving as master');
      this.#timekeeper.lead(loggedAtMs(this.#store.state));
      dispatcher.lead();
    }
    if (!this.#ready) this.#updateReadiness();
  }

  #hasAppliedWholeLog(): boolean {
    const { log, state } = this.#store;
    return this.#replica.commit > 0 && state.appliedOffset === log.end;
  }

  #updateReadiness(): void {
    const { isMaster, caughtUp, commit } = this.#replica;
    const hasApplied = commit - this.#store.state.appliedOffset < MAX_RECORD_BYTES;
    this.#ready = isMaster ? this.#dispatcher.term !== undefined : caughtUp && hasApplied;
    if (this.#ready) this.#parts.healthChanged();
  }
}

/** The log's end moves with every write, so it is published only with each tick. */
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
