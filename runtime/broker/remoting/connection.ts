import type { Socket } from 'node:net';
import type { Address } from '../../control/settings.ts';
import type { BufferSweeper } from '../../io/buffer-sweeper.ts';
import type { HeldBytes } from '../../io/held-bytes.ts';
import { Tickets } from '../../io/tickets.ts';
import { TurnBatch } from '../../io/turn-batch.ts';
import type { StageTimes } from '../../metrics/stages.ts';
import { pullAgain } from '../model/client-calls.ts';
import { failure, toFailure } from '../model/failure.ts';
import { UNSIGNED_USER, deliveredBytes, result } from '../model/messages.ts';
import type { Answer, Operation, Push, Request } from '../model/messages.ts';
import type { Peer, AdvertisedShard } from './codec.ts';
import { RequestCode, ResponseCode } from './codes.ts';
import { FrameSocket } from './frame-socket.ts';
import { Flag, MAX_CLIENT_HEADER_BYTES, encodeCommand, encodeHead } from './frame.ts';
import type { Command } from './frame.ts';
import { encodeHost, formatAddress } from './host.ts';
import type { Intake, Sender } from './intake.ts';
import { writePush } from './pushes.ts';
import { readRequest, writeAnswer } from './requests.ts';
import type { Wire } from './transport.ts';

const IDLE_TIMEOUT_MS = 120_000;
/** Past any of these, the connection is not read until it has caught up. */
const MAX_UNSENT_BYTES = 4 * 1024 * 1024;
const MAX_OPEN_BYTES = 32 * 1024 * 1024;
const MAX_OPEN_CALLS = 32_768;
const REDIAL_DELAY_MS = 100;
/** Each may store a send once more. Failed dials count too, and a master is given up well within these. */
const MAX_RECALLS = 20;

/** Java clients after 5.3.1 reconnect on GO_AWAY, and repeat the request once. Any other fails it. */
const LAST_VERSION_WITHOUT_GO_AWAY = 475;
/** That one repeat must not meet a second GO_AWAY. */
const MIN_AGE_TO_MOVE_MS = 3000;
/** A client's retries get the cause first. */
const PARTING_DELAY_MS = 200;

const MASTER_UNREACHABLE = failure(
  'Unavailable',
  'this member cannot reach the master; a send may or may not be stored',
);

export interface ConnectionHost {
  readonly advertised: Record<'internal' | 'external', AdvertisedShard>;
  readonly stages: StageTimes;
  readonly held: HeldBytes;
  readonly intake: Intake;
  readonly sweeper: BufferSweeper;
  /** Returns whose request it is, or throws a Refusal. */
  identify(command: Command, isSecure: boolean): string;
  dialMember(address: Address): Socket;
  submit(request: Request): void;
  closed(connection: Connection, error: Error | undefined, isByClient: boolean): void;
}

interface OpenCall {
  readonly command: Command;
  readonly frame: Buffer;
  readonly user: string;
  readonly operation: Operation;
  recalls: number;
}

/** One client's connection. It keeps each request until it is answered, so that it can be taken to another master. */
export class Connection implements Sender {
  readonly id: number;
  openBytes = 0;
  readonly #host: ConnectionHost;
  readonly #client: FrameSocket;
  readonly #wire: Wire;
  readonly #peer: Peer;
  readonly #open = new Tickets<OpenCall>();
  /** The tickets of forwarded calls, by request id. */
  readonly #forwarded = new Map<number, number>();
  /** A connection to the master for this client alone, so that request ids and group notices pass unchanged. */
  #upstream: FrameSocket | undefined;
  readonly #closings = new TurnBatch<void>(() => this.regulate());
  #frames = 0;
  /** The bytes of messages that the core counts against this connection's credit until they are written. */
  #owedBytes = 0;
  #wasReset = false;
  #isParting = false;
  #draining = false;
  readonly #openedAtMs = performance.now();
  #shouldMove = false;
  /** A consumer that reconnects is out of its group until its next heartbeat. */
  #isConsumer = false;
  #wasUnsigned = false;
  #isExternal: boolean;

