// Users import this module as `sluice-operator/client`.
import { EventEmitter } from 'node:events';
import { findMetadataFault } from '../rpc/model/call-metadata.ts';
import { CODES } from '../rpc/model/failures.ts';
import { findExcess } from '../rpc/model/nesting.ts';
import { MAX_REQUEST_BYTES } from '../rpc/model/limits.ts';
import { DeadlineWatch } from '../scheduler/deadline-watch.ts';
import { type Carrier, findTracing } from '../tracing/tracing.ts';
import { type CallHost, ClientCall } from './call.ts';
import { traceCall } from './client-span.ts';
import { CallError, notSent } from './errors.ts';
import { Links } from './links.ts';
import { RetryBudget } from './retry-budget.ts';
import type {
  AnyService,
  CallArguments,
  CallOptions,
  ClientOptions,
  ClientStats,
  LateResponse,
  MethodName,
  Result,
} from './types.ts';

export { CallError } from './errors.ts';
export type {
  CallOptions,
  ClientOptions,
  ClientStats,
  LateResponse,
  MethodName,
  Params,
  Result,
} from './types.ts';

const DEFAULT_TIMEOUT_MS = 30_000;
const MAX_TIMEOUT_MS = 24 * 3_600_000;
const MAX_OPEN_CALLS = 100_000;
/** This much of a request is reserved for its id and timeout. */
const ENVELOPE_BYTES = 100;
const SCHEMES: Record<string, string> = { 'http:': 'ws:', 'ws:': 'ws:', 'https:': 'wss:', 'wss:': 'wss:' };

/**
 * Creates a client, which connects at its first call. `S` is the service's type, as in `createClient<typeof service>({
 * url })`.
 */
export function createClient<S = AnyService>(options: ClientOptions): Client<S> {
  return new Client(options);
}

