import { types } from 'node:util';
import type { Logger } from 'pino';
import type { Context, Message, Middleware } from '../../service/index.ts';
import {
  CANCELLED,
  encodeError,
  EXPIRED_RUNNING,
  type Failure,
  INTERNAL_ERROR,
  invalidRequest,
  methodNotFound,
  type Outcome,
} from '../model/failures.ts';
import { decodeRequest, replaceHeaders, type RequestText } from '../model/http-text.ts';
import { skimTrace } from '../model/trace-context.ts';
import type { CallSpan, CallTracer } from '../telemetry/call-tracer.ts';
import { writeEvents } from '../web/event-stream.ts';
import { HttpIo } from '../web/http-io.ts';
import { toWebResponse, writeWebResponse } from '../web/web-response.ts';
import type { GrpcCodec } from './protos.ts';
import type { Inbound, CallSource, Outbound, WorkOrder } from '../model/messages.ts';
import { CallContext, type ContextSource } from './context.ts';
import { type ErrorReporter, FailureError } from './errors.ts';
import type { Implementation } from './implementation.ts';
import type { LoadedService } from './load-service.ts';
import { runWithin } from './middleware.ts';
import { readCallMetadata, readMessage, readRequest } from './params.ts';
import { Publications } from './publications.ts';
import { type ResultEncoder, withinLimit } from './result-encoder.ts';
import { Streams } from './streams.ts';
import { andThen, isThenable, validate } from './validation.ts';

export interface InvocationHost {
  readonly service: Pick<LoadedService, 'implementations' | 'codecs' | 'application'>;
  readonly tracer: CallTracer | undefined;
  readonly log: Logger;
  readonly results: ResultEncoder;
  readonly errors: ErrorReporter;
  emit(id: number, signal: Outbound): void;
}

/** Decodes, checks, runs and encodes one call in a worker. It makes no promise unless one of those steps does. */
export class Invocation implements ContextSource {
  readonly id: number;
  readonly method: string;
  readonly origin: CallSource;
  readonly deadline: number | undefined;
  readonly context: CallContext = new CallContext(this);
  readonly requestText: RequestText | undefined;
  meta: unknown = undefined;
  callMetadata: Context['metadata'] | undefined = undefined;
  message: Context['message'] = undefined;
  span: CallSpan | undefined = undefined;
  isAborted = false;
  /** Once the call is over, its id may belong to another call. */
  isOver = false;

  readonly #host: InvocationHost;
  readonly #arrivedAt: number;
  #body: string;
  #streams: Streams | undefined;
  #io: HttpIo | undefined;
  #publications: Publications | undefined;
  /** This error ended a stream of events, whose client was told in the stream. */
  #streamFailure: { error: unknown } | undefined;

  constructor(host: InvocationHost, order: WorkOrder, row: number, origin: CallSource) {
    this.#host = host;
    this.id = order.ids[row]!;
    this.method = order.methods[row]!;
    this.origin = origin;
    this.deadline = order.deadlines[row] || undefined;
    this.#arrivedAt = order.arrivals?.[row] ?? 0;
    this.#body = order.bodies[row]!;
    this.requestText = origin.socket && decodeRequest(this.#takeBody());
  }

  get streams(): Streams {
    return (this.#streams ??= new Streams((signal) => this.emit(signal), this.context.signal));
  }

  get io(): HttpIo {
    return (this.#io ??= new HttpIo(this));
  }

  get workerLog(): Logger {
    return this.#host.log;
  }

  get publish(): Context['publish'] {
    this.#publications ??= new Publications({
      tracer: this.#host.tracer,
      trace: this.span ? undefined : this.context.trace,
      send: (publication) => {
        if (this.isOver) throw new Error('cannot publish: the call is over');
        this.emit(publication);
      },
    });
    return this.#publications.publish;
  }

  emit(signal: Outbound): void {
    if (signal.type === 'item') this.span?.noteItem(signal.item);
    if (!this.isOver) this.#host.emit(this.id, signal);
  }

  /** Returns what the caller gets for an error. An aborted call's is not logged, since the call was asked to stop. */
  explain(error: unknown): Outcome {
    this.#io?.flush();
    if (this.isAborted) return INTERNAL_ERROR;
    return this.#report(error);
  }

  #report(error: unknown): Failure {
    const span = this.#openSpan();
    const failure = this.#host.errors.explain(error, this.context);
    span?.end(failure, error);
    return failure;
  }

