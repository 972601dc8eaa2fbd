import type { Socket } from 'node:net';
import type { Address } from '../../control/settings.ts';
import type { BufferPool } from '../../io/buffer-pool.ts';
import type { BufferSweeper } from '../../io/buffer-sweeper.ts';
import type { HeldBytes } from '../../io/held-bytes.ts';
import { Tickets } from '../../io/tickets.ts';
import { TurnBatch } from '../../io/turn-batch.ts';
import { pullAgain } from '../model/client-calls.ts';
import type { LocatedPull } from '../model/client-calls.ts';
import { failure, toFailure } from '../model/failure.ts';
import type { Failure } from '../model/failure.ts';
import { countLocated } from '../model/located.ts';
import type { Located } from '../model/located.ts';
import type { LocatedReader } from '../model/located-reader.ts';
import { UNSIGNED_USER, deliveredBytes, result } from '../model/messages.ts';
import type { Answer, Operation, Push, Request } from '../model/messages.ts';
import { HELD_BUNDLE_BYTES, bundleSends, checkSendSize } from '../model/send-bundle.ts';
import type { Stored } from '../model/send-bundle.ts';
import type { ClientEnd, AdvertisedShard } from './codec.ts';
import { RequestCode, ResponseCode } from './codes.ts';
import { writeFailure } from './failure-codes.ts';
import { FrameSocket } from './frame-socket.ts';
import type { FrameListener } from './frame-socket.ts';
import { Flag, MAX_CLIENT_HEADER_BYTES, decodeCommand, encodeHead } from './frame.ts';
import type { Addressing, Command, Content } from './frame.ts';
import { encodeHost, formatAddress } from './host.ts';
import type { Intake, Sender } from './intake.ts';
import { LateCalls } from './late-calls.ts';
import { OldMasterRelay } from './old-master-relay.ts';
import type { RelayHost } from './old-master-relay.ts';
import { deadlineOf, outlivesConnection } from './patience.ts';
import { writePush } from './pushes.ts';
import { Reconnects } from './reconnects.ts';
import { readRequest, writeAnswer } from './requests.ts';
import type { OpenSends, SendAnswers } from './send-answers.ts';
import { SendBundler } from './send-bundler.ts';
import { isSendCode } from './send-header.ts';
import type { SendHeader } from './send-header.ts';
import { readSend } from './send-requests.ts';
import type { SendRequest } from './send-requests.ts';
import type { Wire } from './transport.ts';

const IDLE_TIMEOUT_MS = 120_000;
/** With this much unsent, a connection is not read and gets no pushes until its client has taken its answers. */
const MAX_UNSENT_BYTES = 4 * 1024 * 1024;
/** A connection that is closed over a failure stays open this long, so that the client's retries learn the cause. */
const CLOSING_DELAY_MS = 200;

const GO_AWAY = { code: ResponseCode.goAway, remark: 'reconnect, to reach another IO thread' };
const RELAY_LOST = failure('Unavailable', 'the connection to the master was lost');

export interface ConnectionHost extends RelayHost {
  readonly advertised: Record<'internal' | 'external', AdvertisedShard>;
  readonly sendAnswers: Record<'internal' | 'external', SendAnswers>;
  /** All the connections of a thread read their sends with this one. */
  readonly sendHeader: SendHeader;
  /** This lends the memory of large frames and of bundles. A frame that is not a send is never given back. */
  readonly sendBuffers: BufferPool;
  readonly maxBundleBytes: number;
  readonly held: HeldBytes;
  readonly sweeper: BufferSweeper;
  readonly reader: LocatedReader;
  /** Returns the user who made the request, or throws a Refusal. */
  identify(command: Command | SendHeader, isSecure: boolean): string;
  intakeOf(user: string): Intake;
  submit(request: Request): void;
  closed(connection: Connection, error: Error | undefined, isByClient: boolean): void;
}

interface OpenCall {
  readonly command: Command;
  readonly frame: Buffer;
  readonly user: string;
  readonly operation: Operation;
}

interface OpenBundle extends OpenSends {
  readonly bytes: number;
  readonly records: Uint8Array;
}

interface RefusedSend extends Addressing {
  readonly failure: Failure;
}

type Decoded = Command | SendRequest | RefusedSend;

