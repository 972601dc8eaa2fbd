import type { Logger } from 'pino';
import type { Context, Message, Schema, Validation } from '../../service/index.ts';
import { invalidParams, methodNotFound } from '../model/failures.ts';
import type { GrpcCodec } from './protos.ts';
import type { Inbound, CallSource, Outbound, WorkOrder } from '../model/messages.ts';
import { CallContext, type ContextSource } from './context.ts';
import { FailureError } from './errors.ts';
import type { Implementation } from './implementation.ts';
import type { LoadedService } from './load-service.ts';
import { readMessage, readRequest } from './params.ts';
import { Publications } from './publications.ts';
import { type ResultEncoder, withinLimit } from './result-encoder.ts';
import { Streams } from './streams.ts';

const MAX_ISSUES = 20;

export interface InvocationHost {
  readonly service: LoadedService;
  readonly log: Logger;
  readonly results: ResultEncoder;
  emit(id: number, signal: Outbound): void;
}

/** Decodes, checks, runs and encodes one call in a worker. It makes no promise unless one of those steps does. */
export class Invocation implements ContextSource {
  readonly id: number;
  readonly method: string;
  readonly origin: CallSource;
  readonly deadline: number | undefined;
  readonly context: CallContext = new CallContext(this);
  meta: unknown = undefined;
  message: Context['message'] = undefined;
  isAborted = false;
  /** Once the call is over, its id may belong to another call. */
  isOver = false;

  readonly #host: InvocationHost;
  #body: string;
  #streams: Streams | undefined;
  #publications: Publications | undefined;

  constructor(host: InvocationHost, order: WorkOrder, row: number) {
    this.#host = host;
    this.id = order.ids[row]!;
    this.method = order.methods[row]!;
    this.origin = order.origins[row]!;
    this.deadline = order.deadlines[row] || undefined;
    this.#body = order.bodies[row]!;
  }

  get workerLog(): Logger {
    return this.#host.log;
  }

  get publish(): Context['publish'] {
    this.#publications ??= new Publications((signal) => {
      if (this.isOver) throw new Error('cannot publish: the call is over');
      this.emit(signal);
    });
    return this.#publications.publish;
  }

  emit(signal: Outbound): void {
    if (!this.isOver) this.#host.emit(this.id, signal);
  }

  receive(signal: Inbound): void {
    if (signal.type === 'abort') {
      this.isAborted = true;
      CallContext.abort(this.context, signal.cause);
    }
    if (signal.type === 'published') this.#publications?.receive(signal);
    else this.#streams?.receive(signal);
  }

  /** Runs the call and returns its encoded result. */
  run(): string | Promise<string> {
    const { implementations, codecs } = this.#host.service;
    const { grpcPath } = this.origin;
    const implementation = implementations.get(this.method);
    const codec = grpcPath === undefined ? undefined : codecs.get(grpcPath);
    // A reload may have removed the method while the call waited.
    if (!implementation || (grpcPath && !codec)) throw new FailureError(methodNotFound(this.method));
    if (codec) return this.#runGrpc(implementation, codec);
    if (this.origin.message) return this.#consume(implementation, this.origin.message);
    const { params, meta } = readRequest(this.#takeBody());
    this.meta = meta;
    const result = this.#call(implementation, params ?? undefined);
    return isThenable(result)
      ? Promise.resolve(result).then((value) => this.#encodeJson(value))
      : this.#encodeJson(result);
  }

  /** The body is dropped once it is decoded, so that a long call does not keep both forms in memory. */
  #takeBody(): string {
    const body = this.#body;
    this.#body = '';
    return body;
  }

  /** Runs the method for a broker's message. Its result is discarded. */
  #consume(implementation: Implementation, facts: Omit<Message, 'body'>): string | Promise<string> {
    const body = Buffer.from(this.#takeBody(), 'latin1');
    this.message = { ...facts, body };
    this.meta = facts.properties;
    return andThen(this.#call(implementation, readMessage(body)), () => '');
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
    const { context } = this;
    const streams = new Streams((signal) => this.emit(signal), context.signal);
    this.#streams = streams;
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

  #encodeJson(result: unknown): string {
    return this.#host.results.encode(result, this.method, this.origin.isOwnClient);
  }
}

function validate(schema: Schema, value: unknown): unknown {
  return andThen(schema['~standard'].validate(value), (verdict) => {
    const validation = verdict as Validation<unknown>;
    if (!validation.issues) return validation.value;
    const issues = validation.issues.slice(0, MAX_ISSUES).map(({ path = [], message }) => ({
      path: path.map((step) => String(typeof step === 'object' ? step.key : step)).join('.'),
      message,
    }));
    const why = issues.map(({ path, message }) => (path ? `${path}: ${message}` : message)).join('; ');
    throw new FailureError(invalidParams(why, JSON.stringify({ issues })));
  });
}

function andThen<Result>(value: unknown, next: (value: unknown) => Result): Result | Promise<Result> {
  return isThenable(value) ? Promise.resolve(value).then(next) : next(value);
}

function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as Partial<PromiseLike<unknown>> | null | undefined)?.then === 'function';
}
