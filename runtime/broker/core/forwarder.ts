import type { Address } from '../../control/settings.ts';
import { Tickets } from '../../io/tickets.ts';
import type { BrokerCall } from '../master/broker-call.ts';
import type { ClientConnection } from '../master/client-connection.ts';
import type { Relayed } from '../model/client-calls.ts';
import { pullAgain } from '../model/client-calls.ts';
import type { Timeout } from '../model/clock.ts';
import { Overload, failure } from '../model/failure.ts';
import type { Failure } from '../model/failure.ts';
import { STATELESS, deliveredBytes, result } from '../model/messages.ts';
import type { Answer, CallRequest, Request } from '../model/messages.ts';
import type { LinkReply, Peers } from '../model/peers.ts';
import { defaultPatienceMs } from './deadlines.ts';
import { HeldCalls } from './held-calls.ts';
import type { HoldLimits } from './held-calls.ts';
import { LinkEnd } from './link-end.ts';

const REDIAL_DELAY_MS = 100;
/** Calls for another shard fail after this many dials in a row, so that their clients can turn to the rest. */
const MAX_FAILED_DIALS = 3;
/** A new link names this many of the lost ones. The calls on older ones have passed their deadlines. */
const MAX_LOST_LINKS = 8;
/** No call has this ticket, so its answer is dropped. */
const NO_TICKET = 0;
const MAX_UNANSWERED = 500_000;
const FULL = new Overload('too many forwarded calls are unanswered').failure;

export interface ForwarderParts extends HoldLimits {
  readonly peers: Peers;
  /** A master of release 0.1 takes this call only on a remoting connection of its client's own. */
  readonly redirect: (call: BrokerCall) => void;
}

/** A connection whose calls have been forwarded. */
interface Forwarded {
  /** What it is called on the link. */
  readonly number: number;
  readonly connection: ClientConnection;
  /** The bytes of messages that the other member counts against its credit. */
  owedBytes: number;
  /** It is repeated on a new link, so that the client stays in its groups and can be reached at once. */
  heartbeat: CallRequest | undefined;
}

/**
 * Takes calls to one destination over one link: to this shard's master, or to any member of another shard. There
 * each client has a connection of its own, with its own delivery credit. Calls keep their order, also when a link is
 * lost and those that it left unanswered are sent again.
 */
export class Forwarder {
  readonly #parts: ForwarderParts;
  /** It is undefined for this shard's master. */
  readonly #shard: string | undefined;
  readonly #unreachable: Failure;
  readonly #held: HeldCalls;
  /** The calls on the link, by their tickets there. */
  #unanswered = new Tickets<BrokerCall>();
  readonly #byConnection = new Map<ClientConnection, Forwarded>();
  readonly #byNumber = new Map<number, Forwarded>();
  #address: Address | undefined;
  #link: LinkEnd<Request, LinkReply> | undefined;
  #redial: Timeout | undefined;
  /** The far ends of the last links that were lost with calls on them. */
  #lostEnds: number[] = [];
  #failedDials = 0;
  #sentCount = 0;

