import { isIPv6 } from 'node:net';
import ipaddr from 'ipaddr.js';
import type { Address } from '../../control/settings.ts';

/** Encodes an IP address and a port as messages and their ids carry them: in 8 bytes, or in 20 for IPv6. */
export function encodeHost({ host, port }: Address): Buffer {
  const address = ipaddr.process(host).toByteArray();
  const bytes = Buffer.alloc(address.length + 4);
  bytes.set(address);
  bytes.writeInt32BE(port, address.length);
  return bytes;
}

export function formatAddress({ host, port }: Address): string {
  return `${isIPv6(host) ? `[${host}]` : host}:${port}`;
}
