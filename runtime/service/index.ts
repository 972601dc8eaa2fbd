// A service imports this module as `sluice-operator`. It loads nothing else, so a module may bundle it.
import type { Logger } from 'pino';
import type { Access, Priority, Visibility } from '../control/settings.ts';

/** This symbol marks a service, whichever copy of this package made it. */
export const SERVICE = Symbol.for('sluice.service');

export interface Caller {
  /** This is the caller's IP address. */
  readonly address: string;
  /** If `spec.auth` is set, this is the key of the caller's token in the Secret. */
  readonly name: string | undefined;
}

/** This is the W3C Trace Context of the call's span. With no OpenTelemetry SDK, it is what the caller sent. */
export interface Trace {
  readonly traceparent: string;
  readonly tracestate: string | undefined;
  readonly traceId: string;
}

/** This is the broker's message for which a subscribed method was called. */
export interface Message {
  /** The id is the same on every delivery. */
  readonly id: string;
  readonly topic: string;
  readonly body: Uint8Array;
  readonly tag?: string;
  readonly keys: readonly string[];
  readonly messageGroup?: string;
  readonly properties: Readonly<Record<string, string>>;
  /** The first delivery is attempt 1. */
  readonly attempt: number;
}

export interface PublishOptions extends Partial<
  Pick<Message, 'tag' | 'keys' | 'messageGroup' | 'properties'>
> {
  readonly delayMs?: number;
}

/** A method gets this as its second argument. */
export interface Context {
  readonly method: string;
  /** The deadline is the earlier of the method's timeout and the caller's, on the clock of `Date.now()`. */
  readonly deadline: number | undefined;
  /** This signal aborts at the deadline, and when the caller cancels or disconnects. */
  readonly signal: AbortSignal;
  readonly caller: Caller;
  /** These are the HTTP headers or the gRPC metadata, and what Sluice's client passed with the call, by lower-case name. */
  readonly metadata: Readonly<Record<string, string | undefined>>;
  /** This is the HTTP request, with its body unread. Only a call by a `raw` route has one, and any other throws. */
  readonly request: Request;
  readonly trace: Trace | undefined;
  /** This logger adds the method, the trace id, and the topic and id of any message to each line. */
  readonly log: Logger;
  /** The message is undefined unless the call came from a subscription. */
  readonly message: Message | undefined;
  /**
   * Sends bytes, or any other value as JSON, to the broker of `spec.broker`. Resolves once the broker has acknowledged
   * it.
   */
  readonly publish: (
    topic: string,
    value: unknown,
    options?: PublishOptions,
  ) => Promise<{ readonly id: string }>;
  /** Sets a header of a route's response, or gRPC metadata. JSON-RPC has no place for it. */
  readonly setMetadata: (name: string, value: string) => void;
}

/** This is a schema of zod, or of any library that follows Standard Schema. */
export interface Schema<Input = unknown, Output = Input> {
  readonly '~standard': {
    readonly validate: (value: unknown) => Validation<Output> | Promise<Validation<Output>>;
    readonly types?: { readonly input: Input; readonly output: Output } | undefined;
  };
}

export type Validation<Output> =
  | { readonly value: Output; readonly issues?: undefined }
  | {
      readonly issues: readonly { message: string; path?: readonly (PropertyKey | { key: PropertyKey })[] }[];
    };

/** `spec.methods` overrides these, field by field. */
export interface MethodOptions {
  readonly access?: Access;
  readonly priority?: Priority;
  /** A call must end within this time, including its wait in the queue. An example is `'2s'`. */
  readonly timeout?: string;
  /** If this is true, a call that was lost with its worker may be run again. */
  readonly idempotent?: boolean;
  /** This names one of the service's `executors`. */
  readonly executor?: string;
  /** At most this many of the method's calls run at once in a pod. */
  readonly maxConcurrency?: number;
  /** If this is true, each call has a worker to itself. */
  readonly exclusive?: boolean;
  /** This HTTP route also serves the method. An example is `'GET /users/:id'`. */
  readonly route?: `${'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE'} /${string}`;
  /** If this is true, the route's body is not read as params. The method takes it from `context.request`. */
  readonly raw?: boolean;
  /** This is the largest body that a raw route takes. Left out, it is 4 MiB. */
  readonly maxBodyBytes?: number;
  /** If this is true, the route is served without a token of `spec.auth`. */
  readonly anonymous?: boolean;
  /** This says how clients may call the method: by any protocol, only by its route, or not at all. */
  readonly visibility?: Visibility;
  /** The method is called for each message of this topic of `spec.broker`. */
  readonly subscribe?: {
    readonly topic: string;
    /** Left out, the consumer group is named after the RpcCluster and the method, as in `orders-ship`. */
    readonly group?: string;
    /** Only messages with one of these tags are taken. An example is `'paid || refunded'`. */
    readonly tags?: string;
    /** Only messages that match this SQL92 filter are taken. */
    readonly sql?: string;
  };
}

/** The hooks `start` and `stop` get this. Its `publish` may be kept, and used for as long as the worker runs. */
export type HookContext = Pick<Context, 'log' | 'publish'>;

declare const ADDED: unique symbol;

/** Only `next` makes this, so a middleware has to return what `next` did. It carries the types of the added fields. */
export interface Passed<Fields> {
  readonly [ADDED]: Fields;
}

/** Adds fields to the context and runs the rest of the call. The promise settles when the call ends. */
export type Next = <Fields extends object = object>(fields?: Fields) => Promise<Passed<Fields>>;

/** A middleware runs around a call. It adds `Fields` to the context, and reads `Needs` from earlier ones. */
export type Middleware<Fields = unknown, Needs = unknown> = (
  context: Context & Needs,
  next: Next,
) => Promise<Passed<Fields>>;

