import type { OutgoingHttpHeaders } from 'node:http2';

export const GrpcStatus = {
  ok: 0,
  cancelled: 1,
  unknown: 2,
  invalidArgument: 3,
  deadlineExceeded: 4,
  notFound: 5,
  permissionDenied: 7,
  resourceExhausted: 8,
  unimplemented: 12,
  internal: 13,
  unavailable: 14,
  unauthenticated: 16,
} as const;

/** Clients commonly allow 8 KiB of trailers. */
const MAX_MESSAGE_LENGTH = 400;
/** gRPC escapes `%` and all but printable ASCII. HTTP/2 also forbids a space at either end of a value. */
const ESCAPED = /[^ -$&-~]+|^ | $/g;

export function statusTrailers(status: number, message: string): OutgoingHttpHeaders {
  const text = message.slice(0, MAX_MESSAGE_LENGTH).toWellFormed().replaceAll(ESCAPED, encodeURIComponent);
  return { 'grpc-status': status, 'grpc-message': text };
}
