import { getOrInsert } from '../../control/maps.ts';
import type { ShardRecord } from '../../control/shard.ts';
import type { Scheduler } from '../../scheduler/scheduler.ts';
import type { Users } from '../features/access.ts';
import { BrokerCall, GIVEN_UP } from '../master/broker-call.ts';
import type { CallHost, ForwardingPeer } from '../master/broker-call.ts';
import type { ClientConnection } from '../master/client-connection.ts';
import { TermEndedError } from '../master/log-journal.ts';
import type { Relayed } from '../model/client-calls.ts';
import { pullAgain } from '../model/client-calls.ts';
import type { Clock } from '../model/clock.ts';
import { failure, toFailure } from '../model/failure.ts';
import type { Failure } from '../model/failure.ts';
import { SHORTEST_TIMEOUT_MS, result } from '../model/messages.ts';
import type { Answer, CallRequest } from '../model/messages.ts';
import type { Peers } from '../model/peers.ts';
import { Admission } from './admission.ts';
import { defaultPatienceMs } from './deadlines.ts';
import { Forwarder } from './forwarder.ts';
import type { ForwarderParts } from './forwarder.ts';
import { HeldCalls } from './held-calls.ts';
import { isNameCall, serveName } from './name-service.ts';
import type { NameParts } from './name-service.ts';
import { OpenCalls } from './open-calls.ts';
import { StallWatch } from './stall-watch.ts';
import type { Term } from './term.ts';
import type { UserTraffic } from './user-traffic.ts';

const NO_MASTER = {
  ...failure('Unavailable', 'the shard has no master; the conditions of its BrokerCluster say why'),
  isCutOff: true,
};

type Master = NonNullable<ShardRecord['master']>;

interface Parts extends NameParts {
  readonly clock: Clock;
  readonly peers: Peers;
  readonly users: () => Users;
  readonly startTerm: () => Term;
}

/**
 * Sends each call where it can be answered: to this member's term as master, to the master that it follows, or to
 * another shard. It holds a call that has nowhere to go yet, and drops one whose caller has given it up.
 */
export class Dispatcher implements CallHost {
  readonly scheduler: Scheduler;
  readonly clock: Clock;
  readonly admission: Admission;
  readonly #parts: Parts;
  readonly #open = new OpenCalls();
  readonly #held: HeldCalls;
  readonly #stalls: StallWatch;
  readonly #forwarderParts: ForwarderParts;
  readonly #toMaster: Forwarder;
  readonly #toShards = new Map<string, Forwarder>();
  /** These have a remoting connection of their own to a master of release 0.1. */
  readonly #redirected = new Set<ClientConnection>();
  /** Connections that their clients have closed, each with what closes it here once its sends are answered. */
  readonly #lingering = new Map<ClientConnection, () => void>();
  #term: Term | undefined;
  #master: Master | undefined;
  #isHolding = false;

  constructor(parts: Parts, scheduler: Scheduler) {
    const { clock, peers, settings } = parts;
    this.#parts = parts;
    this.scheduler = scheduler;
    this.clock = clock;
    const limits = {
      clock,
      scheduler,
      maxHoldMs: () => settings().replication.timeoutMs,
    };
    const maxQueueBytes = (): number => settings().scheduler.maxQueueBytes;
    this.admission = new Admission({ clock, scheduler, users: parts.users, maxQueueBytes });
    this.#forwarderParts = { ...limits, peers, redirect: (call) => this.#redirect(call) };
    this.#held = new HeldCalls(limits, () => this.#refuseHeld());
    this.#stalls = new StallWatch(clock, () => this.#routeHeld());
    this.#toMaster = new Forwarder(this.#forwarderParts);
  }

  get term(): Term | undefined {
    return this.#term;
  }

  get traffic(): UserTraffic {
    return this.admission.traffic;
  }

  get isFollowing(): boolean {
    return this.#master !== undefined;
  }

  /** `peer` is the member that forwarded the call, if one did. */
  dispatch(connection: ClientConnection, request: CallRequest, peer?: ForwardingPeer): void {
    const nowMs = this.#stalls.check();
    const call = new BrokerCall(this, connection, request, {
      deadlineMs: this.#deadlineOf(request, nowMs, peer),
      peer,
    });
    this.#open.add(call);
    this.#route(call, nowMs);
  }

  cancel(connection: ClientConnection, ticket: number): void {
    const call = this.#open.find(connection, ticket);
    if (!call) return;
    call.isUnwanted = true;
    this.#withdraw(call);
  }

