import type { IncomingMessage, ServerResponse } from 'node:http';
import { type Outcome, unsendableResult } from '../model/failures.ts';
import { readStatus, splitHead } from '../model/http-text.ts';
import type { CallSource, Inbound, Item, Outbound } from '../model/messages.ts';
import type { Channel, PendingCall, Submission } from './channel.ts';
import type { HttpResponses } from './http-responses.ts';
import { tooLarge } from './rejections.ts';
import { Upload } from './upload.ts';

/** Joins an HTTP request to its call: of a route, whose result may be JSON, or of an application. */
export class HttpCall implements PendingCall {
  bytes = 0;
  readonly #channel: Channel;
  readonly #responses: HttpResponses;
  readonly #response: ServerResponse;
  #callId = -1;
  #upload: Upload | undefined = undefined;
  #isOver = false;

  constructor(channel: Channel, responses: HttpResponses, response: ServerResponse) {
    this.#channel = channel;
    this.#responses = responses;
    this.#response = response;
  }

  /** Makes the request's body a stream. Call this before `start`. */
  streamBody(request: IncomingMessage, maxBytes: number): void {
    let bytes = 0;
    this.#upload = new Upload(request, (items, isLast) => {
      this.#channel.host.sweeper.note(items.length);
      if ((bytes += items.length) <= maxBytes) return this.#tell({ type: 'items', items, isLast });
      this.#stop(() => this.#responses.reject(this.#response, tooLarge(maxBytes)));
    });
  }

  start(submission: Submission, origin: CallSource): void {
    this.bytes = submission.body.length;
    this.#callId = this.#channel.submit(submission, origin, this);
  }

  /** An application that has answered may still be reading a body that its client sent whole. */
  beforeClose(): void {
    if (this.#response.req.complete) this.#upload?.sendRest();
  }

  signal(signal: Outbound): void {
    const response = this.#response;
    if (this.#isOver) return;
    if (signal.type === 'demand') return this.#upload?.demand();
    try {
      if (signal.type === 'item') this.#relay(signal);
      else if (signal.type === 'metadata' && !response.headersSent)
        response.appendHeader(signal.name, signal.value);
    } catch (error) {
      this.#refuseResponse(error);
    }
  }

  answer(outcome: Outcome): void {
    const [response, responses] = [this.#response, this.#responses];
    if (this.#isOver) return;
    if (typeof outcome !== 'string') return this.#stop(() => responses.fail(response, outcome));
    this.#upload?.discard();
    try {
      if (response.headersSent || readStatus(outcome) > 0) responses.relayLast(response, outcome);
      else responses.answer(response, outcome ? 200 : 204, outcome);
    } catch (error) {
      this.#refuseResponse(error);
    }
  }

  #relay({ item, cost }: Item): void {
    if (this.#response.req.method !== 'HEAD')
      return this.#responses.relay(this.#response, item, () => this.#tell({ type: 'written', cost }));
    // The body would be dropped, and it may never end.
    this.#stop(() =>
      this.#responses.relayLast(this.#response, item.slice(0, item.length - splitHead(item).body.length)),
    );
  }

  /** Node throws on a header or a length that HTTP does not allow. */
  #refuseResponse(error: unknown): void {
    const failure = unsendableResult(`its response is not valid: ${(error as Error).message}`);
    // Node keeps the refused status text, and would throw on it again.
    this.#response.statusMessage = '';
    this.#stop(() => this.#responses.fail(this.#response, failure));
  }

  /** Once a response has begun, only a close can tell the client that it is not whole. */
  #stop(explain: () => void): void {
    this.#isOver = true;
    this.#upload?.discard();
    if (!this.#response.headersSent) explain();
    else this.#breakOff();
    this.#tell({ type: 'abort', cause: 'Cancel' });
  }

  #breakOff(): void {
    const response = this.#response;
    // The response waits behind an earlier one. Destroying it now would leave the connection open, and stuck on it.
    if (!response.socket) return void response.once('socket', () => process.nextTick(() => this.#breakOff()));
    // Node holds back what was written in this tick.
    response.uncork();
    response.socket.destroySoon();
  }

  #tell(signal: Inbound): void {
    this.#channel.signal(this.#callId, this, signal);
  }
}
