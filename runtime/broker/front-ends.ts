import type { Socket } from 'node:net';
import type { Listener } from '../control/pod-config.ts';
import type { Settings } from '../control/settings.ts';
import type { FrontEnd, FrontEndContext } from '../io/service.ts';
import { isGrpcConnection } from './model/messages.ts';
import type { Reply, Request } from './model/messages.ts';
import type { GrpcFrontEnd } from './grpc/front-end.ts';
import type { RemotingFrontEnd } from './remoting/front-end.ts';
import type { Transport } from './remoting/transport.ts';

/** Both protocols on one IO thread. gRPC's libraries take memory, so they are loaded for its first client. */
export class FrontEnds implements FrontEnd<Reply> {
  readonly #context: FrontEndContext<Request>;
  readonly #remoting: RemotingFrontEnd;
  readonly #transport: Transport;
  #loading: Promise<GrpcFrontEnd> | undefined;
  #grpc: GrpcFrontEnd | undefined;
  /** The sockets that wait for those libraries. */
  #awaitingLoad = 0;
  /** Counts the times that this thread has asked its clients to go elsewhere. */
  #moves = 0;

  constructor(context: FrontEndContext<Request>, remoting: RemotingFrontEnd, transport: Transport) {
    this.#context = context;
    this.#remoting = remoting;
    this.#transport = transport;
  }

  get sockets(): Iterable<Socket> {
    return [...this.#remoting.sockets, ...(this.#grpc?.sockets ?? [])];
  }

  get connectionCount(): number {
    return this.#remoting.connectionCount + (this.#grpc?.connectionCount ?? 0) + this.#awaitingLoad;
  }

  adopt(socket: Socket, listener: Listener): void {
    if (listener !== 'messaging') return this.#remoting.adopt(socket, listener);
    socket.on('error', () => undefined);
    this.#loading ??= import('./grpc/front-end.ts').then(
      (module) => (this.#grpc = new module.GrpcFrontEnd(this.#context, this.#remoting)),
    );
    const moves = this.#moves;
    this.#awaitingLoad++;
    void this.#loading.then((grpc) => {
      this.#awaitingLoad--;
      if (!socket.destroyed)
        this.#transport.accept(socket, (wire) => grpc.adopt(wire, moves !== this.#moves));
    });
  }

  receive(reply: Reply): void {
    if (reply.type === 'answer' && isGrpcConnection(reply.connection)) this.#grpc?.receive(reply);
    else this.#remoting.receive(reply);
  }

  configure(settings: Settings): void {
    this.#remoting.configure(settings);
  }

  rebalance(): void {
    this.#moves++;
    this.#remoting.rebalance();
    this.#grpc?.rebalance();
  }

  async drain(): Promise<void> {
    this.#moves++;
    await Promise.all([this.#remoting.drain(), this.#grpc?.drain()]);
  }
}
