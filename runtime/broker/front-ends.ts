import type { Socket } from 'node:net';
import type { Listener } from '../control/pod-config.ts';
import type { Settings } from '../control/settings.ts';
import type { FrontEnd, FrontEndContext } from '../io/service.ts';
import { STATELESS } from './model/messages.ts';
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

  constructor(context: FrontEndContext<Request>, remoting: RemotingFrontEnd, transport: Transport) {
    this.#context = context;
    this.#remoting = remoting;
    this.#transport = transport;
  }

  get sockets(): Iterable<Socket> {
    return [...this.#remoting.sockets, ...(this.#grpc?.sockets ?? [])];
  }

  get connectionCount(): number {
    return this.#remoting.connectionCount + (this.#grpc?.sockets.size ?? 0);
  }

  adopt(socket: Socket, listener: Listener): void {
    if (listener !== 'messaging') return this.#remoting.adopt(socket, listener);
    socket.on('error', () => undefined);
    this.#loading ??= import('./grpc/front-end.ts').then(
      (module) => (this.#grpc = new module.GrpcFrontEnd(this.#context, this.#remoting)),
    );
    void this.#loading.then(
      (grpc) => socket.destroyed || this.#transport.accept(socket, (wire) => grpc.adopt(wire)),
    );
  }

  receive(reply: Reply): void {
    if (reply.type === 'answer' && reply.connection === STATELESS) this.#grpc?.receive(reply);
    else this.#remoting.receive(reply);
  }

  configure(settings: Settings): void {
    this.#remoting.configure(settings);
  }

  rebalance(): void {
    this.#remoting.rebalance();
  }

  async drain(): Promise<void> {
    await Promise.all([this.#remoting.drain(), this.#grpc?.drain()]);
  }
}
