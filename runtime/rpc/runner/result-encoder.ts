import type { Logger } from 'pino';
import { InexactError, stringifyExact, type WriteOptions } from '../../control/exact-json.ts';
import { warnRarely } from '../../logging/logger.ts';
import { onlyByGrpc, unsendableResult } from '../model/failures.ts';
import { MAX_RESPONSE_LENGTH } from '../model/limits.ts';
import { FailureError } from './errors.ts';

const NOT_JSON = unsendableResult('its result cannot be written as JSON');
const TOO_LONG = unsendableResult(`its result is over ${MAX_RESPONSE_LENGTH} characters`);

/** Writes methods' results as JSON. A worker has one encoder, so that a result allocates no options. */
export class ResultEncoder {
  readonly #forOwnClient: WriteOptions;
  readonly #forOthers: WriteOptions;
  /** Encoding is synchronous, so a warning is always about the result of this method. */
  #method = '';

  constructor(log: Logger) {
    const warn = warnRarely(log, 'sent null for a value that JSON does not have');
    const onNoValue = (what: string): void => warn(`the result of ${this.#method} has ${what}`);
    this.#forOwnClient = { isReadExactly: true, onNoValue };
    this.#forOthers = { isReadExactly: false, onNoValue };
  }

  encode(result: unknown, method: string, isOwnClient: boolean): string {
    if (typeof result === 'object' && result !== null && Symbol.asyncIterator in result)
      throw new FailureError(onlyByGrpc(method));
    this.#method = method;
    let json: string | undefined;
    try {
      json = stringifyExact(result, isOwnClient ? this.#forOwnClient : this.#forOthers);
    } catch (error) {
      const failure =
        error instanceof InexactError ? unsendableResult(`its result has ${error.message}`) : NOT_JSON;
      throw new FailureError(failure, error);
    }
    return withinLimit(json ?? '');
  }
}

export function withinLimit(encoded: string): string {
  if (encoded.length > MAX_RESPONSE_LENGTH) throw new FailureError(TOO_LONG);
  return encoded;
}