  constructor(parts: ForwarderParts, otherShard?: string) {
    this.#parts = parts;
    this.#shard = otherShard;
    const whom = otherShard === undefined ? 'the master' : `the shard ${otherShard}`;
    this.#unreachable = failure(
      'Unavailable',
      `this member cannot reach ${whom}; a send may or may not be stored`,
    );
    this.#held = new HeldCalls(parts, () => this.#unreachable);
  }

  /** From now on, links are dialled to this address. */
  start(address: Address): void {
    this.#address = address;
    this.#dial();
  }

  /** Closes the link, and returns the calls that have no answer, in order. */
  stop(): BrokerCall[] {
    this.#address = undefined;
    this.#redial?.cancel();
    this.#redial = undefined;
    this.#link?.close();
    return this.#held.takeAll();
  }

  tick(): void {
    this.#link?.tick();
  }

  /** Only sends wait for a link that is backed up. Other calls are small, and consumers must go on. */
  forward(call: BrokerCall): void {
    const link = this.#link;
    const isSend = call.request.operation.type === 'send';
    if (link?.isOpen && !(isSend && (link.isBackedUp || this.#held.size > 0))) return this.#send(link, call);
    this.#held.hold(call);
    this.#dial();
  }

  /** Takes back a call that is still held, and tells whether it was. One that is on the link is cancelled there. */
  withdraw(call: BrokerCall): boolean {
    if (this.#held.remove(call)) return true;
    const { connection, linkTicket: ticket } = call;
    if (this.#unanswered.get(ticket) === call)
      this.#link?.send({ type: 'cancel', connection: this.#numberOf(connection), ticket });
    return false;
  }

  /** The client has taken this many bytes of messages. Returns how many of them did not come by this link. */
  sent(connection: ClientConnection, bytes: number): number {
    const forwarded = this.#byConnection.get(connection);
    if (!forwarded?.owedBytes || bytes === 0) return bytes;
    const paid = Math.min(bytes, forwarded.owedBytes);
    forwarded.owedBytes -= paid;
    this.#link?.send({ type: 'sent', connection: forwarded.number, bytes: paid });
    return bytes - paid;
  }

  told(connection: ClientConnection, id: number, answer: Relayed): void {
    const number = this.#byConnection.get(connection)?.number;
    if (number && this.#link?.isOpen)
      this.#link.send({ type: 'told', connection: number, id, answer }, answer.body.length);
  }

  /** `calls` are those that the connection had open. */
  closed(connection: ClientConnection, calls: readonly BrokerCall[]): void {
    const forwarded = this.#byConnection.get(connection);
    if (!forwarded) return;
    if (connection.isStateless) {
      this.sent(connection, forwarded.owedBytes);
    } else {
      // The other member will answer only the calls that outlive the connection.
      for (const call of calls)
        if (call.isAbandoned && this.#unanswered.get(call.linkTicket) === call)
          this.#unanswered.take(call.linkTicket);
      if (this.#link?.isOpen) this.#link.send({ type: 'closed', connection: forwarded.number });
    }
    this.#byConnection.delete(connection);
    this.#byNumber.delete(forwarded.number);
  }

  /** This member serves its clients itself now, so what they last said through it will be out of date. */
  forgetClients(): void {
    this.#byConnection.clear();
    this.#byNumber.clear();
  }

  #dial(): void {
    const address = this.#address;
    if (!address || this.#link || this.#redial) return;
    const { clock, peers } = this.#parts;
    this.#link = new LinkEnd(clock, (listener) => peers.link(address, listener), {
      opened: () => this.#opened(),
      receive: (reply) => this.#receive(reply),
      drained: () => this.#sendHeld(),
      closed: () => this.#lost(),
    });
  }

  #opened(): void {
    this.#failedDials = 0;
    if (this.#lostEnds.length > 0) this.#link!.replace(this.#lostEnds);
    for (const { heartbeat } of this.#byNumber.values())
      if (heartbeat) this.#link!.send(heartbeat, heartbeat.bytes);
    this.#sendHeld();
  }

  /** A send that was on the link may end up stored twice, as after a client's retry. */
  #lost(): void {
    const unanswered = this.#unanswered.values().sort((a, b) => a.linkSequence - b.linkSequence);
    // The held calls came later, so they go back in behind the unanswered ones.
    const held = unanswered.length > 0 ? this.#held.takeAll() : [];
    const farEnd = this.#link?.peerId;
    if (farEnd !== undefined && unanswered.length > 0)
      this.#lostEnds = [...this.#lostEnds, farEnd].slice(-MAX_LOST_LINKS);
    this.#link = undefined;
    this.#unanswered = new Tickets();
    for (const forwarded of this.#byConnection.values()) forwarded.owedBytes = 0;
    if (this.#address) this.#redial = this.#parts.clock.after(REDIAL_DELAY_MS, () => this.#dialAgain());
    for (const call of unanswered) {
      const { operation } = call.request;
      if (operation.type === 'pull') call.answer(result(pullAgain(operation)));
      else this.#held.hold(call);
    }
    for (const call of held) this.#held.hold(call);
    if (this.#shard !== undefined && ++this.#failedDials >= MAX_FAILED_DIALS) this.#refuseHeld();
  }

  #refuseHeld(): void {
    const nowMs = this.#parts.clock.monotonicMs();
    for (const call of this.#held.values())
      if (call.mayLandUntilMs <= nowMs && this.#held.remove(call)) call.answer(this.#unreachable);
  }

  #dialAgain(): void {
    this.#redial = undefined;
    if (this.#held.size > 0 || this.#shard === undefined) this.#dial();
  }

  #sendHeld(): void {
    for (const call of this.#held.values()) {
      if (!this.#link?.isOpen || this.#link.isBackedUp) return;
      this.#held.remove(call);
      if (call.isWanted(this.#parts.clock.monotonicMs())) this.#send(this.#link, call);
      // The call may stand for several of a client's, of which the others are still wanted.
      else call.answer({ ...this.#unreachable, isGivenUp: true });
    }
  }

  #send(link: LinkEnd<Request, LinkReply>, call: BrokerCall): void {
    if (this.#unanswered.size >= MAX_UNANSWERED) return call.answer(FULL);
    const { bytes, user, operation, outlivesConnection } = call.request;
    const forwarded = call.connection.isClosed ? undefined : this.#track(call.connection);
    const request: CallRequest = {
      type: 'call',
      connection: forwarded?.number ?? STATELESS,
      ticket: (call.linkTicket = this.#unanswered.add(call)),
      bytes,
      user,
      operation,
      deadlineMs: link.toPeerTime(this.#deadlineOnLink(call)),
      outlivesConnection,
      shard: this.#shard,
    };
    if (forwarded && operation.type === 'leave') forwarded.heartbeat = undefined;
    if (forwarded && operation.type === 'heartbeat')
      forwarded.heartbeat = { ...request, ticket: NO_TICKET, deadlineMs: undefined };
    call.linkSequence = this.#sentCount++;
    link.send(request, bytes);
  }

  /** A send gets no longer than the default, so that a copy on a lost link is soon harmless. */
  #deadlineOnLink(call: BrokerCall): number {
    const { operation, outlivesConnection } = call.request;
    if (operation.type !== 'send' || outlivesConnection) return call.deadline;
    const { clock, maxHoldMs } = this.#parts;
    const limitMs = clock.monotonicMs() + defaultPatienceMs(operation, maxHoldMs());
    return (call.mayLandUntilMs = Math.min(call.deadline, limitMs));
  }

  #track(connection: ClientConnection): Forwarded {
    const known = this.#byConnection.get(connection);
    if (known) return known;
    const forwarded = { number: this.#numberOf(connection), connection, owedBytes: 0, heartbeat: undefined };
    this.#byConnection.set(connection, forwarded);
    if (!connection.isStateless) this.#byNumber.set(forwarded.number, forwarded);
    return forwarded;
  }

  /** The number keeps its sign, which tells the other member what kind of connection it is. */
  #numberOf({ isStateless, number, id }: ClientConnection): number {
    return isStateless ? STATELESS : Math.sign(number) * id;
  }

  #receive(reply: LinkReply): void {
    if (reply.type === 'push') return this.#byNumber.get(reply.connection)?.connection.push(reply.push);
    const call = this.#takeAnswered(reply);
    if (reply.type === 'answer') this.#answer(call, reply.connection, reply.answer);
    else if (call) this.#parts.redirect(call);
  }

  /** The ticket of a closed connection's call is free again, so its late answer must not be taken for another's. */
  #takeAnswered({
    connection: number,
    ticket,
  }: {
    connection: number;
    ticket: number;
  }): BrokerCall | undefined {
    const call = this.#unanswered.get(ticket);
    if (!call || (number !== STATELESS && number !== this.#numberOf(call.connection))) return undefined;
    return this.#unanswered.take(ticket);
  }

  #answer(call: BrokerCall | undefined, number: number, answer: Answer): void {
    const bytes = deliveredBytes(answer);
    if (bytes > 0) {
      const forwarded = call && this.#byConnection.get(call.connection);
      if (forwarded) forwarded.owedBytes += bytes;
      else this.#link?.send({ type: 'sent', connection: number, bytes });
    }
    if (this.#shard === undefined) return call?.answer(answer, true);
    if (answer.type === 'result' || !answer.isCutOff) return call?.answer(answer);
    // It is that member which is cut off, not this one. The shard's address may lead to another.
    call?.answer({ ...answer, isCutOff: undefined });
    this.#link?.close();
  }
}
