// What a service imports as `sluice-operator`. It loads nothing else, so a module may bundle it.
import type { Logger } from 'pino';
import type { Access, Priority, Visibility } from '../control/settings.ts';

/** Tells a service from a plain default export, whichever copy of this package made it. */
export const SERVICE = Symbol.for('sluice.service');

export interface Caller {
  /** Its IP address. */
  readonly address: string;
  /** The key of its token in the Secret, if `spec.auth` is set. */
  readonly name: string | undefined;
}

/** W3C Trace Context, as the caller sent it. */
export interface Trace {
  readonly traceparent: string;
  readonly tracestate: string | undefined;
  readonly traceId: string;
}

/** What a subscribed method was called for. */
export interface Message {
  /** The same on every delivery. */
  readonly id: string;
  readonly topic: string;
  readonly body: Uint8Array;
  readonly tag?: string;
  readonly keys: readonly string[];
  readonly messageGroup?: string;
  readonly properties: Readonly<Record<string, string>>;
  /** Counts from 1. */
  readonly attempt: number;
}

export interface PublishOptions extends Partial<
  Pick<Message, 'tag' | 'keys' | 'messageGroup' | 'properties'>
> {
  readonly delayMs?: number;
}

/** The second argument of a method. */
export interface Context {
  readonly method: string;
  /** On the clock of `Date.now()`: the earlier of the method's timeout and the caller's. */
  readonly deadline: number | undefined;
  /** Aborts at the deadline, and when the caller cancels or disconnects. */
  readonly signal: AbortSignal;
  readonly caller: Caller;
  /** The HTTP headers, or the gRPC metadata, by lower-case name. */
  readonly metadata: Readonly<Record<string, string | undefined>>;
  readonly trace: Trace | undefined;
  /** Its lines carry the method and the trace id. */
  readonly log: Logger;
  /** Undefined unless the call came from a subscription. */
  readonly message: Message | undefined;
  /** Sends bytes, or any other value as JSON, to the broker of `spec.broker`. Resolves once that has acknowledged it. */
  publish(topic: string, value: unknown, options?: PublishOptions): Promise<{ readonly id: string }>;
  /** Sets a header of a route's response, or gRPC metadata. JSON-RPC has no place for it. */
  setMetadata(name: string, value: string): void;
}

/** A schema of zod, or of any library that follows Standard Schema. */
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
  /** Its deadline, waiting included, such as `'2s'`. */
  readonly timeout?: string;
  /** Whether a call that was lost with its worker may be run again. */
  readonly idempotent?: boolean;
  /** One of the service's `executors`. */
  readonly executor?: string;
  /** The most of its calls that run at once in a pod. */
  readonly maxConcurrency?: number;
  /** Whether each call has a worker to itself. */
  readonly exclusive?: boolean;
  /** Such as `'GET /users/:id'`. */
  readonly route?: `${'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE'} /${string}`;
  /** How clients may call it: by any protocol, only by its route, or not at all. */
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
  /** Pools of handlers of its own, for methods that must not wait behind the others. */
  readonly executors?: Readonly<Record<string, { handlers?: number; maxQueueLength?: number }>>;
  /** The .proto files to serve by gRPC, relative to the module. */
  readonly protoFiles?: readonly (string | URL)[];
  /** Runs in each worker before it gets a call. */
  readonly start?: (context: { log: Logger }) => unknown;
  /** Runs in each worker after its last call. */
  readonly stop?: (context: { log: Logger }) => unknown;
}

/** The module's default export. */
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

/** An error for the caller. A code from 400 to 599 is also the HTTP status, and one from 1 to 16 the gRPC status. */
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

/** A waiting call, as a module's `CallQueue` sees it. */
export interface QueuedCall {
  readonly method: string;
  readonly access: Access;
  readonly caller: Caller;
  readonly metadata: Context['metadata'];
  /** Parsed on first use. Undefined for gRPC. */
  readonly params: unknown;
  /** On the clock of `performance.now()`. The deadline is Infinity if it has none. */
  readonly arrivedAt: number;
  readonly deadline: number;
}

/** What the class that a module exports as `CallQueue` implements, for `queueType: Custom`. */
export interface CustomQueue {
  push(call: QueuedCall): void;
  /** Removes and returns the call to run next. */
  take(): QueuedCall | undefined;
  /** The call expired or was cancelled. */
  remove(call: QueuedCall): void;
}