/** Serves one client's connection. It turns requests into calls, and stops reading while too many of those are open. */
export class Connection implements Sender, FrameListener<Decoded> {
  readonly id: number;
  readonly reconnects = new Reconnects();
  openCalls = 0;
  openBytes = 0;
  readonly #host: ConnectionHost;
  readonly #client: FrameSocket<Decoded>;
  readonly #wire: Wire;
  readonly #clientEnd: ClientEnd;
  readonly #open = new Tickets<OpenCall | OpenBundle>();
  readonly #calls = new LateCalls((call) => this.#host.submit(call));
  readonly #sends = new SendBundler((sends, frameBytes) => this.#submitSends(sends, frameBytes));
  readonly #closings = new TurnBatch<void>(() => this.regulate());
  /** The user of its latest signed request decides whose room its requests take. */
  #user = UNSIGNED_USER;
  #intake: Intake;
  #frames = 0;
  /** The core counts these bytes of messages against this connection's credit until they are written. */
  #owedBytes = 0;
  #wasReset = false;
  #isDraining = false;
  #relay: OldMasterRelay | undefined;
  #wasUnsigned = false;
  #isExternal: boolean;

  constructor(id: number, wire: Wire, host: ConnectionHost, isExternal: boolean) {
    this.#isExternal = isExternal;
    const { socket } = wire;
    const address = { host: socket.remoteAddress ?? '0.0.0.0', port: socket.remotePort ?? 0 };
    this.id = id;
    this.#host = host;
    this.#intake = host.intakeOf(this.#user);
    this.#wire = wire;
    this.#clientEnd = { bornHost: encodeHost(address), address: formatAddress(address) };
    this.#client = new FrameSocket(socket, this, host.stages, host.sendBuffers);
    socket.setTimeout(IDLE_TIMEOUT_MS, () => this.reset());
  }

  get socket(): Socket {
    return this.#client.socket;
  }

  get arrivingBytes(): number {
    return this.#client.arrivingBytes;
  }

  get partialBytes(): number {
    return this.#client.partialBytes;
  }

