import { inspect } from 'node:util';
import type { Logger } from 'pino';
import { boundError } from '../../control/dead-letters.ts';
import { InexactError, stringifyExact } from '../../control/exact-json.ts';
import { PerSecond } from '../../logging/per-second.ts';
import { CODES, type Failure, INTERNAL_ERROR } from '../model/failures.ts';
import type { Context } from '../../service/index.ts';
import { copyThrown, isErrorCopy, isInstance } from '../workers/thrown.ts';

const MAX_LOGGED_PER_SECOND = 10;
const MAX_MESSAGES_LOGGED_PER_SECOND = 200;
const MAX_ERROR_LENGTH = 1024 * 1024;
/** A handler may not use these codes. They say whether the call ran, which only the server knows. */
const SERVER_CODES = new Set<unknown>([CODES.refused, CODES.pastDeadline, CODES.outcomeUnknown]);

/** The runtime's own steps around a handler throw this, with the failure that the caller should get. */
export class FailureError extends Error {
  readonly failure: Failure;

  constructor(failure: Failure, cause?: unknown) {
    super(failure.message, { cause });
    this.failure = failure;
  }
}

/** Turns what calls throw into what their callers see, and logs the rest at a bounded rate. */
export class ErrorReporter {
  readonly #logged = new PerSecond();
  #skipped = 0;

  /**
   * Only an error that asks for it reaches the caller, because a driver's error may contain queries, addresses or
   * secrets.
   */
  explain(error: unknown, context: Context): Failure {
    const isOwn = isInstance(error, FailureError);
    const failure = isOwn ? error.failure : toExposed(error);
    // A message has no caller to tell, so every failure of one is logged.
    if (context.message) this.log(error, context.log, 'a message failed', MAX_MESSAGES_LOGGED_PER_SECOND);
    else if (!failure || (isOwn && error.cause)) this.log(error, context.log, 'a call failed');
    const told = failure ?? INTERNAL_ERROR;
    return context.message ? { ...told, thrown: isOwn ? told.message : describeThrown(error) } : told;
  }

  log(err: unknown, log: Logger, message: string, maxPerSecond = MAX_LOGGED_PER_SECOND): void {
    if (!this.#logged.admits(maxPerSecond)) {
      this.#skipped++;
      return;
    }
    log.error({ err, unloggedBefore: this.#skipped || undefined }, message);
    this.#skipped = 0;
  }
}

function describeThrown(error: unknown): string {
  const copy = copyThrown(error);
  if (isErrorCopy(copy)) return boundError(`${copy.type}: ${copy.message}`);
  return boundError(typeof copy === 'string' ? copy : inspect(copy, { breakLength: Infinity }));
}

function toExposed(error: unknown): Failure | undefined {
  try {
    const { expose, code, message, data } = Object(error) as Record<string, unknown>;
    if (
      expose !== true ||
      !Number.isSafeInteger(code) ||
      SERVER_CODES.has(code) ||
      typeof message !== 'string'
    )
      return undefined;
    const failure = withData({ code: code as number, message }, data);
    return message.length + (failure.dataJson?.length ?? 0) > MAX_ERROR_LENGTH ? undefined : failure;
  } catch {
    return undefined;
  }
}

/**
 * Data that cannot be written is left out, because the caller needs the code more. The data may be the very value that
 * the error is about.
 */
function withData({ code, message }: Failure, data: unknown): Failure {
  try {
    return { code, message, dataJson: stringifyExact(data) };
  } catch (error) {
    const why = error instanceof InexactError ? `it has ${error.message}` : 'it cannot be written as JSON';
    return { code, message: `${message} (its data is left out: ${why})` };
  }
}
