import { InexactError, stringifyExact } from '../../control/exact-json.ts';
import type { Context, Trace } from '../../service/index.ts';
import type { Publication, Published } from '../model/messages.ts';
import type { CallTracer, SendSpan } from '../telemetry/call-tracer.ts';

export interface PublicationHost {
  readonly tracer: CallTracer | undefined;
  /** With no tracer, a message carries this trace on as it came. */
  readonly trace?: Trace | undefined;
  send(publication: Publication): void;
}

/** Tracks the publications of a call, or of a worker's hooks, until the broker has answered them. */
export class Publications {
  readonly #host: PublicationHost;
  readonly #waiting = new Map<number, { answer: PromiseWithResolvers<string>; span: SendSpan | undefined }>();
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
    const [id, answer] = [++this.#lastId, Promise.withResolvers<string>()];
    const span = this.#host.tracer?.openSend(topic);
    const carrier = span?.carrier ?? toCarrier(this.#host.trace);
    this.#host.send({ type: 'publish', id, topic, body, options, carrier });
    this.#waiting.set(id, { answer, span });
    return { id: await answer.promise };
  };

  receive(published: Published): void {
    const { answer, span } = this.#waiting.get(published.id) ?? {};
    this.#waiting.delete(published.id);
    span?.end(published);
    if (published.messageId) answer?.resolve(published.messageId);
    else answer?.reject(new Error(`cannot publish: ${published.failure}`));
  }

  /** A call that has ended hears no more answers, but its messages are sent, and their consumers need a parent. */
  abandon(): void {
    for (const { span } of this.#waiting.values()) span?.end();
    this.#waiting.clear();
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
