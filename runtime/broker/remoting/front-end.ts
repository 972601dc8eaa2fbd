import type { Socket } from 'node:net';
import type { Listener } from '../../control/pod-config.ts';
import { BrokerSettings } from '../../control/settings.ts';
import type { Address, Settings } from '../../control/settings.ts';
import { BufferPool } from '../../io/buffer-pool.ts';
import type { BufferSweeper } from '../../io/buffer-sweeper.ts';
import type { EqualShares } from '../../io/equal-shares.ts';
import { HeldBytes } from '../../io/held-bytes.ts';
import { warnRarely } from '../../logging/logger.ts';
import type { FrontEnd, FrontEndContext } from '../../io/service.ts';
import type { StageTimes } from '../../metrics/stages.ts';
import { Refusal } from '../model/failure.ts';
import type { LocatedReader } from '../model/located-reader.ts';
import { UNSIGNED_USER } from '../model/messages.ts';
import type { Reply, Request } from '../model/messages.ts';
import { planMemory } from '../model/memory-plan.ts';
import { MAX_BUNDLE_BYTES } from '../model/send-bundle.ts';
import { shareOf } from '../model/shares.ts';
import { describeShard } from './codec.ts';
import { RequestCode } from './codes.ts';
import { Connection } from './connection.ts';
import type { ConnectionHost } from './connection.ts';
import type { Command } from './frame.ts';
import { type Intake, createIntakes } from './intake.ts';
import { Keyring } from './keyring.ts';
import { SendAnswers } from './send-answers.ts';
import { SendHeader } from './send-header.ts';
import { identifySigner } from './signature.ts';
import type { Transport } from './transport.ts';

const DRAIN_LIMIT_MS = 3000;
/** The scheduler takes or refuses a bundle whole, so a bundle stays within this share of its cap. */
const BUNDLE_SHARE_OF_CAP = 1 / 16;
/** Less than this is quicker to copy to another thread than to hand over. */
const MIN_HANDED_OVER_BYTES = 16 * 1024;

/**
 * Serves RocketMQ's remoting protocol on one IO thread. The name service's port and the broker's take the same
 * requests.
 */
export class RemotingFrontEnd implements FrontEnd<Reply>, ConnectionHost {
  readonly stages: StageTimes;
  readonly held: HeldBytes;
  readonly sweeper: BufferSweeper;
  readonly reader: LocatedReader;
  readonly sendHeader = new SendHeader();
  readonly sendBuffers: BufferPool;
  advertised!: ConnectionHost['advertised'];
  sendAnswers!: ConnectionHost['sendAnswers'];
  maxBundleBytes!: number;
  readonly #context: FrontEndContext<Request>;
  readonly #shardName: string;
  readonly #transport: Transport;
  readonly #intakes: EqualShares<Intake>;
  #shares = new Map<string, string>();
  #keys: Record<string, string>;
  keyring!: Keyring;
  readonly #connections = new Map<number, Connection>();
  settings!: BrokerSettings;
  #lastId = 0;
  readonly #warn: (cause: string) => void;
  #onDrained: (() => void) | undefined;

  constructor(
    context: FrontEndContext<Request>,
    shardName: string,
    keys: Record<string, string>,
    { transport, reader }: { transport: Transport; reader: LocatedReader },
  ) {
    this.stages = context.stages;
    this.#warn = warnRarely(context.log, 'closed a client connection');
    this.held = new HeldBytes(context.limits.memoryBytes, () =>
      this.#warn('unfinished frames and unread answers hold too much memory'),
    );
    const { intake } = planMemory(context.limits.memoryBytes);
    this.#intakes = createIntakes(intake);
    // All the sends that are open may be answered in one turn.
    this.sendBuffers = new BufferPool(intake);
    this.sweeper = context.sweeper;
    this.reader = reader;
    this.#context = context;
    this.#shardName = shardName;
    this.#keys = keys;
    this.#transport = transport;
    this.configure(context.config.settings);
  }

