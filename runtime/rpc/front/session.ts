import { type Failure, type Outcome, unsendableResult } from '../model/failures.ts';
import { MAX_RESPONSE_LENGTH } from '../model/limits.ts';
import type { CallSource } from '../model/messages.ts';
import { decodeText } from './body.ts';
import type { Channel, PendingCall } from './channel.ts';
import { type DecodedRequest, decodeMessage, encodeResponse, NO_ID } from './json-rpc.ts';

const BATCH_TOO_LONG = unsendableResult(`its batch's results are over ${MAX_RESPONSE_LENGTH} characters`);

/** An exchange says who sent a message, and takes the response to it. */
export interface Exchange {
  readonly origin: CallSource;
  /** Requests that state no timeout get this one, which is 0 for none. */
  readonly timeoutMs: number;
  /** While this is set, every new call is answered with it. */
  readonly refusal?: Failure | undefined;
  /**
   * This is called once for each message, when all its calls are over. A message of notifications has no text to send.
   */
  respond(text: string | undefined): void;
}

/** Handles one JSON-RPC message. `receivedAt` is when it began to arrive, as far as the transport knows. */
export function handleMessage(
  channel: Channel,
  message: Buffer,
  receivedAt: number,
  exchange: Exchange,
): void {
  // Whole messages can follow each other with no chunk in between.
  channel.host.sweeper.note(message.length);
  const text = decodeText(message);
  const decoded = typeof text === 'string' ? decodeMessage(text) : { failure: text, idJson: NO_ID };
  const isBatch = Array.isArray(decoded);
  channel.host.stages.read.record(performance.now() - receivedAt, isBatch ? decoded.length : 1);
  if (!isBatch)
    return submit(channel, decoded, exchange, new OpenRequest(decoded.idJson, message.length, exchange));
  const batch = new Batch(decoded.length, exchange);
  for (const request of decoded) {
    const bytes = request.failure ? 0 : Buffer.byteLength(request.body);
    // The closure lasts as long as the call, so it must not hold the request and its body.
    const { idJson } = request;
    submit(channel, request, exchange, {
      bytes,
      idJson,
      answer: (outcome) => batch.answer(idJson, outcome),
    });
  }
}

function submit(
  channel: Channel,
  request: DecodedRequest,
  { origin, timeoutMs, refusal }: Exchange,
  call: PendingCall,
): void {
  if (request.failure) return call.answer(request.failure);
  if (request.cancels !== undefined) {
    channel.cancel(request.cancels);
    return call.answer('');
  }
  if (refusal) return call.answer(refusal);
  request.timeoutMs ||= timeoutMs;
  channel.submit(request, origin, call);
}

class OpenRequest implements PendingCall {
  readonly idJson: string | undefined;
  readonly bytes: number;
  readonly #exchange: Exchange;

  constructor(idJson: string | undefined, bytes: number, exchange: Exchange) {
    this.idJson = idJson;
    this.bytes = bytes;
    this.#exchange = exchange;
  }

  answer(outcome: Outcome, timesJson?: string): void {
    this.#exchange.respond(this.idJson && encodeResponse(this.idJson, outcome, timesJson));
  }
}

class Batch {
  readonly #exchange: Exchange;
  readonly #responses: string[] = [];
  #unanswered: number;
  #length = 0;

  constructor(size: number, exchange: Exchange) {
    this.#unanswered = size;
    this.#exchange = exchange;
  }

  answer(idJson: string | undefined, outcome: Outcome): void {
    if (idJson !== undefined) {
      const whole = encodeResponse(idJson, outcome);
      const response =
        this.#length + whole.length <= MAX_RESPONSE_LENGTH ? whole : encodeResponse(idJson, BATCH_TOO_LONG);
      this.#length += response.length;
      this.#responses.push(response);
    }
    if (--this.#unanswered > 0) return;
    this.#exchange.respond(this.#responses.length > 0 ? `[${this.#responses.join(',')}]` : undefined);
  }
}
