import type { Socket } from 'node:net';
import {
  createSecureContext,
  createServer,
  type SecureContextOptions,
  type TlsOptions,
  type TLSSocket,
} from 'node:tls';
import type { Logger } from 'pino';
import { TLS_FILES } from '../control/pod-config.ts';
import { followSecret } from './mounted-secret.ts';

const HANDSHAKE_TIMEOUT_MS = 10_000;

/** Makes a function that shakes hands on a socket, and passes it on if that succeeds. */
export type ServerTls = (
  options: Pick<TlsOptions, 'ALPNProtocols' | 'SNICallback'>,
  onSecure: (socket: TLSSocket) => void,
) => (socket: Socket) => void;

/** Sets up TLS for client ports from a mounted Secret. New connections get a renewed certificate. */
export async function openServerTls(folder: string | undefined, log: Logger): Promise<ServerTls | undefined> {
  if (folder === undefined) return undefined;
  const servers: ReturnType<typeof createServer>[] = [];
  let keys: SecureContextOptions = {};
  await followSecret(folder, log, (values) => {
    keys = checkKeys(values.get(TLS_FILES.cert), values.get(TLS_FILES.key));
    for (const server of servers) server.setSecureContext(keys);
  });
  return (options, onSecure) => {
    const server = createServer({ ...keys, ...options, handshakeTimeout: HANDSHAKE_TIMEOUT_MS }, onSecure);
    servers.push(server.on('tlsClientError', (_error, socket) => socket.destroy()));
    return (socket) => server.emit('connection', socket);
  };
}

function checkKeys(cert: string | undefined, key: string | undefined): SecureContextOptions {
  try {
    if (!cert || !key) throw new Error('one of them is missing');
    createSecureContext({ cert, key });
    return { cert, key };
  } catch (cause) {
    const what = `${TLS_FILES.cert} and ${TLS_FILES.key} in the Secret of spec.tls are not a certificate and its key`;
    throw new Error(`${what}: ${(cause as Error).message}`, { cause });
  }
}
