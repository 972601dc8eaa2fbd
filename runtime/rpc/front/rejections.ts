import { UNKNOWN_HOST } from '../../io/allowed-hosts.ts';
import { MAX_REQUEST_BYTES } from '../model/limits.ts';
import { NO_TOKEN } from './callers.ts';

export const TIMEOUT_HEADER = 'sluice-timeout-ms';

/** A rejection is the answer to an HTTP request that never becomes a call. */
export interface Rejection {
  readonly status: number;
  readonly why: string;
  readonly headers?: Record<string, string>;
}

export function tooLarge(maxBytes: number): Rejection {
  return { status: 413, why: `a request may have at most ${maxBytes} bytes` };
}

export const TOO_LARGE = tooLarge(MAX_REQUEST_BYTES);
export const NOT_POST: Rejection = {
  status: 405,
  why: 'send JSON-RPC by POST, or open a WebSocket',
  headers: { allow: 'POST' },
};
export const BAD_TIMEOUT: Rejection = {
  status: 400,
  why: `the header ${TIMEOUT_HEADER} must be a number above 0`,
};
export const NOT_FOUND: Rejection = {
  status: 404,
  why: 'no route has this path, and JSON-RPC is served at /',
};
export const UNAUTHORIZED: Rejection = {
  status: 401,
  why: NO_TOKEN,
  headers: { 'www-authenticate': 'Bearer' },
};
export const OTHER_ORIGIN: Rejection = {
  status: 403,
  why: 'pages from another origin may not call this server unless spec.cors lists it; a proxy must keep Host, or set X-Forwarded-Host',
};
export const OTHER_HOST: Rejection = { status: 403, why: UNKNOWN_HOST };
export const BAD_ESCAPES: Rejection = { status: 400, why: "the URL's percent-encoding is not valid UTF-8" };
export const UNKNOWN_CODING: Rejection = {
  status: 415,
  why: 'Content-Encoding must be gzip or deflate, or be left out',
  headers: { 'accept-encoding': 'gzip, deflate' },
};
export const DRAINING: Rejection = { status: 503, why: 'the pod is shutting down' };
