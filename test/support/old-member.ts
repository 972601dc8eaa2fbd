// Stands in front of a member's replication port and takes calls only by the protocol of release 0.1.
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { connect, createServer } from 'node:tls';
import { REPLICATION_PROTOCOL } from '../../runtime/broker/replication/wire.ts';
import { TLS_FILES, TLS_NAMES } from '../../runtime/control/pod-config.ts';
import { certificates } from './pod.ts';

export const MEMBER_TLS = {
  ca: certificates[TLS_FILES.ca],
  cert: certificates[TLS_FILES.cert],
  key: certificates[TLS_FILES.key],
};

export async function startOldPort(targetPort: () => number) {
  const ALPNProtocols = [REPLICATION_PROTOCOL, 'calls.v1.sluice.dev'];
  const server = createServer({ ...MEMBER_TLS, ALPNProtocols }, (near) => {
    const target = { host: '127.0.0.1', port: targetPort(), servername: TLS_NAMES.member };
    const far = connect({ ...target, ...MEMBER_TLS, ALPNProtocols: [near.alpnProtocol as string] });
    for (const [from, to] of [
      [near, far],
      [far, near],
    ] as const)
      from
        .setNoDelay(true)
        .on('error', () => undefined)
        .on('close', () => to.destroy())
        .pipe(to);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { port: (server.address() as AddressInfo).port, [Symbol.dispose]: () => void server.close() };
}
