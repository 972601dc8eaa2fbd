import { GrpcStatus } from '../../grpc/status.ts';
import { CODES, type Outcome } from './failures.ts';
import { readStatus } from './http-text.ts';

/** This is the HTTP status of each gRPC status, indexed by its number. */
const HTTP_OF_GRPC = [200, 499, 500, 400, 504, 404, 409, 403, 429, 400, 409, 400, 501, 500, 503, 500, 401];

const GRPC_NAMES = (
  'OK CANCELLED UNKNOWN INVALID_ARGUMENT DEADLINE_EXCEEDED NOT_FOUND ALREADY_EXISTS PERMISSION_DENIED ' +
  'RESOURCE_EXHAUSTED FAILED_PRECONDITION ABORTED OUT_OF_RANGE UNIMPLEMENTED INTERNAL UNAVAILABLE DATA_LOSS UNAUTHENTICATED'
).split(' ');

const SERVER_STATUSES = new Map<number, { http: number; grpc: number }>([
  [CODES.parseError, { http: 400, grpc: GrpcStatus.invalidArgument }],
  [CODES.invalidRequest, { http: 400, grpc: GrpcStatus.invalidArgument }],
  [CODES.invalidParams, { http: 400, grpc: GrpcStatus.invalidArgument }],
  [CODES.methodNotFound, { http: 404, grpc: GrpcStatus.unimplemented }],
  [CODES.internalError, { http: 500, grpc: GrpcStatus.internal }],
  [CODES.cancelled, { http: 499, grpc: GrpcStatus.cancelled }],
  [CODES.refused, { http: 503, grpc: GrpcStatus.unavailable }],
  [CODES.pastDeadline, { http: 504, grpc: GrpcStatus.deadlineExceeded }],
  // Proxies and retry policies take 502 and UNAVAILABLE to mean that a call can be sent again.
  [CODES.outcomeUnknown, { http: 500, grpc: GrpcStatus.unknown }],
]);

export function httpStatusOf(code: number): number {
  if (code >= 400 && code <= 599) return code;
  return SERVER_STATUSES.get(code)?.http ?? (code > 0 ? HTTP_OF_GRPC[code] : undefined) ?? 400;
}

/** Returns the HTTP status that stands for a call's outcome, whatever its protocol. */
export function statusOf(outcome: Outcome): number {
  return typeof outcome === 'string' ? readStatus(outcome) || 200 : httpStatusOf(outcome.code);
}

export function grpcStatusName(status: number): string {
  return GRPC_NAMES[status]!;
}

export function grpcStatusOf(code: number): number {
  if (code > 0 && code < HTTP_OF_GRPC.length) return code;
  const ofHttp = code >= 400 ? HTTP_OF_GRPC.indexOf(code) : -1;
  return SERVER_STATUSES.get(code)?.grpc ?? (ofHttp > 0 ? ofHttp : GrpcStatus.unknown);
}