  /** The client has taken this many bytes of messages. */
  sent(connection: ClientConnection, bytes: number): void {
    let rest = this.#toMaster.sent(connection, bytes);
    for (const forwarder of this.#toShards.values()) rest = forwarder.sent(connection, rest);
    connection.credit.release(bytes);
  }

  /** The client has responded to a question of the master's. */
  told(connection: ClientConnection, id: number, answer: Relayed): void {
    if (this.#master) this.#toMaster.told(connection, id, answer);
    else connection.told(id, answer);
  }

  /**
   * The client has closed its connection. If it has waited for a send, it has given its sends up, and `close` runs at
   * once. Otherwise it is a producer that shuts down behind its last sends, and `close` runs once they are answered.
   */
  linger(connection: ClientConnection, close: () => void): void {
    const { timeoutMs } = this.#parts.settings().replication;
    const recentMs = this.#stalls.check() - SHORTEST_TIMEOUT_MS;
    const isRecent = ({ request, deadline }: BrokerCall): boolean =>
      request.deadlineMs === undefined &&
      deadline - defaultPatienceMs(request.operation, timeoutMs) > recentMs;
    const sends = this.#openSends(connection);
    if (sends.length > 0 && sends.every(isRecent)) this.#lingering.set(connection, close);
    else close();
  }

  closed(connection: ClientConnection): void {
    this.#lingering.delete(connection);
    const calls = this.#open.close(connection);
    for (const forwarder of this.#forwarders()) forwarder.closed(connection, calls);
    for (const call of calls) if (call.isAbandoned) this.#withdraw(call);
    this.#redirected.delete(connection);
    this.#term?.disconnect(connection);
  }

  tick(): void {
    this.#stalls.check();
    if (!this.#stalls.isRecovering) this.admission.tick();
    for (const forwarder of this.#forwarders()) forwarder.tick();
    for (const [connection, close] of this.#lingering) if (this.#openSends(connection).length === 0) close();
    const { shards } = this.#parts.settings();
    for (const shard of this.#toShards.keys())
      if (!shards.some(({ name }) => name === shard)) this.#stopForwarding(shard);
  }

  /** New calls wait for the next master, or for `release`. */
  hold(): void {
    this.#isHolding = true;
    for (const call of this.admission.takeAll()) this.#held.hold(call);
  }

  release(): void {
    this.#isHolding = false;
    if (this.#term) this.#routeHeld();
  }

  lead(): void {
    this.#term = this.#parts.startTerm();
    this.#toMaster.forgetClients();
    this.#routeHeld();
  }

  follow(master: Master): void {
    this.#master = master;
    this.#toMaster.start({ host: master.host, port: master.replicationPort });
    this.#routeHeld();
  }

  /** Unanswered calls wait for the next master. A send among them may end up stored twice, as after a client's retry. */
  standBy(): void {
    const queued = this.#open
      .all()
      .filter((call) => this.scheduler.cancel(call))
      .sort((a, b) => a.sequence - b.sequence);
    const throttled = this.admission.takeAll();
    const appended = this.#term?.end() ?? [];
    const forwarded = this.#toMaster.stop();
    const held = this.#held.takeAll();
    this.#isHolding = false;
    this.#term = undefined;
    this.#master = undefined;
    // Each of these lists came before the next, so a connection's sends stay in order.
    for (const call of appended) this.#routeAgain(call);
    for (const call of [...queued, ...throttled, ...forwarded, ...held]) this.#route(call);
    for (const connection of this.#redirected)
      connection.reply({ type: 'masterGone', connection: connection.number });
    this.#redirected.clear();
  }

  stop(): void {
    this.standBy();
    for (const shard of this.#toShards.keys()) this.#stopForwarding(shard);
  }

  run(call: BrokerCall): void {
    const { operation, user } = call.request;
    const access = (call.access = this.#parts.users().get(user));
    try {
      let work;
      if (operation.type !== 'send' && isNameCall(operation))
        work = serveName(this.#parts, operation, access);
      else if (this.#term) work = this.#term.serve(call);
      else return this.#routeAgain(call);
      work?.then(
        (value) => call.answer(result(value)),
        (error: unknown) => this.#fail(call, error),
      );
    } catch (error) {
      this.#fail(call, error);
    }
    this.scheduler.freeHandler(call);
  }

  answer(call: BrokerCall, answer: Answer, isRelayed?: boolean): void {
    this.scheduler.releaseBytes(call);
    if (call.turn) this.admission.answered(call, call.turn, answer);
    this.#open.delete(call);
    const { connection, request } = call;
    const { ticket } = request;
    // A peer keeps such a call until it is answered, in case it must take it to another master.
    if (connection.isClosed && call.peer && request.outlivesConnection)
      connection.reply({ type: 'answer', connection: connection.number, ticket, answer });
    else connection.answer(ticket, answer, isRelayed);
  }

  /** The unanswered sends that the connection's close would take back. */
  #openSends(connection: ClientConnection): BrokerCall[] {
    return this.#open
      .of(connection)
      .filter(({ request }) => request.operation.type === 'send' && !request.outlivesConnection);
  }

  /** Only a peer's deadline was set by a clock that ran while this process did not. */
  #deadlineOf(
    { deadlineMs, operation }: CallRequest,
    nowMs: number,
    peer: ForwardingPeer | undefined,
  ): number {
    if (deadlineMs !== undefined) return peer ? deadlineMs : deadlineMs - this.#stalls.unreadMs;
    const { timeoutMs } = this.#parts.settings().replication;
    return nowMs - this.#stalls.unreadMs + defaultPatienceMs(operation, timeoutMs);
  }

  #route(call: BrokerCall, nowMs = this.#stalls.check()): void {
    const { operation, shard } = call.request;
    // A refusal waits for the end of the recovery too, or the client's retry would be taken for just as old.
    if (this.#stalls.isRecovering && !call.isAbandoned) return this.#held.hold(call);
    if (!call.isWanted(nowMs)) return call.answer(GIVEN_UP);
    if (shard !== undefined && shard !== this.#parts.shardName) return this.#forwardToShard(call, shard);
    if (this.#term && !this.#isHolding)
      return operation.type === 'send' ? this.admission.send(call, operation, nowMs) : call.start();
    // A peer that took this member for its master will send the call again itself, once it knows better.
    const mayForward = !call.peer || shard !== undefined;
    // A follower's topics lag the master's by a moment, so it passes lookups on too.
    if (this.#master && mayForward) this.#toMaster.forward(call);
    else if (isNameCall(operation)) call.start();
    else this.#held.hold(call);
  }

  #routeHeld(): void {
    for (const call of this.#held.takeAll()) this.#route(call);
  }

  /** For a call that began in a term which has ended. */
  #routeAgain(call: BrokerCall): void {
    this.scheduler.finish(call);
    call.releaseCredit();
    const { operation } = call.request;
    if (operation.type === 'pull') call.answer(result(pullAgain(operation)));
    else this.#route(call);
  }

  /** After a stall it is not yet known whether there is a master. */
  #refuseHeld(): Failure | undefined {
    this.#stalls.check();
    return this.#stalls.isRecovering ? undefined : NO_MASTER;
  }

  #forwardToShard(call: BrokerCall, shard: string): void {
    const address = this.#parts.settings().shards.find(({ name }) => name === shard)?.peerAddress;
    // A peer names only the shard that it meant to reach, so passing its call on could go round in a circle.
    if (!address || call.peer) return call.answer(unreachable(shard));
    const forwarder = getOrInsert(this.#toShards, shard, () => new Forwarder(this.#forwarderParts, shard));
    forwarder.start(address);
    forwarder.forward(call);
  }

  #stopForwarding(shard: string): void {
    for (const call of this.#toShards.get(shard)!.stop()) call.answer(unreachable(shard));
    this.#toShards.delete(shard);
  }

  #redirect(call: BrokerCall): void {
    const { connection, request } = call;
    const { host, remotingPort: port } = this.#master!;
    this.#open.delete(call);
    this.#redirected.add(connection);
    connection.reply({
      type: 'redirect',
      connection: connection.number,
      ticket: request.ticket,
      master: { host, port },
    });
  }

  /** A call that has begun is left to finish. */
  #withdraw(call: BrokerCall): void {
    const wasWaiting =
      this.#held.remove(call) ||
      this.admission.withdraw(call) ||
      this.scheduler.cancel(call) ||
      this.#forwarders().some((forwarder) => forwarder.withdraw(call));
    if (wasWaiting) call.answer(GIVEN_UP);
  }

  #forwarders(): Forwarder[] {
    return [this.#toMaster, ...this.#toShards.values()];
  }

  #fail(call: BrokerCall, error: unknown): void {
    if (error instanceof TermEndedError) this.#routeAgain(call);
    else call.answer(toFailure(error));
  }
}

function unreachable(shard: string): Failure {
  return failure('Unavailable', `the shard ${shard} cannot be reached`);
}