  constructor(id: number, wire: Wire, host: ConnectionHost, isExternal: boolean) {
    this.#isExternal = isExternal;
    const { socket } = wire;
    const address = { host: socket.remoteAddress ?? '0.0.0.0', port: socket.remotePort ?? 0 };
    this.id = id;
    this.#host = host;
    this.#wire = wire;
    this.#peer = { bornHost: encodeHost(address), address: formatAddress(address) };
    this.#client = new FrameSocket(
      socket,
      {
        command: (command, frame) => this.#request(command, frame),
        flowed: (bytes) => this.#flowed(bytes),
        closed: (error) => {
          this.#dropUpstream();
          host.held.set(socket, 0);
          host.intake.release(this);
          host.closed(this, error, !this.#wasReset);
        },
      },
      host.stages,
      MAX_CLIENT_HEADER_BYTES,
    );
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

  answer(ticket: number, answer: Answer): void {
    const call = this.#close(ticket);
    this.#owedBytes += deliveredBytes(answer);
    if (!call) return;
    const { command, operation } = call;
    if (answer.type === 'failure' && answer.isCutOff) this.#sendElsewhere();
    if (!isUnsafeToSend(operation, answer)) this.#respond(command, answer);
  }

  forward(ticket: number, master: Address): void {
    const call = this.#open.get(ticket);
    if (!call) return;
    const { opaque, flag } = call.command;
    this.#upstream ??= this.#dial(master);
    this.#upstream.write(call.frame);
    if (flag & Flag.oneway) return void this.#close(ticket);
    // A client that reuses a request id cannot tell the answers apart either.
    this.#close(this.#forwarded.get(opaque) ?? 0);
    this.#forwarded.set(opaque, ticket);
  }

  /** Takes forwarded calls back from a master that has gone. */
  recall(): void {
    const tickets = [...this.#forwarded.values()];
    this.#dropUpstream();
    for (const ticket of tickets) {
      const call = this.#open.get(ticket);
      if (call?.operation.type === 'pull') this.answer(ticket, result(pullAgain(call.operation)));
      else if (call && ++call.recalls > MAX_RECALLS) this.answer(ticket, MASTER_UNREACHABLE);
      else this.#submit(ticket);
    }
  }

  push(push: Push): void {
    if (this.#client.unsentBytes <= MAX_UNSENT_BYTES) this.#client.write(writePush(push, this.#advertised));
  }

  askToReconnect(): void {
    this.#shouldMove = true;
  }

  /** Reads no more, and closes once all but its pulls are answered. */
  drain(): void {
    this.#draining = true;
    this.regulate();
  }

  reset(): void {
    this.#wasReset = true;
    this.#wire.reset();
  }

  #request(command: Command, frame: Buffer): void {
    this.#frames++;
    if (command.flag & Flag.response) return this.#response(command, frame);
    if (command.code === RequestCode.fromOutside && command.flag & Flag.oneway)
      return void (this.#isExternal = true);
    let user, operation;
    try {
      user = this.#host.identify(command, this.#wire.isSecure);
      operation = readRequest(command, this.#peer, this.#advertised);
    } catch (error) {
      return this.#respond(command, toFailure(error));
    }
    if (user === UNSIGNED_USER && operation.type !== 'route') this.#noteUnsigned();
    this.#isConsumer ||=
      operation.type === 'pull' || (operation.type === 'heartbeat' && operation.memberships.length > 0);
    if (this.#shouldMove && operation.type === 'send' && this.#canMove(command))
      return this.#sendAway(command);
    this.openBytes += frame.length;
    this.#submit(this.#open.add({ command, frame, user, operation, recalls: 0 }));
  }

  /** The answer to a question of the master's. */
  #response({ opaque: id, code, remark, fields, body }: Command, frame: Buffer): void {
    if (this.#upstream) this.#upstream.write(frame);
    else this.#host.submit({ type: 'told', connection: this.id, id, answer: { code, remark, fields, body } });
  }

  #noteUnsigned(): void {
    if (!this.#wasUnsigned) this.#host.submit({ type: 'unsigned', host: this.socket.remoteAddress ?? '' });
    this.#wasUnsigned = true;
  }

  /** The shard's address may lead to a new master by now, and no client closes a connection over an error code. */
  #sendElsewhere(): void {
    if (this.#isParting || performance.now() - this.#openedAtMs < MIN_AGE_TO_MOVE_MS) return;
    this.#isParting = true;
    setTimeout(() => this.drain(), PARTING_DELAY_MS);
  }

  #canMove({ version, flag }: Command): boolean {
    const isOldEnough = performance.now() - this.#openedAtMs > MIN_AGE_TO_MOVE_MS;
    return (
      version > LAST_VERSION_WITHOUT_GO_AWAY && !(flag & Flag.oneway) && !this.#isConsumer && isOldEnough
    );
  }

  #sendAway({ binary, opaque }: Command): void {
    this.#shouldMove = false;
    const content = { code: ResponseCode.goAway, remark: 'reconnect, to reach another IO thread' };
    this.#client.write(encodeCommand(binary, opaque, Flag.response, content));
  }

  #submit(ticket: number): void {
    const call = this.#open.get(ticket);
    if (!call) return;
    this.#host.submit({
      type: 'call',
      connection: this.id,
      ticket,
      bytes: call.frame.length,
      user: call.user,
      operation: call.operation,
    });
  }