  end(outcome: Outcome): void {
    this.#openSpan()?.end(outcome);
    this.#publications?.abandon();
    this.isOver = true;
  }

  receive(signal: Inbound): void {
    if (signal.type === 'abort') {
      this.isAborted = true;
      // The caller has its answer now, and the handler may never return.
      this.#openSpan()?.end(signal.cause === 'Deadline' ? EXPIRED_RUNNING : CANCELLED);
      CallContext.abort(this.context, signal.cause);
      this.#io?.onAbort?.();
    }
    if (signal.type === 'published') this.#publications?.receive(signal);
    else this.#streams?.receive(signal);
  }

  /** Runs the call and returns its encoded result. */
  run(): string | Promise<Outcome> {
    const { implementations, codecs, application } = this.#host.service;
    const { requestText } = this;
    if (application && requestText) {
      const span = this.#openSpan();
      if (!span) return application(requestText, this);
      // The application's own instrumentation takes its parent from the headers, as it would behind a proxy.
      const message = replaceHeaders(requestText.message, span.carrier);
      return span.within(() => application({ ...requestText, message }, this));
    }
    const { grpcPath } = this.origin;
    const implementation = implementations.get(this.method);
    const codec = grpcPath === undefined ? undefined : codecs.get(grpcPath);
    // A reload may have removed the method while the call waited.
    if (!implementation || (grpcPath && !codec)) throw new FailureError(methodNotFound(this.method));
    const params = codec ? undefined : this.#readParams();
    const span = this.#openSpan();
    if (span) return span.within(() => this.#dispatch(implementation, codec, params));
    return this.#dispatch(implementation, codec, params);
  }

  /** A span is opened as late as it can be, since its parent may be named in the request's body. */
  #openSpan(): CallSpan | undefined {
    const { tracer } = this.#host;
    if (!tracer || this.span) return this.span;
    const { method, origin, requestText, context } = this;
    // A call that ends before it is parsed has its `meta` only as text.
    const isUnparsed = this.#body !== '' && !origin.isHttp && origin.grpcPath === undefined;
    const carriers = [isUnparsed ? skimTrace(origin, this.#body) : this.meta, context.metadata];
    const wasTraced = context.trace !== undefined;
    this.span = tracer.open({
      method,
      origin,
      arrivedAt: this.#arrivedAt,
      request: requestText?.message,
      carriers,
    });
    if (!wasTraced) this.emit({ type: 'traced', traceId: this.span.ids.traceId });
    return this.span;
  }

  #dispatch(
    implementation: Implementation,
    codec: GrpcCodec | undefined,
    params: unknown,
  ): string | Promise<string> {
    const { middleware } = implementation;
    if (middleware) return this.#performWithin(middleware, implementation, codec, params);
    return this.#perform(implementation, codec, params);
  }

  /** Middleware sees a response that broke off as a failure, though what was written of it is still sent. */
  async #performWithin(
    middleware: readonly Middleware[],
    implementation: Implementation,
    codec: GrpcCodec | undefined,
    params: unknown,
  ): Promise<string> {
    let outcome = '';
    try {
      await runWithin(middleware, this.context, async () => {
        outcome = await this.#perform(implementation, codec, params);
        if (this.#streamFailure) throw this.#streamFailure.error;
        if (this.#io) this.context.signal.throwIfAborted();
      });
    } catch (error) {
      if (!this.#streamFailure || error !== this.#streamFailure.error) throw error;
    }
    return outcome;
  }

  #perform(
    implementation: Implementation,
    codec: GrpcCodec | undefined,
    params: unknown,
  ): string | Promise<string> {
    if (codec) return this.#runGrpc(implementation, codec);
    const result = this.#call(implementation, params);
    // The result for a broker's message is discarded.
    if (this.origin.message) return andThen(result, () => '');
    return isThenable(result)
      ? Promise.resolve(result).then((value) => this.#encode(value))
      : this.#encode(result);
  }

  #readParams(): unknown {
    if (this.origin.message) return this.#readMessage(this.origin.message);
    if (this.requestText) return JSON.parse(this.requestText.paramsJson || '{}');
    const { method = this.method, params, meta } = readRequest(this.#takeBody(), this.origin);
    // A front end that skims a call has checked the first of two members, where JSON keeps the last.
    if (method !== this.method || typeof (params ?? {}) !== 'object')
      throw new FailureError(invalidRequest('it has "method" or "params" twice'));
    this.meta = meta;
    this.callMetadata = readCallMetadata(meta);
    return params ?? undefined;
  }

  /** The body is dropped once it is decoded, so that a long call does not keep both forms in memory. */
  #takeBody(): string {
    const body = this.#body;
    this.#body = '';
    return body;
  }

  #readMessage(facts: Omit<Message, 'body'>): unknown {
    const body = Buffer.from(this.#takeBody(), 'latin1');
    this.message = { ...facts, body };
    this.meta = facts.properties;
    return readMessage(body);
  }

  #call({ handler, input }: Implementation, params: unknown): unknown {
    if (!input) return handler(params, this.context);
    return andThen(validate(input, params), (checked) => handler(checked, this.context));
  }

  #runGrpc(implementation: Implementation, codec: GrpcCodec): string | Promise<string> {
    if (codec.requestStream || codec.responseStream) return this.#stream(implementation, codec);
    const result = this.#call(implementation, codec.decode(this.#takeBody()));
    return andThen(result, (value) => withinLimit(codec.encode(value)));
  }