export class Client<S = AnyService> extends EventEmitter<{ late: [LateResponse] }> {
  readonly stats: ClientStats = { calls: 0, retries: 0, timeouts: 0, lateResponses: 0 };
  readonly #url: URL;
  readonly #timeoutMs: number;
  readonly #links: Links;
  readonly #budget = new RetryBudget();
  /** These calls wait for a connection. */
  readonly #unsent = new Set<ClientCall>();
  readonly #deadlines = new DeadlineWatch<ClientCall>((call) => this.#timeOut(call));
  readonly #host: CallHost = {
    dispatch: (call) => this.#dispatch(call),
    mayRetry: (isFree) => {
      const may = isFree || this.#budget.take();
      if (may) this.stats.retries++;
      return may;
    },
    hasIdleLink: () => (this.#links.choose(performance.now())?.busyUntil ?? 0) <= performance.now(),
    timeOut: (call) => this.#timeOut(call),
    finished: (call) => {
      this.#deadlines.delete(call);
      this.#unsent.delete(call);
      if (--this.#openCalls === 0) this.#idle?.resolve();
    },
    late: (response) => {
      this.stats.lateResponses++;
      this.emit('late', response);
    },
  };
  #openCalls = 0;
  /** This is set once the client is closing, and resolves when its last call ends. */
  #idle: PromiseWithResolvers<void> | undefined;

  constructor({
    url: given,
    token,
    timeoutMs = DEFAULT_TIMEOUT_MS,
    headers,
    tls = {},
    discover = true,
  }: ClientOptions) {
    super();
    const url = URL.parse(given);
    const scheme = url && SCHEMES[url.protocol];
    if (!scheme)
      throw new TypeError(`url must begin ws://, wss://, http:// or https://, and is "${String(given)}"`);
    url.protocol = scheme;
    this.#url = url;
    this.#timeoutMs = timeoutMs;
    this.#links = new Links({
      url,
      tls,
      discover,
      headers: { ...headers, ...(token && { authorization: `Bearer ${token.trim()}` }) },
      opened: () => this.#takeUnsent().forEach((call) => this.#dispatch(call)),
      unreachable: (why, status = 500) => {
        const error = notSent(
          `cannot connect to ${url.origin}: ${why}${status === 401 ? '; check the token' : ''}`,
        );
        for (const call of this.#takeUnsent()) {
          if (status < 500) call.fail(new CallError(error));
          else call.refuse(error);
        }
      },
    });
  }

  /** Returns the names of the pods that the client is connected to. */
  get members(): string[] {
    return this.#links.members;
  }

  /** Calls a method. The promise rejects with a `CallError`, or with the reason of the signal. */
  call<Name extends MethodName<S>>(
    method: Name,
    ...[params, options = {}]: CallArguments<S, Name>
  ): Promise<Result<S, Name>> {
    try {
      const {
        deadline = Infinity,
        timeoutMs: given = deadline === Infinity ? this.#timeoutMs : Infinity,
        signal,
        trace,
      } = options;
      if (!(given > 0)) throw new RangeError(`timeoutMs must be above 0, and is ${given}`);
      const timeoutMs = Math.min(given, deadline - Date.now(), MAX_TIMEOUT_MS);
      signal?.throwIfAborted();
      if (this.#idle) throw new CallError(notSent('the client is closed'));
      if (this.#openCalls >= MAX_OPEN_CALLS)
        throw new CallError(notSent(`this client has ${MAX_OPEN_CALLS} calls open`));
      const metadata = metadataOf(options);
      const start = (carrier: Partial<Carrier> | undefined): Promise<unknown> =>
        this.#start(new ClientCall(this.#host, method, params, { timeoutMs, signal, carrier, metadata }));
      const tracing = findTracing();
      const outcome = tracing
        ? traceCall(tracing, { method, url: this.#url, given: trace }, start)
        : start(trace && { traceparent: trace.traceparent, tracestate: trace.tracestate });
      return outcome as Promise<Result<S, Name>>;
    } catch (error) {
      return Promise.reject(error as Error);
    }
  }

  /** Lets open calls finish, and then closes its connections. */
  async close(): Promise<void> {
    this.#idle ??= Promise.withResolvers();
    if (this.#openCalls > 0) await this.#idle.promise;
    await this.#links.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #start(call: ClientCall): Promise<unknown> {
    const { request } = call;
    const limit = MAX_REQUEST_BYTES - ENVELOPE_BYTES;
    this.#openCalls++;
    this.stats.calls++;
    this.#budget.noteCall();
    this.#deadlines.set(call, call.deadline);
    // An oversized request is failed here, because the server would close the connection that other calls share, or
    // answer with no id.
    const isTooLarge = request.length * 3 > limit && Buffer.byteLength(request) > limit;
    const excess = isTooLarge ? `it is over ${MAX_REQUEST_BYTES} bytes` : findExcess(`{${request}`);
    if (excess) {
      call.fail(
        new CallError({
          code: CODES.invalidRequest,
          message: `Invalid Request: ${excess}`,
        }),
      );
    } else this.#dispatch(call);
    return call.outcome.promise;
  }

  #dispatch(call: ClientCall): void {
    const now = performance.now();
    if (now >= call.deadline) return this.#timeOut(call);
    const link = this.#links.choose(now);
    if (link) call.sendOn(link, now);
    else this.#unsent.add(call);
  }

  #timeOut(call: ClientCall): void {
    this.stats.timeouts++;
    call.timeOut();
  }

  #takeUnsent(): ClientCall[] {
    const calls = [...this.#unsent];
    this.#unsent.clear();
    return calls;
  }
}

/** A handler may pass its whole context as the options, and its own caller's headers must not go to another service. */
function metadataOf(options: CallOptions): CallOptions['metadata'] {
  const metadata = 'setMetadata' in options ? undefined : options.metadata;
  const fault = metadata === undefined ? undefined : findMetadataFault(metadata);
  if (fault) throw new TypeError(fault);
  return metadata;
}