  #close(ticket: number): OpenCall | undefined {
    const call = this.#open.take(ticket);
    if (!call) return undefined;
    this.openBytes -= call.frame.length;
    // A call that gets no answer causes no write, which is what otherwise resumes a paused connection.
    if (call.command.flag & Flag.oneway || this.socket.isPaused()) this.#closings.add();
    return call;
  }

  #respond(request: Command, answer: Answer): void {
    if (request.flag & Flag.oneway) return;
    const content = writeAnswer(request, answer, this.#advertised);
    this.#client.write(encodeHead(request.binary, request.opaque, Flag.response, content), content.body);
  }

  #returnCredit(): void {
    const bytes = this.#owedBytes;
    this.#owedBytes = 0;
    if (bytes > 0) this.#host.submit({ type: 'sent', connection: this.id, bytes });
  }

  #dial(master: Address): FrameSocket {
    const upstream: FrameSocket = new FrameSocket(
      this.#host.dialMember(master),
      {
        command: ({ flag, opaque }, frame) => {
          this.#client.write(frame);
          if (!(flag & Flag.response)) return;
          this.#close(this.#forwarded.get(opaque) ?? 0);
          this.#forwarded.delete(opaque);
        },
        flowed: (bytes) => this.#flowed(bytes),
        closed: () => setTimeout(() => this.#upstream === upstream && this.recall(), REDIAL_DELAY_MS),
      },
      this.#host.stages,
    );
    if (this.#isExternal)
      upstream.write(encodeCommand(false, 0, Flag.oneway, { code: RequestCode.fromOutside }));
    return upstream;
  }

  #dropUpstream(): void {
    this.#upstream?.socket.destroy();
    this.#upstream = undefined;
    this.#forwarded.clear();
  }

  #flowed(bytes: number): void {
    this.#host.sweeper.note(bytes);
    this.regulate();
  }

  regulate(): void {
    const { socket, unsentBytes, partialBytes } = this.#client;
    if (socket.destroyed) return;
    if (unsentBytes === 0) this.#returnCredit();
    const isBackedUp = unsentBytes > MAX_UNSENT_BYTES;
    const isFull =
      this.#open.size > MAX_OPEN_CALLS ||
      this.openBytes + (this.#upstream?.unsentBytes ?? 0) > MAX_OPEN_BYTES;
    const mayRead = this.#host.intake.mayRead(this, this.#frames);
    this.#client.setPaused(isBackedUp || isFull || !mayRead || this.#draining);
    this.#upstream?.setPaused(isBackedUp);
    this.#host.held.set(socket, partialBytes + unsentBytes);
    if (
      this.#draining &&
      unsentBytes === 0 &&
      this.#open.values().every((call) => call.operation.type === 'pull')
    ) {
      this.reset();
    }
  }
}

/** Java 4.9 takes any error for "no offset" and then skips its backlog, so a passing fault is left to time out. */
function isUnsafeToSend(operation: Operation, answer: Answer): boolean {
  if (operation.type !== 'committed' || answer.type !== 'failure') return false;
  return answer.cause === 'Unavailable' || answer.cause === 'Internal';
}
