// Sluice's client and server add these messages to JSON-RPC.
import type { Peer } from '../../control/settings.ts';

/** With this WebSocket subprotocol, a client asks for the notices and for stage times in responses. */
export const CLIENT_PROTOCOL = 'rpc.v1.sluice.dev';

export const CLIENT_NOTICES = { peers: 'rpc.peers', goAway: 'rpc.goAway' } as const;
/** Any client may call this method with `{ id }` to cancel a call. */
export const CANCEL_METHOD = 'rpc.cancel';

/**
 * After a close with this code and reason, no unanswered call has run. The reason is part of the protocol, because
 * proxies send the same code.
 */
export const GOING_AWAY = { code: 1001, reason: 'the pod is shutting down' } as const;

export interface PeersNotice {
  readonly self: string;
  readonly peers: readonly Peer[];
}

/** This is the `meta` member of a response. */
export interface ResponseMeta {
  readonly queueUs: number;
  readonly handlerUs: number;
}
