import type { Address } from '../../control/settings.ts';
import type { ShardRecord } from '../../control/shard.ts';
import type { Scheduler } from '../../scheduler/scheduler.ts';
import { pullAgain } from '../model/client-calls.ts';
import { failure, toFailure } from '../model/failure.ts';
import { result } from '../model/messages.ts';
import type { Answer, CallRequest } from '../model/messages.ts';
import { TermEndedError } from '../master/log-journal.ts';
import type { BrokerParts } from '../master/master-parts.ts';
import { Term } from '../master/term.ts';
import { BrokerCall } from '../master/broker-call.ts';
import type { CallHost } from '../master/broker-call.ts';
import type { ClientConnection } from '../master/client-connection.ts';
import type { Clock } from '../model/clock.ts';
import { HeldCalls } from './held-calls.ts';
import type { Arrival } from './held-calls.ts';
import { isNameCall, serveName } from './name-service.ts';
import type { NameParts } from './name-service.ts';

const NO_MASTER = {
  ...failure('Unavailable', 'the shard has no master; the conditions of its BrokerCluster say why'),
  isCutOff: true,
};
const MAX_RELAYS = 20;
const MAX_RELAYS_ACROSS = 3;
const RELAY_PAUSE_MS = 100;
/** Longer than any call is held. A master that falls silent is given up long before. */
const RELAY_TIMEOUT_MS = 60_000;

type Master = NonNullable<ShardRecord['master']>;
type Parts = BrokerParts & NameParts;

/** Sends each call where it can be answered: to this replica's term as master, to the master it follows, or to wait. */
export class Dispatcher implements CallHost {
  readonly scheduler: Scheduler;
  readonly clock: Clock;
  readonly #parts: Parts;
  readonly #held: HeldCalls;
  readonly #redirected = new Set<ClientConnection>();
  #term: Term | undefined;
  #master: Master | undefined;
  #isHolding = false;

  constructor(parts: Parts, scheduler: Scheduler) {
    this.#parts = parts;
    this.scheduler = scheduler;
    this.clock = parts.clock;
    this.#held = new HeldCalls(
      parts.clock,
      () => parts.settings().replication.timeoutMs,
      parts.memory.heldCalls,
      (arrival) => this.#reply(arrival, NO_MASTER),
    );
  }

  get term(): Term | undefined {
    return this.#term;
  }

  get isFollowing(): boolean {
    return this.#master !== undefined;
  }

  dispatch(connection: ClientConnection, request: CallRequest): void {
    const { ticket, operation } = request;
    if (request.shard !== undefined && request.shard !== this.#parts.shardName)
      return this.#relayAcross({ connection, request });
    // A follower's topics lag the master's by a moment, so it passes lookups on too.
    if ((this.#term && !this.#isHolding) || (!this.#master && isNameCall(operation)))
      return new BrokerCall(this, connection, request).start();
    if (!this.#master) return this.#held.hold({ connection, request });
    if (request.relays !== undefined)
      return this.#relay({ connection, request }, this.#master, request.relays);
    if (connection.isClosed) return;
    if (!this.#redirected.has(connection)) connection.onClose(() => this.#redirected.delete(connection));
    this.#redirected.add(connection);
    const master = { host: this.#master.host, port: this.#master.remotingPort };
    connection.reply({ type: 'redirect', connection: connection.number, ticket, master });
  }

  /** New calls wait for the next master, or for `release`. */
  hold(): void {
    this.#isHolding = true;
  }

  release(): void {
    this.#isHolding = false;
    if (this.#term) this.#dispatchHeld();
  }

  lead(): void {
    this.#term = new Term(this.#parts);
    this.#dispatchHeld();
  }

  follow(master: Master): void {
    this.#master = master;
    this.#dispatchHeld();
  }

  /** Unanswered calls wait for the next master. A send among them may end up stored twice, as after a client's retry. */
  standBy(): void {
    const unanswered = this.#term?.end() ?? [];
    if (this.#master) this.#parts.peers.hangUp(peerAddressOf(this.#master));
    this.#isHolding = false;
    this.#term = undefined;
    this.#master = undefined;
    // These came before any that are held.
    const held = this.#held.takeAll();
    for (const call of unanswered) this.#dispatchAgain(call);
    for (const arrival of held) this.#held.hold(arrival);
    for (const connection of this.#redirected)
      connection.reply({ type: 'masterGone', connection: connection.number });
    this.#redirected.clear();
  }

  run(call: BrokerCall): void {
    const { operation, user } = call.request;
    const access = (call.access = this.#parts.users().get(user));
    try {
      let work;
      if (operation.type !== 'send' && isNameCall(operation))
        work = serveName(this.#parts, operation, access);
      else if (this.#term) work = this.#term.serve(call);
      else return this.#dispatchAgain(call);
      work?.then(
        (value) => call.answer(result(value)),
        (error: unknown) => this.#fail(call, error),
      );
    } catch (error) {
      this.#fail(call, error);
    }
    this.scheduler.freeHandler(call);
  }

  answer(call: BrokerCall, answer: Answer): void {
    this.scheduler.releaseBytes(call);
    this.#reply(call, answer);
  }

  #relay({ connection, request }: Arrival, master: Master, relays: number): void {
    if (relays >= MAX_RELAYS) return this.#reply({ connection, request }, NO_MASTER);
    const again = { ...request, relays: relays + 1 };
    this.#pass({ connection, request: again }, peerAddressOf(master), RELAY_TIMEOUT_MS).catch(() =>
      this.#parts.clock.after(this.#master ? RELAY_PAUSE_MS : 0, () => this.dispatch(connection, again)),
    );
  }

  /** That shard holds calls through its own elections, so only a connection that breaks is tried again. */
  #relayAcross({ connection, request }: Arrival): void {
    const { shard, operation, relays = 0 } = request;
    const { shards, replication } = this.#parts.settings();
    const address = shards.find(({ name }) => name === shard)?.peerAddress;
    if (!address || relays >= MAX_RELAYS_ACROSS)
      return this.#reply(
        { connection, request },
        failure('Unavailable', `the shard ${shard} cannot be reached`),
      );
    const again = { ...request, relays: relays + 1 };
    const timeoutMs = 2 * replication.timeoutMs + ('holdMs' in operation ? operation.holdMs : 0);
    this.#pass({ connection, request: again }, address, timeoutMs).catch(() =>
      this.#parts.clock.after(RELAY_PAUSE_MS, () => this.dispatch(connection, again)),
    );
  }

  async #pass({ connection, request }: Arrival, address: Address, timeoutMs: number): Promise<void> {
    const { peers } = this.#parts;
    const answer = await peers.ask(address, request, timeoutMs);
    this.#reply({ connection, request }, answer);
  }

  #fail(call: BrokerCall, error: unknown): void {
    if (error instanceof TermEndedError) this.#dispatchAgain(call);
    else call.answer(toFailure(error));
  }

  #dispatchAgain(call: BrokerCall): void {
    this.scheduler.finish(call);
    call.releaseCredit();
    const { operation } = call.request;
    if (operation.type === 'pull') this.#reply(call, result(pullAgain(operation)));
    else this.dispatch(call.connection, call.request);
  }

  #dispatchHeld(): void {
    for (const { connection, request } of this.#held.takeAll()) this.dispatch(connection, request);
  }

  #reply({ connection, request }: Arrival, answer: Answer): void {
    connection.answer(request.ticket, answer);
  }
}

function peerAddressOf({ host, replicationPort }: Master): { host: string; port: number } {
  return { host, port: replicationPort };
}
