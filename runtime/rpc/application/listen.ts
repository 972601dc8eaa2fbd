import { Server as HttpServer } from 'node:http';
import { Server as HttpsServer } from 'node:https';
import { type ListenOptions, Server } from 'node:net';
import { ModuleError } from '../workers/describe-error.ts';

/** A server that has closed may listen again within this time. After it, the worker has nothing to serve. */
const CLOSED_GRACE_MS = 1000;
const NO_TLS = 'it listens with node:https; listen with node:http, and give the certificate in spec.tls';

// The function is only ever applied to a server.
// oxlint-disable-next-line typescript/unbound-method
const realListen = Server.prototype.listen as (this: Server, ...args: unknown[]) => Server;

/**
 * Takes over `listen`, as `node:cluster` does. The module's server binds no port, and gets its requests from the pod's.
 * That server is the one on the port in PORT, or else the first.
 */
export class ListenTakeover {
  server: HttpServer | undefined;
  /** These servers were not taken for the application's, and really listen. */
  readonly otherPorts: unknown[] = [];
  readonly #taken = Promise.withResolvers<HttpServer>();
  #options: ListenOptions | undefined;
  #closedTimer: NodeJS.Timeout | undefined;

  constructor() {
    const listen = (server: Server, args: unknown[]): Server => this.#listen(server, args);
    Server.prototype.listen = function (this: Server, ...args: unknown[]) {
      return listen(this, args);
    } as Server['listen'];
  }

  get taken(): Promise<HttpServer> {
    return this.#taken.promise;
  }

  /** Lets servers listen for real, because the module has turned out to be a service. */
  giveBack(): void {
    Server.prototype.listen = realListen as Server['listen'];
    if (!this.server) return;
    stopPretending(this.server);
    realListen.call(this.server, this.#options);
  }

  /** Makes an exported server the application's. */
  take(server: HttpServer, options: ListenOptions = {}): void {
    clearTimeout(this.#closedTimer);
    [this.server, this.#options] = [server, options];
    pretendToListen(server, options, () => {
      this.#closedTimer = setTimeout(() => process.exit(0), CLOSED_GRACE_MS).unref();
    });
    server.once('listening', () => this.#taken.resolve(server));
  }

  #listen(server: Server, args: unknown[]): Server {
    const options = toOptions(args);
    const isFree = !this.server?.listening;
    if (server instanceof HttpsServer && isFree && isPublicPort(options)) throw new ModuleError(NO_TLS);
    if (!(server instanceof HttpServer)) return realListen.apply(server, args);
    const onListening = args.find((it) => typeof it === 'function') as (() => void) | undefined;
    if (onListening) server.once('listening', onListening);
    if (isFree && isPublicPort(options)) this.take(server, options);
    // Fastify opens a second server on the same port for each address of "localhost".
    else if (!isFree && String(options.port) === String(this.#options?.port))
      pretendToListen(server, options);
    else {
      if (this.otherPorts.length === 0) this.otherPorts.push(options.port ?? options.path);
      // Each worker opens the same port, as for a library's metrics.
      const reusePort = process.platform === 'linux' && Number(options.port) > 0;
      realListen.call(server, { reusePort, ...options });
    }
    return server;
  }
}

function toOptions([first, second]: unknown[]): ListenOptions {
  if (typeof first === 'object' && first !== null) return first;
  if (typeof first === 'string' && Number.isNaN(Number(first))) return { path: first };
  const port =
    typeof first === 'function' || first === undefined || first === null ? undefined : Number(first);
  return { port, host: typeof second === 'string' ? second : undefined };
}

/** Nobody outside the module could find a server on port 0. */
function isPublicPort({ port, path }: ListenOptions): boolean {
  const wanted = process.env.PORT;
  return wanted ? String(port ?? path) === wanted : port === undefined || Number(port) !== 0;
}

function pretendToListen(
  server: HttpServer,
  { port, host, path }: ListenOptions,
  onClose?: () => void,
): void {
  const address = path ?? { address: host ?? '0.0.0.0', family: 'IPv4', port: Number(port ?? 0) };
  const close = (onClosed?: () => void): HttpServer => {
    stopPretending(server);
    if (onClosed) server.once('close', onClosed);
    server.closeIdleConnections();
    process.nextTick(() => server.emit('close'));
    onClose?.();
    return server;
  };
  for (const [name, value] of Object.entries({ listening: true, address: () => address, close }))
    Object.defineProperty(server, name, { value, configurable: true, writable: true });
  process.nextTick(() => server.emit('listening'));
}

function stopPretending(server: HttpServer): void {
  for (const name of ['listening', 'address', 'close']) Reflect.deleteProperty(server, name);
}