type Chain = readonly Middleware<unknown, never>[];

/** These are the fields that a middleware, or a list of them, adds to the context. */
export type FieldsOf<W> = W extends readonly [infer First, ...infer Rest]
  ? FieldsOf<First> & FieldsOf<Rest>
  : W extends Middleware<infer Fields, never>
    ? Fields
    : unknown;

/** A list fits this if each middleware needs only what those before it add. */
type InOrder<W, Added = unknown> = W extends readonly [infer First, ...infer Rest]
  ? readonly [Middleware<unknown, Added>, ...InOrder<Rest, Added & FieldsOf<First>>]
  : readonly Middleware<unknown, Added>[];

export type Handler<Params, Result, Fields = unknown> = (params: Params, context: Context & Fields) => Result;

export interface MethodDescription {
  /** This schema of the result goes in the OpenAPI and OpenRPC documents. Results are not checked against it. */
  readonly output?: Schema<unknown>;
  /** This text goes in the OpenAPI and OpenRPC documents. */
  readonly description?: string;
}

export interface Method<Params, Result, Fields = unknown> extends MethodOptions, MethodDescription {
  /** Give `skip` inside `method()`, which takes the skipped fields out of the context's type. */
  readonly skip?: undefined;
  readonly handler: Handler<Params, Result, Fields>;
}

export interface CheckedMethod<Input, Params, Result, Fields = unknown> extends Method<
  Params,
  Result,
  Fields
> {
  readonly input: Schema<Input, Params>;
}

/** The handler of a method that skips some middleware does not see their fields. */
interface MethodDefinition<Params, Result, Fields, Skipped extends Chain>
  extends MethodOptions, MethodDescription {
  /** These middleware of the service do not run for this method. */
  readonly skip?: Skipped;
  readonly handler: Handler<Params, Result, Without<Fields, FieldsOf<Skipped>>>;
}

type Without<Fields, Removed> = unknown extends Removed ? Fields : Omit<Fields, keyof Removed>;

export type Methods<Fields = never> = Readonly<
  Record<
    string,
    Handler<never, unknown, Fields> | (Method<never, unknown, Fields> & { readonly input?: Schema<unknown> })
  >
>;

export interface Service<M = Methods, W extends Chain = Chain> {
  /** These run in order around every call, before its params are checked. */
  readonly middleware?: W;
  readonly methods: M;
  /** Each executor is a separate pool of handlers, for methods that must not wait behind the others. */
  readonly executors?: Readonly<Record<string, { handlers?: number; maxQueueLength?: number }>>;
  /** These .proto files are served by gRPC. Their paths are relative to the module. */
  readonly protoFiles?: readonly (string | URL)[];
  /** This hook runs in each worker before its first call. */
  readonly start?: (context: HookContext) => unknown;
  /** This hook runs in each worker after its last call. */
  readonly stop?: (context: HookContext) => unknown;
}

/** Defines a service. Make the result the module's default export. */
export function defineService<M extends Methods<FieldsOf<W>>, const W extends Chain = readonly Middleware[]>(
  service: Service<M, W> & {
    readonly middleware?: NoInfer<InOrder<W>>;
    readonly methods: NoInfer<Methods<FieldsOf<W>>>;
  },
): Service<M> {
  return Object.assign({ [SERVICE]: true }, service);
}

/** Gives a middleware's parameters their types, and infers the fields that it adds. */
export function middleware<Fields, Needs = unknown>(
  run: Middleware<Fields, Needs>,
): Middleware<Fields, Needs> {
  return run;
}

/** Gives the handler's parameters the types of what `input` produces, and of what the service's middleware adds. */
export function method<Input, Params, Result, Fields = unknown, const Skipped extends Chain = []>(
  definition: MethodDefinition<Params, Result, Fields, Skipped> & { readonly input: Schema<Input, Params> },
): CheckedMethod<Input, Params, Result, Fields>;
export function method<Result, Params = undefined, Fields = unknown, const Skipped extends Chain = []>(
  definition: MethodDefinition<Params, Result, Fields, Skipped>,
): Method<NoInfer<Params>, Result, Fields>;
// With an overload that returns a function, TypeScript infers the service's middleware before it looks at these calls.
export function method<H extends Handler<never, unknown>>(
  handler: H,
): (...parameters: Parameters<H>) => ReturnType<H>;
export function method(definition: object): object {
  return definition;
}

/**
 * Throw this to show the caller an error. A code from 400 to 599 is also the HTTP status, and one from 1 to 16 the gRPC
 * status.
 */
export class RpcError extends Error {
  override readonly name = 'RpcError';
  readonly expose = true;
  readonly code: number;
  readonly data: unknown;

  constructor(code: number, message: string, data?: unknown) {
    super(message);
    this.code = code;
    this.data = data;
  }
}

/** This is a waiting call, as a module's `CallQueue` sees it. */
export interface QueuedCall {
  readonly method: string;
  readonly access: Access;
  readonly caller: Caller;
  readonly metadata: Context['metadata'];
  /** The params are parsed on first use. They are undefined for a gRPC call. */
  readonly params: unknown;
  /** Both times are on the clock of `performance.now()`. The deadline is Infinity if the call has none. */
  readonly arrivedAt: number;
  readonly deadline: number;
}

/** For `queueType: Custom`, a module exports a class `CallQueue` that implements this. */
export interface CustomQueue {
  push(call: QueuedCall): void;
  /** Removes and returns the call to run next. */
  take(): QueuedCall | undefined;
  /** Removes a call that has expired or was cancelled. */
  remove(call: QueuedCall): void;
}
