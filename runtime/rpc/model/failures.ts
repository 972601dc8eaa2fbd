import type { Refusal } from '../../scheduler/call.ts';

export interface Failure {
  readonly code: number;
  readonly message: string;
  readonly dataJson?: string;
  /** Only a refusal has a time after which to retry. */
  readonly retryAfterMs?: number;
  /** Only a message's failure says what was thrown, for its dead letter. No caller is ever told. */
  readonly thrown?: string;
}

/** An outcome is a call's encoded result, which is empty if it returned nothing, or the failure that it had instead. */
export type Outcome = string | Failure;

export const CODES = {
  parseError: -32700,
  invalidRequest: -32600,
  methodNotFound: -32601,
  invalidParams: -32602,
  internalError: -32603,
  cancelled: -32800,
  refused: -32001,
  pastDeadline: -32002,
  outcomeUnknown: -32003,
} as const;

const MAX_QUOTED_NAME_LENGTH = 100;

export const INTERNAL_ERROR: Failure = { code: CODES.internalError, message: 'Internal error' };

export const EXPIRED_WAITING: Failure = {
  code: CODES.pastDeadline,
  message: 'Past its deadline: the call was still waiting, and never ran',
};

export const EXPIRED_RUNNING: Failure = {
  code: CODES.pastDeadline,
  message: 'Past its deadline: the call may have started, and has been told to stop',
};

export const CANCELLED: Failure = { code: CODES.cancelled, message: 'Cancelled by the caller' };

export const WORKER_LOST: Failure = {
  code: CODES.outcomeUnknown,
  message: 'Outcome unknown: the worker that had the call exited, and the call may have run',
};

export const NO_RESPONSE: Failure = {
  code: CODES.internalError,
  message: 'Internal error: the application closed the connection before it had answered',
};

/** A bad request fails at once, so its time says nothing of its method's. */
export function isBadRequest(outcome: Outcome): boolean {
  if (typeof outcome === 'string') return false;
  const { code } = outcome;
  return code === CODES.parseError || code === CODES.invalidRequest || code === CODES.invalidParams;
}

export function encodeError({ code, message, dataJson }: Failure): string {
  const data = dataJson === undefined ? '' : `,"data":${dataJson}`;
  return `{"code":${code},"message":${JSON.stringify(message)}${data}}`;
}

export function parseError(why: string): Failure {
  return { code: CODES.parseError, message: `Parse error: ${why}` };
}

export function invalidRequest(why: string): Failure {
  return { code: CODES.invalidRequest, message: `Invalid Request: ${why}` };
}

export function methodNotFound(method: string): Failure {
  return {
    code: CODES.methodNotFound,
    message: `Method not found: ${method.slice(0, MAX_QUOTED_NAME_LENGTH)}`,
  };
}

export function invalidParams(why: string, dataJson?: string): Failure {
  return { code: CODES.invalidParams, message: `Invalid params: ${why}`, dataJson };
}

export function onlyByGrpc(method: string): Failure {
  return {
    code: CODES.methodNotFound,
    message: `Method not found: ${method} streams, which only gRPC and routes can do`,
  };
}

export function unsendableResult(why: string): Failure {
  return { code: CODES.internalError, message: `Internal error: the call ran, but ${why}` };
}

/** Makes the failure of a call that never ran, so that trying it again is safe. */
export function refused({ cause, field, message }: Refusal | Unavailability, retryAfterMs: number): Failure {
  return {
    code: CODES.refused,
    message: `Refused: ${message}; retry in ${retryAfterMs} ms`,
    dataJson: JSON.stringify({ cause, field, retryAfterMs }),
    retryAfterMs,
  };
}

interface Unavailability {
  readonly cause: 'NotReady' | 'ShuttingDown' | 'WorkersLost';
  readonly field?: undefined;
  readonly message: string;
}

export const NOT_LOADED = refused({ cause: 'NotReady', message: "this pod's module has not loaded" }, 1000);
export const WORKERS_LOST = refused(
  { cause: 'WorkersLost', message: "this pod's workers keep exiting" },
  1000,
);
export const SHUTTING_DOWN = refused(
  { cause: 'ShuttingDown', message: 'this pod is shutting down, so reconnect' },
  0,
);
