import { InexactError, stringifyExact } from '../../control/exact-json.ts';
import type { Context } from '../../service/index.ts';
import type { Inbound, Outbound } from '../model/messages.ts';

/** Tracks one call's publications until the broker has answered them. */
export class Publications {
  readonly #emit: (signal: Outbound) => void;
  readonly #waiting = new Map<number, PromiseWithResolvers<string>>();
  #lastId = 0;

  constructor(emit: (signal: Outbound) => void) {
    this.#emit = emit;
  }

  readonly publish: Context['publish'] = async (topic, value, given = {}) => {
    // The options go as JSON, so that nothing is sent that cannot be cloned. The core checks their fields.
    const options = toJson(given)!;
    const bytes = value instanceof Uint8Array ? value : toJson(value);
    if (typeof topic !== 'string' || bytes === undefined)
      throw new TypeError('publish takes a topic, and bytes or a JSON value');
    const [id, answer] = [++this.#lastId, Promise.withResolvers<string>()];
    this.#waiting.set(id, answer);
    this.#emit({ type: 'publish', id, topic, body: Buffer.from(bytes).toString('latin1'), options });
    return { id: await answer.promise };
  };

  receive(signal: Extract<Inbound, { type: 'published' }>): void {
    const answer = this.#waiting.get(signal.id);
    this.#waiting.delete(signal.id);
    if (signal.messageId) answer?.resolve(signal.messageId);
    else answer?.reject(new Error(`cannot publish: ${signal.failure}`));
  }
}

function toJson(value: unknown): string | undefined {
  try {
    return stringifyExact(value);
  } catch (error) {
    throw error instanceof InexactError ? new TypeError(`cannot publish: it has ${error.message}`) : error;
  }
}
