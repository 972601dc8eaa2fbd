import { InexactError, stringifyExact } from '../../control/exact-json.ts';
import type { Context, Trace } from '../../service/index.ts';
import type { Publication, Published } from '../model/messages.ts';
import type { CallTracer } from '../telemetry/call-tracer.ts';

export interface PublicationHost {
  readonly tracer: CallTracer | undefined;
  /** With no tracer, a message carries this trace on as it came. */
  readonly trace?: Trace | undefined;
  send(publication: Publication): void;
}

/** Tracks the publications of a call, or of a worker's hooks, until the broker has answered them. */
export class Publications {
  readonly #host: PublicationHost;
  readonly #waiting = new Map<number, PromiseWithResolvers<string>>();
  #lastId = 0;

  constructor(host: PublicationHost) {
    this.#host = host;
  }

  get isWaiting(): boolean {
    return this.#waiting.size > 0;
  }

  readonly publish: Context['publish'] = async (topic, value, given = {}) => {
    // The options go as JSON, so that nothing is sent that cannot be cloned. The core checks their fields.
    const options = toJson(given)!;
    const bytes = value instanceof Uint8Array ? value : toJson(value);
    if (typeof topic !== 'string' || bytes === undefined)
      throw new TypeError('publish takes a topic, and bytes or a JSON value');
    const body = Buffer.from(bytes).toString('latin1');
    const send = (carrier: Publication['carrier']): Promise<string> => {
      const [id, answer] = [++this.#lastId, Promise.withResolvers<string>()];
      this.#host.send({ type: 'publish', id, topic, body, options, carrier });
      this.#waiting.set(id, answer);
      return answer.promise;
    };
    const { tracer } = this.#host;
    return { id: await (tracer ? tracer.publish(topic, send) : send(toCarrier(this.#host.trace))) };
  };

  receive({ id, messageId, failure }: Published): void {
    const answer = this.#waiting.get(id);
    this.#waiting.delete(id);
    if (messageId) answer?.resolve(messageId);
    else answer?.reject(new Error(`cannot publish: ${failure}`));
  }
}

function toCarrier(trace: Trace | undefined): Publication['carrier'] {
  return (
    trace && { traceparent: trace.traceparent, ...(trace.tracestate && { tracestate: trace.tracestate }) }
  );
}

function toJson(value: unknown): string | undefined {
  try {
    return stringifyExact(value);
  } catch (error) {
    throw error instanceof InexactError ? new TypeError(`cannot publish: it has ${error.message}`) : error;
  }
}
