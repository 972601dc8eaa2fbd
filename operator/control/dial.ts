import type { Duplex } from 'node:stream';
import { type ClientOptions, type RawData, WebSocket } from 'ws';
import { CONTROL_PROTOCOL, MAX_CONTROL_MESSAGE_BYTES, Notice } from '../../runtime/control/messages.ts';
import { TLS_NAMES } from '../../runtime/control/pod-config.ts';
import type { OperatorIdentity } from './identity.ts';

/** Opens a member's control channel, over `tunnel` if one is given. */
export function dialControl(
  url: string,
  identity: OperatorIdentity,
  handshakeTimeout: number,
  tunnel?: Duplex,
): WebSocket {
  const options: ClientOptions & { servername: string; socket?: Duplex } = {
    ...identity,
    servername: TLS_NAMES.member,
    socket: tunnel,
    handshakeTimeout,
    maxPayload: MAX_CONTROL_MESSAGE_BYTES,
    perMessageDeflate: false,
  };
  return new WebSocket(url, CONTROL_PROTOCOL, options);
}

export function parseNotice(data: RawData): Notice | undefined {
  try {
    return Notice.parse(JSON.parse((data as Buffer).toString()));
  } catch {
    return undefined;
  }
}