  get sockets(): Iterable<Socket> {
    return this.#connections.values().map(({ socket }) => socket);
  }

  get connectionCount(): number {
    return this.#connections.size + this.#transport.handshakes;
  }

  configure(settings: Settings): void {
    this.settings = BrokerSettings.parse(settings);
    this.#keys = this.settings.auth.keys ?? this.#keys;
    this.keyring = new Keyring(this.settings.auth.users, this.#keys);
    this.#shares = new Map(this.settings.auth.users.map(({ name, tenant }) => [name, shareOf(name, tenant)]));
    const names = { clusterName: this.#context.config.clusterName, shardName: this.#shardName };
    this.advertised = {
      internal: describeShard(names, this.settings, false),
      external: describeShard(names, this.settings, true),
    };
    this.sendAnswers = {
      internal: new SendAnswers(this.advertised.internal),
      external: new SendAnswers(this.advertised.external),
    };
    this.maxBundleBytes = Math.min(
      MAX_BUNDLE_BYTES,
      this.settings.scheduler.maxQueueBytes * BUNDLE_SHARE_OF_CAP,
    );
  }

  adopt(socket: Socket, listener: Listener): void {
    this.#transport.accept(socket, (wire) => {
      this.#lastId = (this.#lastId + 1) >>> 0 || 1;
      this.#connections.set(this.#lastId, new Connection(this.#lastId, wire, this, listener === 'external'));
      wire.socket.resume();
    });
  }

  receive(reply: Reply): void {
    const connection = this.#connections.get(reply.connection);
    if (reply.type === 'answer') connection?.answer(reply.ticket, reply.answer);
    else if (reply.type === 'redirect') connection?.redirect(reply.ticket, reply.master);
    else if (reply.type === 'masterGone') connection?.endRelay();
    else connection?.push(reply.push);
  }

  rebalance(): void {
    for (const connection of this.#connections.values()) connection.reconnects.request();
  }

  async drain(): Promise<void> {
    if (this.#connections.size === 0) return;
    const limit = setTimeout(
      () => this.#connections.forEach((connection) => connection.reset()),
      DRAIN_LIMIT_MS,
    );
    await new Promise<void>((resolve) => {
      this.#onDrained = resolve;
      for (const connection of this.#connections.values()) connection.drain();
    });
    clearTimeout(limit);
  }

  identify(command: Command | SendHeader, isSecure: boolean): string {
    const { auth, tlsMode } = this.settings;
    if (tlsMode === 'Required' && !isSecure)
      throw new Refusal('Forbidden', 'this cluster takes only TLS connections (spec.tls.mode)');
    // Anyone may look up a route, as on a RocketMQ name server, because clients report a refused lookup as a missing
    // topic.
    return command.code === RequestCode.route
      ? UNSIGNED_USER
      : identifySigner(command, auth.mode, this.keyring);
  }

  intakeOf(user: string): Intake {
    return this.#intakes.of(this.shareOf(user));
  }

  shareOf(user: string): string {
    return this.#shares.get(user) ?? user;
  }

  dialMember(address: Address): Socket {
    return this.#transport.dialMember(address);
  }

  submit(request: Request): void {
    const records = request.type === 'call' && request.operation.type === 'send' && request.operation.records;
    const isHandedOver = records && records.length >= MIN_HANDED_OVER_BYTES;
    this.#context.submit(request, isHandedOver ? (records.buffer as ArrayBuffer) : undefined);
  }

  closed({ id }: Connection, error: Error | undefined, isByClient: boolean): void {
    // A system error only means that the client has gone, so it is not logged.
    if (error && !('syscall' in error))
      this.#warn(`it does not speak RocketMQ's remoting protocol: ${error.message}`);
    this.#connections.delete(id);
    this.submit({ type: 'closed', connection: id, isByClient });
    if (this.#connections.size === 0) this.#onDrained?.();
  }
}