  get #advertised(): AdvertisedShard {
    return this.#isExternal ? this.#host.advertised.external : this.#host.advertised.internal;
  }

  answer(ticket: number, given: Answer): void {
    this.#owedBytes += deliveredBytes(given);
    const pulled = given.type === 'result' ? (given.value as LocatedPull | undefined) : undefined;
    const answer = pulled?.located ? this.#withMessages(pulled) : given;
    if (!answer) return this.#askCoreToRead(ticket, pulled!.located);
    const call = this.#close(ticket);
    if (!call) return;
    if (answer.type === 'failure' && answer.isCutOff && this.reconnects.shouldClose())
      setTimeout(() => this.drain(), CLOSING_DELAY_MS);
    if ('opaques' in call) this.#respondToSends(call, answer);
    else if (!isUnsafeToSend(call.operation, answer)) this.#respond(call.command, answer);
  }

  /** Takes a request to a master of release 0.1. */
  redirect(ticket: number, master: Address): void {
    const call = this.#open.get(ticket);
    if (!call || 'opaques' in call) return;
    this.#relay ??= new OldMasterRelay(this.#host, master, {
      socket: this.#client,
      isExternal: this.#isExternal,
      done: (done) => this.#close(done),
      flowed: (bytes) => this.flowed(bytes),
      lost: (relay) => relay === this.#relay && this.endRelay(),
    });
    this.#relay.forward(ticket, call.command, call.frame);
  }

  endRelay(): void {
    const tickets = this.#relay?.close() ?? [];
    this.#relay = undefined;
    for (const ticket of tickets) {
      const operation = operationOf(this.#open.get(ticket));
      this.answer(ticket, operation?.type === 'pull' ? result(pullAgain(operation)) : RELAY_LOST);
    }
  }

  push(push: Push): void {
    if (this.#client.unsentBytes <= MAX_UNSENT_BYTES) this.#client.write(writePush(push, this.#advertised));
  }

  /** Stops reading, and closes the connection once all its requests but pulls are answered. */
  drain(): void {
    this.#isDraining = true;
    this.regulate();
  }

  reset(): void {
    this.#wasReset = true;
    this.#wire.reset();
  }

  decode(frame: Buffer): Decoded {
    const { sendHeader } = this.#host;
    if (sendHeader.scan(frame)) return this.#readSend(sendHeader, sendHeader);
    const command = decodeCommand(frame, MAX_CLIENT_HEADER_BYTES);
    if (!isSendCode(command.code) || command.flag & Flag.response) return command;
    return this.#readSend(sendHeader.adopt(command), command);
  }

  take(request: Decoded, frame: Buffer): void {
    this.#frames++;
    if ('messages' in request) return this.#send(request, frame.length);
    if ('failure' in request) return this.#write(request, writeFailure(request.failure));
    // The core gets a connection's requests in their order.
    this.#sends.flush();
    this.#request(request, frame);
  }

  taken(): void {
    // The rest of a frame that has begun is on its way, and more sends are likely to follow it.
    if (this.partialBytes > 0) this.#sends.flushAtTurnEnd();
    else this.#sends.flush();
  }

  flowed(bytes: number): void {
    this.#host.sweeper.note(bytes);
    this.regulate();
  }

  closed(error: Error | undefined): void {
    const host = this.#host;
    this.#sends.flush();
    this.#calls.close();
    this.#relay?.close();
    host.held.set(this.socket, 0);
    this.#intake.release(this);
    host.closed(this, error, !this.#wasReset);
  }

  #readSend(header: SendHeader, signed: Command | SendHeader): SendRequest | RefusedSend {
    try {
      const user = this.#host.identify(signed, this.#wire.isSecure);
      const send = readSend(header, user, this.#clientEnd.bornHost);
      checkSendSize(send.messages);
      return send;
    } catch (error) {
      const { binary, code, language, version, opaque, flag } = header;
      return { binary, code, language, version, opaque, flag, failure: toFailure(error) };
    }
  }

  #send(send: SendRequest, frameBytes: number): void {
    if (send.user === UNSIGNED_USER) this.#noteUnsigned();
    this.#noteRead(send.user, frameBytes);
    if (this.reconnects.shouldGoAway(send)) return this.#write(send, GO_AWAY);
    this.openCalls++;
    this.openBytes += frameBytes;
    const heldBytes = this.#intake.holdBack.cause ? HELD_BUNDLE_BYTES : Infinity;
    this.#sends.add(send, frameBytes, Math.min(heldBytes, this.#host.maxBundleBytes));
  }

  #submitSends(sends: readonly SendRequest[], frameBytes: number): void {
    const first = sends[0]!;
    const { binary, language, flag, user } = first;
    const { sendBuffers } = this.#host;
    const bundle = bundleSends(first, sends, (size) => sendBuffers.takeUnshared(size));
    // Only the records are kept from here on. Those of a batch of small messages are larger than its frame.
    for (const { messages } of sends) sendBuffers.recycle(messages[0]!.body);
    const bytes = Math.max(frameBytes, bundle.records.length);
    this.openBytes += bytes - frameBytes;
    const opaques = sends.map(({ opaque }) => opaque);
    const ticket = this.#open.add({
      binary,
      language,
      flag,
      opaques,
      messageCounts: bundle.messageCounts,
      bytes,
      records: bundle.records,
    });
    this.#submit(ticket, first, user, bundle, bytes);
  }

  #request(command: Command, frame: Buffer): void {
    if (command.flag & Flag.response) return this.#response(command, frame);
    // A follower of release 0.1 sends this first, for a client that came to its external listener.
    if (command.code === RequestCode.fromOutside && command.flag & Flag.oneway)
      return void (this.#isExternal = true);
    let user, operation;
    try {
      user = this.#host.identify(command, this.#wire.isSecure);
      operation = readRequest(command, this.#clientEnd, this.#advertised);
    } catch (error) {
      return this.#respond(command, toFailure(error));
    }
    if (user === UNSIGNED_USER && operation.type !== 'route') this.#noteUnsigned();
    this.#noteRead(user, frame.length);
    this.reconnects.note(operation);
    this.openCalls++;
    this.openBytes += frame.length;
    if (operation.type === 'pull') Object.assign(operation, { offer: this.#host.reader.offer() });
    this.#submit(this.#open.add({ command, frame, user, operation }), command, user, operation, frame.length);
  }

  /** Reads the messages that the core has only located. It returns nothing if this thread cannot. */
  #withMessages(pulled: LocatedPull): Answer | undefined {
    const found = this.#host.reader.read(pulled.topic, pulled.located);
    return found && result(Object.assign(found, pulled));
  }

  #askCoreToRead(ticket: number, located: Located): void {
    // Nothing is written for this answer, so nothing else would give its credit back.
    this.#closings.add();
    const call = this.#open.get(ticket);
    if (!call || 'opaques' in call || call.operation.type !== 'pull') return;
    const handedBackCount = countLocated(located);
    const pull = { ...call.operation, handedBackCount, offer: undefined, commitOffset: undefined };
    this.#submit(ticket, call.command, call.user, pull, call.frame.length);
  }

  #submit(ticket: number, request: Addressing, user: string, operation: Operation, bytes: number): void {
    this.#calls.submit({
      type: 'call',
      connection: this.id,
      ticket,
      bytes,
      user,
      operation,
      deadlineMs: deadlineOf(request, operation),
      outlivesConnection: outlivesConnection(request, operation),
    });
  }

  #noteRead(user: string, bytes: number): void {
    if (user !== this.#user && user !== UNSIGNED_USER) {
      this.#user = user;
      this.#intake.release(this);
      this.#intake = this.#host.intakeOf(user);
    }
    this.#intake.noteRead(bytes);
  }

  /** Takes the client's answer to a question of the master's. */
  #response({ opaque: id, code, remark, fields: given, body }: Command, frame: Buffer): void {
    if (this.#relay) return this.#relay.master.write(frame);
    // The decoder of a link refuses this key, and would close the link that all forwarded clients share.
    const fields = Object.fromEntries(Object.entries(given).filter(([name]) => name !== '__proto__'));
    this.#host.submit({ type: 'told', connection: this.id, id, answer: { code, remark, fields, body } });
  }

  #noteUnsigned(): void {
    if (!this.#wasUnsigned) this.#host.submit({ type: 'unsigned', host: this.socket.remoteAddress ?? '' });
    this.#wasUnsigned = true;
  }

  #close(ticket: number): OpenCall | OpenBundle | undefined {
    const call = this.#open.take(ticket);
    if (!call) return undefined;
    const isBundle = 'opaques' in call;
    this.openCalls -= isBundle ? call.opaques.length : 1;
    this.openBytes -= isBundle ? call.bytes : call.frame.length;
    // A call that gets no answer causes no write, which is what otherwise resumes a paused connection.
    if ((isBundle ? call : call.command).flag & Flag.oneway || this.socket.isPaused()) this.#closings.add();
    return call;
  }

  #respond(request: Command, answer: Answer): void {
    if (!(request.flag & Flag.oneway)) this.#write(request, writeAnswer(request, answer, this.#advertised));
  }

  #respondToSends(sends: OpenBundle, answer: Answer): void {
    if (answer.type === 'result') this.#intake.holdBack.note(answer.value as Stored);
    // Only these answers show that the core is done with the records.
    if (answer.type === 'result' || answer.isOverload) this.#host.sendBuffers.recycle(sends.records);
    if (sends.flag & Flag.oneway) return;
    const answers = this.#host.sendAnswers[this.#isExternal ? 'external' : 'internal'];
    this.#client.writeMany(answers.encode(sends, answer), sends.opaques.length);
  }

  #write({ binary, opaque, flag }: Addressing, content: Content): void {
    if (!(flag & Flag.oneway))
      this.#client.write(encodeHead(binary, opaque, Flag.response, content), content.body);
  }

  #returnCredit(): void {
    const bytes = this.#owedBytes;
    this.#owedBytes = 0;
    if (bytes > 0) this.#host.submit({ type: 'sent', connection: this.id, bytes });
  }

  regulate(): void {
    const { socket, unsentBytes, partialBytes } = this.#client;
    if (socket.destroyed) return;
    if (unsentBytes === 0) this.#returnCredit();
    const isBackedUp = unsentBytes > MAX_UNSENT_BYTES;
    const mayRead = this.#intake.mayRead(this, this.#frames);
    const isPaused = isBackedUp || !mayRead || this.#isDraining;
    this.#client.setPaused(isPaused);
    this.#calls.setPaused(isPaused);
    this.#relay?.master.setPaused(isBackedUp);
    this.#host.held.set(socket, partialBytes + unsentBytes);
    if (this.#isDraining && unsentBytes === 0 && this.#hasOnlyPullsOpen()) this.reset();
  }

  #hasOnlyPullsOpen(): boolean {
    return this.#open.values().filter((call) => operationOf(call)?.type === 'pull').length === this.openCalls;
  }
}

function operationOf(call: OpenCall | OpenBundle | undefined): Operation | undefined {
  return call && 'operation' in call ? call.operation : undefined;
}

/**
 * Java 4.9 takes any error for "no offset" and then skips its backlog, so a passing fault gets no answer and times out.
 */
function isUnsafeToSend(operation: Operation, answer: Answer): boolean {
  if (operation.type !== 'committed' || answer.type !== 'failure') return false;
  return answer.cause === 'Unavailable' || answer.cause === 'Internal';
}
