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

/** This is the W3C Trace Context, as the caller sent it. */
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
  /** These are the HTTP headers, or the gRPC metadata, by lower-case name. */
  readonly metadata: Readonly<Record<string, string | undefined>>;
  /** This is the HTTP request, with its body unread. Only a call by a `raw` route has one, and any other throws. */
  readonly request: Request;
  readonly trace: Trace | undefined;
  /** This logger adds the method and the trace id to each line. */
  readonly log: Logger;
  /** The message is undefined unless the call came from a subscription. */
  readonly message: Message | undefined;
  /**
   * Sends bytes, or any other value as JSON, to the broker of `spec.broker`. Resolves once the broker has acknowledged
   * it.
   */
  publish(topic: string, value: unknown, options?: PublishOptions): Promise<{ readonly id: string }>;
  /** Sets a header of a route's response, or gRPC metadata. JSON-RPC has no place for it. */
  setMetadata(name: string, value: string): void;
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
}

export type Handler<Params, Result> = (params: Params, context: Context) => Result;

export interface Method<Params, Result> extends MethodOptions {
  readonly handler: Handler<Params, Result>;
}

export interface CheckedMethod<Input, Params, Result> extends Method<Params, Result> {
  readonly input: Schema<Input, Params>;
}

export type Methods = Readonly<
  Record<
    string,
    Handler<never, unknown> | (MethodOptions & { input?: Schema<unknown>; handler: Handler<never, unknown> })
  >
>;

export interface Service<M extends Methods = Methods> {
  readonly methods: M;
  /** Each executor is a separate pool of handlers, for methods that must not wait behind the others. */
  readonly executors?: Readonly<Record<string, { handlers?: number; maxQueueLength?: number }>>;
  /** These .proto files are served by gRPC. Their paths are relative to the module. */
  readonly protoFiles?: readonly (string | URL)[];
  /** This hook runs in each worker before its first call. */
  readonly start?: (context: { log: Logger }) => unknown;
  /** This hook runs in each worker after its last call. */
  readonly stop?: (context: { log: Logger }) => unknown;
}

/** Defines a service. Make the result the module's default export. */
export function defineService<M extends Methods>(service: Service<M>): Service<M> {
  return Object.assign({ [SERVICE]: true }, service);
}

/** Gives the handler's parameter the type of what `input` produces. */
export function method<Input, Params, Result>(
  definition: CheckedMethod<Input, Params, Result>,
): CheckedMethod<Input, Params, Result>;
export function method<Result, Params = undefined>(
  definition: Method<Params, Result>,
): Method<NoInfer<Params>, Result>;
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
