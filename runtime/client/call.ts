import { backoffMs } from '../control/backoff.ts';
import { InexactError, stringifyExact } from '../control/exact-json.ts';
import { CODES } from '../rpc/model/failures.ts';
import { CallError, type ErrorBody } from './errors.ts';
import type { Awaiting, Link, Response } from './link.ts';
import type { CallOptions, LateResponse } from './types.ts';

const MAX_TRIES = 6;
const REDIAL = { firstMs: 50, maxMs: 1000 };

export interface CallHost {
  /** Sends the call on a link, now or as soon as there is one. */
  dispatch(call: ClientCall): void;
  mayRetry(isFree: boolean): boolean;
  /** Tells whether another pod could take a call now. */
  hasIdleLink(): boolean;
  timeOut(call: ClientCall): void;
  finished(call: ClientCall): void;
  late(response: LateResponse): void;
}

/** Follows one call through all its tries. A try is repeated only if it is known not to have run. */
export class ClientCall implements Awaiting {
  readonly outcome = Promise.withResolvers<unknown>();
  readonly deadline: number;
  readonly #host: CallHost;
  readonly #method: string;
  /** This is the request's JSON up to the value of the timeout, which each try fills in. */
  readonly request: string;
  readonly #timeoutMs: number;
  readonly #signal: AbortSignal | undefined;
  #sent: { link: Link; id: number; at: number } | undefined;
  #tries = 0;
  #state: 'open' | 'timedOut' | 'over' = 'open';

  constructor(
    host: CallHost,
    method: string,
    params: unknown,
    {
      timeoutMs,
      signal,
      carrier,
      metadata,
    }: CallOptions & { timeoutMs: number; carrier: object | undefined },
  ) {
    const fields = (carrier ?? metadata) && JSON.stringify({ ...carrier, metadata }).slice(1, -1);
    const meta = fields ? `{${fields},` : '{';
    this.request = `"method":${JSON.stringify(method)},"params":${encodeParams(params)},"meta":${meta}"timeoutMs":`;
    this.#host = host;
    this.#method = method;
    this.#timeoutMs = timeoutMs;
    this.#signal = signal;
    this.deadline = performance.now() + timeoutMs;
    signal?.addEventListener('abort', this);
  }

  sendOn(link: Link, now: number): void {
    const id = link.send(`${this.request}${Math.max(1, Math.ceil(this.deadline - now))}}`, this);
    this.#sent = { link, id, at: now };
  }

  answer({ result, error, meta }: Response, link: Link): void {
    const sentAt = this.#sent?.at ?? 0;
    // Timers are coarse, and the server's own answer at the deadline often comes first.
    if (this.#state === 'open' && error?.code === CODES.pastDeadline && performance.now() >= this.deadline)
      this.#host.timeOut(this);
    this.#sent = undefined;
    if (this.#state === 'timedOut' && meta) {
      const [totalMs, queueMs, handlerMs] = [
        performance.now() - sentAt,
        meta.queueUs / 1000,
        meta.handlerUs / 1000,
      ];
      const times = {
        timeoutMs: this.#timeoutMs,
        totalMs,
        queueMs,
        handlerMs,
        transitMs: totalMs - queueMs - handlerMs,
      };
      return this.#host.late({ method: this.#method, member: link.member!, code: error?.code, ...times });
    }
    if (error?.code === CODES.refused) return this.refuse(error, link);
    if (error) return this.fail(new CallError(error));
    if (this.#end('over')) this.outcome.resolve(result);
  }

  /** Retries or fails a call that did not run. `link` is the one that refused it, if the call got as far as a pod. */
  refuse(error: ErrorBody, link?: Link): void {
    if (this.#state !== 'open') return;
    const { cause, retryAfterMs = 0 } = Object(error.data) as { cause?: string; retryAfterMs?: number };
    const now = performance.now();
    if (link) link.busyUntil = now + retryAfterMs;
    this.#tries++;
    const waitMs = link ? (this.#host.hasIdleLink() ? 0 : retryAfterMs) : backoffMs(REDIAL, this.#tries);
    // A retry costs no budget if it adds no load to a pod, because the pod has gone or was never reached.
    const isFree = !link || cause === 'ShuttingDown';
    if (this.#tries >= MAX_TRIES || now + waitMs >= this.deadline || !this.#host.mayRetry(isFree))
      return this.fail(new CallError(error));
    setTimeout(() => this.#state === 'open' && this.#host.dispatch(this), waitMs);
  }

  fail(error: unknown): void {
    if (this.#end('over')) this.outcome.reject(error);
  }

  /** Fails the call at its deadline. The server knows the deadline too, so no cancellation is sent. */
  timeOut(): void {
    const fate = this.#sent ? 'and it may have run' : 'and it never ran';
    const message = `Past its deadline: ${this.#method} had no answer in ${Math.round(this.#timeoutMs)} ms, ${fate}`;
    if (this.#end('timedOut')) this.outcome.reject(new CallError({ code: CODES.pastDeadline, message }));
  }

  /** This is called when the call's signal aborts. */
  handleEvent(): void {
    this.#sent?.link.cancel(this.#sent.id);
    this.fail(this.#signal?.reason);
  }

  #end(state: 'timedOut' | 'over'): boolean {
    if (this.#state !== 'open') return false;
    this.#state = state;
    this.#signal?.removeEventListener('abort', this);
    this.#host.finished(this);
    return true;
  }
}

function encodeParams(params: unknown): string {
  try {
    return stringifyExact(params, { isReadExactly: true }) ?? 'null';
  } catch (error) {
    throw error instanceof InexactError ? new TypeError(`the params have ${error.message}`) : error;
  }
}
