import { CODES } from '../rpc/model/failures.ts';

export interface ErrorBody {
  readonly code: number;
  readonly message: string;
  readonly data?: unknown;
}

/** This error says that a call failed. If a handler rethrows it, that handler's own caller does not see it. */
export class CallError extends Error {
  override readonly name = 'CallError';
  readonly code: number;
  readonly data: unknown;

  constructor({ code, message, data }: ErrorBody) {
    super(message);
    this.code = code;
    this.data = data;
  }
}

export function notSent(why: string): ErrorBody {
  return { code: CODES.refused, message: `Refused: ${why}`, data: { cause: 'NotSent' } };
}

export const MOVED: ErrorBody = {
  code: CODES.refused,
  message: 'Refused: the pod shut down',
  data: { cause: 'ShuttingDown' },
};

export function connectionLost(why: string): ErrorBody {
  return { code: CODES.outcomeUnknown, message: `Outcome unknown: ${why}, and the call may have run` };
}
