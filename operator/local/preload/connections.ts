import dns from 'node:dns';
import { isIP, type LookupFunction, Socket, type TcpSocketConnectOpts } from 'node:net';
import type { NamedService } from '../service-names.ts';

const LOOPBACK = '127.0.0.1';

/**
 * Sends a connection to a Service's port to its forwarder. Every client in Node ends at `Socket.connect`, and TLS and
 * HTTP have taken the host's name by then, so certificates and Host headers are as they would be on Kubernetes.
 */
export function redirectConnections(find: (host: unknown) => NamedService | undefined): void {
  const systemLookup = dns.lookup as LookupFunction;
  const connect = Reflect.get(Socket.prototype, 'connect') as (this: Socket, ...args: unknown[]) => Socket;
  Socket.prototype.connect = function (this: Socket, ...args: unknown[]): Socket {
    // `net.connect` passes its arguments on as one array.
    const given: unknown[] = Array.isArray(args[0]) ? args[0] : args;
    const [first, second] = given;
    const options = (typeof first === 'object' ? first : { port: first, host: second }) as
      (TcpSocketConnectOpts & { path?: string }) | null;
    const service = options && !options.path && find(options.host);
    if (!service) return connect.apply(this, args);
    const listener = given.findLast((it) => typeof it === 'function');
    return connect.call(this, redirect(options, service, systemLookup), listener);
  };
}

function redirect(
  options: TcpSocketConnectOpts,
  service: NamedService,
  systemLookup: LookupFunction,
): TcpSocketConnectOpts {
  const host = isIP(options.host!) ? service.name : options.host;
  const port = service.ports[Number(options.port)];
  // Any other port goes where the name would lead without Sluice.
  if (port === undefined) return { ...options, host, lookup: options.lookup ?? systemLookup };
  // The host stays a name, because TLS over a given socket verifies the name that the socket was connected to.
  return { ...options, host, port, lookup: lookUpLoopback };
}

const lookUpLoopback: LookupFunction = (_, { all }, callback) =>
  process.nextTick(() => callback(null, all ? [{ address: LOOPBACK, family: 4 }] : LOOPBACK, 4));
