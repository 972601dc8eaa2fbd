import type { Backlog } from '../../control/messages.ts';
import type { Problem, TopicRoom } from '../../control/report.ts';
import type { BrokerSettings } from '../../control/settings.ts';
import type { StageTimes } from '../../metrics/stages.ts';
import { findBacklogs } from '../admin/backlogs.ts';
import { adminHandlers } from '../admin/handlers.ts';
import type { Users } from '../features/access.ts';
import { logClockStep, mendFutureTimes } from '../features/clock-steps.ts';
import { Locks } from '../features/locks.ts';
import { compileFilter } from '../filter/filters.ts';
import type { BrokerCall } from '../master/broker-call.ts';
import type { CallContext, Handlers } from '../master/call-context.ts';
import { CensusTaker } from '../master/census-taker.ts';
import type { ClientConnection } from '../master/client-connection.ts';
import { Clients } from '../master/clients.ts';
import { Groups } from '../master/groups.ts';
import { LogJournal } from '../master/log-journal.ts';
import { NewTopics } from '../master/new-topics.ts';
import { Offsets } from '../master/offsets.ts';
import { Pops } from '../master/pops.ts';
import { Pulls } from '../master/pulls.ts';
import { findByKey, findByOffset } from '../master/queries.ts';
import { Rates } from '../master/rates.ts';
import { Reconciler } from '../master/reconciler.ts';
import { Retention } from '../master/retention.ts';
import { retry } from '../master/retries.ts';
import { SendRoom } from '../master/send-room.ts';
import { Sends } from '../master/sends.ts';
import { Timers } from '../master/timers.ts';
import { Transactions } from '../master/transactions.ts';
import type { AdminCalls } from '../model/admin-calls.ts';
import type { ClientCalls } from '../model/client-calls.ts';
import type { ShardClock } from '../model/clock.ts';
import type { MemoryPlan } from '../model/memory-plan.ts';
import type { Peers } from '../model/peers.ts';
import type { AcknowledgedQueue, AppendedState } from '../model/shard-state.ts';
import type { ShardStore } from '../store/shard-store.ts';

type Served = Exclude<keyof ClientCalls, 'send'> | keyof AdminCalls;

/** What a member lends to each of its terms. */
export interface TermParts {
  readonly shardName: string;
  readonly clock: ShardClock;
  readonly store: ShardStore;
  readonly replica: { readonly writable: boolean; readonly isAlone: boolean };
  readonly peers: Peers;
  readonly memory: MemoryPlan;
  readonly stages: StageTimes;
  readonly settings: () => BrokerSettings;
  readonly users: () => Users;
  readonly warn: (problem: Problem) => void;
}

/**
 * Sends, pulls, pops, timers and transactions. A member creates these when it becomes master, once its epoch record is
 * acknowledged and its whole log is applied, and drops them when it stops being master.
 */
export class Term {
  readonly reconciler: Reconciler;
  readonly census: CensusTaker;
  readonly #clock: ShardClock;
  readonly #store: ShardStore;
  readonly #journal: LogJournal;
  readonly #rates: Rates;
  readonly #clients: Clients;
  readonly #groups: Groups;
  readonly #offsets: Offsets;
  readonly #locks: Locks;
  readonly #retention: Retention;
  readonly #sendRoom: SendRoom;
  readonly #sends: Sends;
  readonly #pulls: Pulls;
  readonly #pops: Pops;
  readonly #timers: Timers;
  readonly #transactions: Transactions;
  readonly #newTopics: NewTopics;
  readonly #handlers: Handlers<Served>;