  async #stream(implementation: Implementation, codec: GrpcCodec): Promise<string> {
    const { handler, input } = implementation;
    const { context, streams } = this;
    const readItem = async (item: string): Promise<unknown> => {
      const value = codec.decode(item);
      return input ? await validate(input, value) : value;
    };
    const result = await (codec.requestStream
      ? handler(streams.read(readItem), context)
      : this.#call(implementation, codec.decode(this.#takeBody())));
    if (!codec.responseStream) return withinLimit(codec.encode(result));
    for await (const item of result as AsyncIterable<unknown>)
      await streams.write(withinLimit(codec.encode(item)));
    return '';
  }

  /** Only a route can answer with anything but JSON. */
  #encode(result: unknown): string | Promise<string> {
    if (!this.origin.isHttp || typeof result !== 'object' || result === null || isPlain(result))
      return this.#encodeJson(result);
    const { context } = this;
    const response = toWebResponse(result);
    if (response) return writeWebResponse(response, this.io, context.signal);
    if (!(Symbol.asyncIterator in result || types.isGeneratorObject(result))) return this.#encodeJson(result);
    const encoder = {
      encode: (value: unknown) => this.#encodeJson(value),
      encodeFailure: (error: unknown) => {
        this.#streamFailure = { error };
        return encodeError(this.#report(error));
      },
    };
    return writeEvents(result as AsyncIterable<unknown>, encoder, this.io, context.signal);
  }

  #encodeJson(result: unknown): string {
    return this.#host.results.encode(result, this.method, this.origin.isOwnClient);
  }
}

function isPlain(value: object): boolean {
  return Array.isArray(value) || (value.constructor === Object && !(Symbol.asyncIterator in value));
}
