import type { Backlog } from '../../control/messages.ts';
import { adminHandlers } from '../admin/handlers.ts';
import { findBacklogs } from '../admin/backlogs.ts';
import type { AdminCalls } from '../model/admin-calls.ts';
import type { ClientCalls } from '../model/client-calls.ts';
import { result } from '../model/messages.ts';
import type { BrokerCall } from './broker-call.ts';
import type { CallContext } from './call-context.ts';
import type { ClientConnection } from './client-connection.ts';
import type { AcknowledgedQueue, AppendedState } from '../model/shard-state.ts';
import { Clients } from './clients.ts';
import { Reconciler } from './reconciler.ts';
import { compileFilter } from '../filter/filters.ts';
import { Groups } from './groups.ts';
import { LogJournal } from './log-journal.ts';
import { logClockStep, mendFutureTimes } from '../features/clock-steps.ts';
import { Locks } from '../features/locks.ts';
import type { BrokerParts, Handlers, MasterParts } from './master-parts.ts';
import { Offsets } from './offsets.ts';
import { Pops } from './pops.ts';
import { Pulls } from './pulls.ts';
import { findByKey, findByOffset } from './queries.ts';
import { Rates } from './rates.ts';
import { NewTopics } from './new-topics.ts';
import { Retention } from './retention.ts';
import { redrive, retry } from './retries.ts';
import { SendRoom } from './send-room.ts';
import { send } from './sends.ts';
import { Timers } from './timers.ts';
import { Transactions } from './transactions.ts';
import type { Features } from './features.ts';

type Served = Exclude<keyof ClientCalls, 'send'> | keyof AdminCalls;

/** One epoch as master. It begins once the epoch record is acknowledged and the whole log is applied. */
export class Term {
  readonly declarations: Reconciler;
  readonly #newTopics: NewTopics;
  readonly #parts: Features;
  readonly #retention: Retention;
  readonly #locks: Locks;
  readonly #pops: Pops;
  readonly #handlers: Handlers<Served>;

  constructor(broker: BrokerParts) {
    const base: MasterParts = { ...broker, journal: new LogJournal(broker), rates: new Rates(broker.clock) };
    // A replica that copied this log could get no state from it.
    if (broker.store.log.defect === 'MissingStart') base.journal.snapshot();
    mendFutureTimes(base.journal, base.clock.wallMs());
    const clients = new Clients(base);
    const groups = new Groups({ ...base, clients });
    const offsets = new Offsets(base);
    this.#parts = {
      ...base,
      clients,
      groups,
      offsets,
      pulls: new Pulls({ ...base, groups, offsets }),
      timers: new Timers(base),
      transactions: new Transactions(base, clients),
      sendRoom: new SendRoom(base),
      holder: () => this.#retention.holder,
    };
    base.journal.onTimer = (timer) => this.#parts.timers.noteStored(timer);
    this.#retention = new Retention(this.#parts);
    this.#locks = new Locks(base.journal, base.clock.monotonicMs());
    this.#pops = new Pops(base, groups, offsets);
    const { memberships } = groups;
    const admin = adminHandlers({ ...this.#parts, memberships, redrive: (params) => redrive(base, params) });
    this.#handlers = { ...this.#clientHandlers(), ...admin };
    this.declarations = new Reconciler({ ...base, memberships });
    this.#newTopics = new NewTopics(this.#parts);
    this.#parts.timers.tick();
  }

  get holder(): string | undefined {
    return this.#retention.holder;
  }

  /** Why sends are refused for want of room. */
  get fullness(): string | undefined {
    return this.#parts.sendRoom.describeShortage();
  }

  /** Why nothing that adds to the state is taken. */
  get stateFullness(): string | undefined {
    return this.#parts.journal.describeFullState();
  }

  get timerOverdueMs(): number {
    return this.#parts.timers.overdueMs;
  }

  get conflicts(): { group: string; message: string }[] {
    return this.#parts.groups.filters.conflicts(this.#parts.clock.monotonicMs());
  }

  /** Unlike the store's, it has what is not yet acknowledged. */
  get state(): AppendedState {
    return this.#parts.journal.state;
  }

  /** A send is answered by the replicas' acknowledgement, with no promise in between. */
  serve(call: BrokerCall): Promise<unknown> | undefined {
    const { operation } = call.request;
    if (operation.type !== 'send') {
      const handle = this.#handlers[operation.type as Served] as (
        params: unknown,
        call: CallContext,
      ) => unknown;
      return Promise.resolve(handle(operation, call));
    }
    const stored = send(this.#parts, operation, call);
    if (stored.status === 'Acknowledged') this.#parts.journal.answerOnceAcknowledged(call, stored);
    else call.answer(result(stored));
    return undefined;
  }

  applied(grown: ReadonlySet<AcknowledgedQueue>): void {
    this.#parts.pulls.wake(grown);
    this.#pops.wake(grown);
    this.#parts.journal.applied();
  }

  disconnect(connection: ClientConnection): void {
    this.#parts.groups.disconnect(connection);
    this.#parts.clients.remove(connection);
  }

  clockStepped(stepMs: number): void {
    logClockStep(this.#parts.journal, stepMs, this.#parts.clock.wallMs());
  }

  tick(): void {
    const { offsets, groups, timers, transactions, rates } = this.#parts;
    offsets.flush();
    this.declarations.tick();
    groups.tick();
    this.#locks.expire(this.#parts.clock.monotonicMs());
    for (const part of [timers, transactions, rates, this.#pops, this.#retention, this.#newTopics])
      part.tick();
  }

  backlogs(): Promise<Backlog[]> {
    return findBacklogs(this.#parts);
  }

  /** Returns the sends that the next master has to answer. Other calls fail with a TermEndedError. */
  end(): BrokerCall[] {
    const sends = this.#parts.journal.end();
    this.#parts.pulls.end();
    this.#pops.end();
    this.#parts.timers.end();
    return sends;
  }

  #clientHandlers(): Handlers<Exclude<keyof ClientCalls, 'send'>> {
    const parts = this.#parts;
    const { groups, offsets, pulls, transactions, journal, clock } = parts;
    return {
      pull: (params, call) => pulls.pull(params, call),
      pop: (params, call) => this.#pops.pop(params, call),
      awaitPop: (params, call) => this.#pops.awaitPop(params, call),
      settle: (params, call) => this.#pops.settle(params, call),
      confirmDelivery: (params, call) => this.#pops.confirmDelivery(params, call),
      confirmArrival: (params, call) => this.#pops.confirmArrival(params, call),
      doubtArrivals: (params, call) => this.#pops.doubtArrivals(params, call),
      attend: (params, call) => groups.attend(params, call),
      takeCheck: (params, call) => transactions.takeCheck(params, call),
      reply: (params, call) => parts.clients.reply(params, call),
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
      retry: (params, call) => retry(parts, params, call),
      endTransaction: (params, call) => transactions.end(params, call),
      findByKey: (params, call) => findByKey(parts.store, params, call),
      findByOffset: ({ logOffset }, call) => findByOffset(parts.store, logOffset, call),
    };
  }
}