  constructor({ shardName, clock, store, replica, peers, memory, stages, settings, users, warn }: TermParts) {
    const journal = new LogJournal({ store, clock, memory, stages, settings });
    // A replica that copies a log whose start is missing can get its state only from a snapshot.
    if (store.log.defect === 'MissingStart') journal.snapshot();
    mendFutureTimes(journal, clock.wallMs());
    const rates = new Rates(clock);
    const clients = new Clients({ journal, clock, users });
    const groups = new Groups({ journal, clock, clients, warn });
    const { memberships } = groups;
    const offsets = new Offsets({ journal, store, clock });
    const pulls = new Pulls({ journal, store, clock, rates, groups, offsets });
    const timers = new Timers({ journal, store, replica, clock, stages, warn });
    const transactions = new Transactions({ journal, store, replica, clock, warn }, clients);
    const retention = new Retention({ journal, store, replica, clock, offsets, settings, warn });
    const sendRoom = new SendRoom({ journal, store, retention, settings });
    journal.onRoll = () => retention.request();
    journal.onTimer = (timer) => timers.noteStored(timer);

    this.#clock = clock;
    this.#store = store;
    this.#journal = journal;
    this.#rates = rates;
    this.#clients = clients;
    this.#groups = groups;
    this.#offsets = offsets;
    this.#pulls = pulls;
    this.#timers = timers;
    this.#transactions = transactions;
    this.#retention = retention;
    this.#sendRoom = sendRoom;
    this.#locks = new Locks(journal, clock.monotonicMs());
    this.#pops = new Pops({ shardName, journal, store, clock, replica, rates, sendRoom }, groups, offsets);
    this.#sends = new Sends({
      shardName,
      journal,
      store,
      replica,
      clock,
      memory,
      stages,
      rates,
      clients,
      sendRoom,
      settings,
    });
    this.#handlers = {
      ...this.#clientHandlers(),
      ...adminHandlers({
        journal,
        store,
        clock,
        rates,
        groups,
        memberships,
        clients,
        offsets,
        pulls,
        retention,
        sendRoom,
        settings,
      }),
    };
    this.reconciler = new Reconciler({ journal, store, clock, memberships, settings });
    this.census = new CensusTaker({ store, clock, replica, rates, settings });
    this.#newTopics = new NewTopics({ shardName, journal, clock, peers, settings, warn });
    timers.tick();
  }

  /** While the disk is filling, this says what keeps its space from being freed. */
  get holder(): string | undefined {
    return this.#retention.holder;
  }

  get scanFanOut(): number {
    return this.#rates.scanFanOut.mean;
  }

  /** Says why sends are refused for want of disk space, if they are. */
  get fullness(): string | undefined {
    return this.#sendRoom.describeShortage();
  }

  /** Says which growth of the state is refused, if any is. */
  get stateFullness(): string | undefined {
    return this.#journal.describeFullState();
  }

  get timerOverdueMs(): number {
    return this.#timers.overdueMs;
  }

  get conflicts(): { group: string; message: string }[] {
    return this.#groups.filters.conflicts(this.#clock.monotonicMs());
  }

  get state(): AppendedState {
    return this.#journal.state;
  }

  roomOf(topic: string): TopicRoom {
    return this.#sendRoom.roomOf(topic);
  }

  /** Returns the call's result. A send has no promise: it answers itself when the replicas have it. */
  serve(call: BrokerCall): Promise<unknown> | undefined {
    const { operation } = call.request;
    if (operation.type === 'send') {
      this.#sends.send(operation, call);
      return undefined;
    }
    if (operation.type === 'pull' || operation.type === 'pop') this.#retention.activity.note(operation.group);
    const handle = this.#handlers[operation.type as Served] as (
      params: unknown,
      call: CallContext,
    ) => unknown;
    return Promise.resolve(handle(operation, call));
  }

  applied(grown: ReadonlySet<AcknowledgedQueue>): void {
    this.#pulls.wake(grown);
    this.#pops.wake(grown);
    this.#journal.applied();
  }

  disconnect(connection: ClientConnection): void {
    this.#groups.disconnect(connection);
    this.#clients.remove(connection);
  }

  clockStepped(stepMs: number): void {
    logClockStep(this.#journal, stepMs, this.#clock.wallMs());
  }

  tick(): void {
    this.#offsets.flush();
    this.reconciler.tick();
    this.#groups.tick();
    this.#locks.expire(this.#clock.monotonicMs());
    this.#timers.tick();
    this.#transactions.tick();
    this.#rates.tick();
    this.#pops.tick();
    this.#journal.resize();
    // A follower can get past a record that cannot be read only by skipping to a snapshot after it.
    if ((this.#store.log.unreadableOffset ?? -1) >= (this.state.snapshot?.start ?? 0))
      this.#journal.snapshot();
    this.#retention.tick();
    this.#sendRoom.tick();
    this.#newTopics.tick();
  }

  backlogs(): Promise<Backlog[]> {
    return findBacklogs({
      store: this.#store,
      clock: this.#clock,
      offsets: this.#offsets,
      clients: this.#clients,
    });
  }

  /** Returns the sends that the next master has to answer. Other calls fail with a TermEndedError. */
  end(): BrokerCall[] {
    const sends = [...this.#journal.end(), ...this.#sends.end()];
    this.#pulls.end();
    this.#pops.end();
    this.#timers.end();
    this.#retention.end();
    return sends;
  }

  #clientHandlers(): Handlers<Exclude<keyof ClientCalls, 'send'>> {
    const [journal, store, clock, rates] = [this.#journal, this.#store, this.#clock, this.#rates];
    const [groups, offsets, pops, transactions] = [
      this.#groups,
      this.#offsets,
      this.#pops,
      this.#transactions,
    ];
    return {
      pull: (params, call) => this.#pulls.pull(params, call),
      pop: (params, call) => pops.pop(params, call),
      awaitPop: (params, call) => pops.awaitPop(params, call),
      settle: (params, call) => pops.settle(params, call),
      confirmDelivery: (params, call) => pops.confirmDelivery(params, call),
      confirmArrival: (params, call) => pops.confirmArrival(params, call),
      announceMove: (params, call) => pops.announceMove(params, call),
      doubtArrivals: (params, call) => pops.doubtArrivals(params, call),
      attend: (params, call) => groups.popHeartbeat(params, call),
      takeCheck: (params, call) => transactions.takeCheck(params, call),
      reply: (params, call) => this.#clients.reply(params, call),
      heartbeat: (params, call) => groups.heartbeat(params, call),
      leave: (params, call) => groups.leave(params, call),
      depart: (params, call) => groups.depart(params, call),
      checkFilter: (filter) => void compileFilter(filter),
      members: (params, call) => groups.members(params, call),
      commit: (params, call) => offsets.commit(params, call),
      committed: (params, call) => offsets.committed(params, call),
      position: (params, call) => offsets.position(params, call),
      oldestTime: (params, call) => offsets.oldestTime(params, call),
      lock: async (params, { access }) => {
        const granted = this.#locks.lock(params, access, clock.monotonicMs());
        await journal.confirmed();
        return granted;
      },
      unlock: async (params, { access }) => {
        this.#locks.unlock(params, access);
        await journal.acknowledged();
      },
      retry: (params, call) =>
        retry({ journal, store, clock, rates, sendRoom: this.#sendRoom }, params, call),
      endTransaction: (params, call) => transactions.end(params, call),
      findByKey: (params, call) => findByKey(store, params, call),
      findByOffset: ({ logOffset }, call) => findByOffset(store, logOffset, call),
    };
  }
}
