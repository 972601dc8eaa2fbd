import type { ConnectionOptions } from 'node:tls';
import type { Schema, Service, Trace } from '../service/index.ts';

type MethodsOf<S> = S extends Service<infer M> ? M : S extends { default: Service<infer M> } ? M : S;
type HandlerOf<M> = M extends { handler: infer H } ? H : M;
type FirstParameter<H> = H extends (...parameters: infer P) => unknown
  ? P extends []
    ? undefined
    : P[0]
  : never;

/** `S` is the type of a `defineService`, or of a module of plain functions. */
export type MethodName<S> = {
  [Name in keyof MethodsOf<S>]: HandlerOf<MethodsOf<S>[Name]> extends (...parameters: never) => unknown
    ? Name
    : never;
}[keyof MethodsOf<S>] &
  string;

export type Params<S, Name extends MethodName<S>> = MethodsOf<S>[Name] extends {
  input: Schema<infer Input, unknown>;
}
  ? Input
  : Structured<FirstParameter<HandlerOf<MethodsOf<S>[Name]>>>;

/** JSON-RPC's params are an object or an array, so single values are excluded. */
type Structured<T> = unknown extends T ? T : Exclude<T, string | number | boolean>;

export type Result<S, Name extends MethodName<S>> =
  HandlerOf<MethodsOf<S>[Name]> extends (...parameters: never) => infer R ? AsJson<Awaited<R>> : never;

/**
 * This is the type of a value after JSON: a Date arrives as a string, a small BigInt as a number, and undefined as
 * null.
 */
type AsJson<T> = unknown extends T ? T : T extends undefined | void ? null : InJson<T>;
type InJson<T> = T extends { toJSON(): infer J }
  ? J
  : T extends bigint
    ? bigint | number
    : T extends ReadonlyMap<unknown, infer Value>
      ? Record<string, InJson<Value>>
      : T extends ReadonlySet<infer Item>
        ? InJson<Item>[]
        : T extends object
          ? { [Key in keyof T]: InJson<T[Key]> }
          : T;

export type CallArguments<S, Name extends MethodName<S>> =
  undefined extends Params<S, Name>
    ? [params?: Params<S, Name>, options?: CallOptions]
    : [params: Params<S, Name>, options?: CallOptions];

export type AnyService = Record<string, (params: unknown) => unknown>;

export interface ClientOptions {
  /** Give the cluster's `status.endpoints.webSocket` or `status.endpoints.http`. */
  readonly url: string | URL;
  /** Give a bearer token if the cluster has `spec.auth`. */
  readonly token?: string;
  /** Calls that give no timeout get this one. The default is 30 s. */
  readonly timeoutMs?: number;
  /** These headers are sent once for each connection, and handlers see them as `metadata`. */
  readonly headers?: Record<string, string>;
  /** These are options for TLS connections, such as `ca`. */
  readonly tls?: ConnectionOptions;
  /** If this is false, every call goes through `url`, and never to a pod's own address. */
  readonly discover?: boolean;
}

/** A handler's context fits here, which passes its deadline, cancellation and trace on. */
export interface CallOptions {
  readonly timeoutMs?: number | undefined;
  /** The deadline is a time on the clock of `Date.now()`. */
  readonly deadline?: number | undefined;
  readonly signal?: AbortSignal | undefined;
  /** The handler sees these in `context.metadata`. A context's own are never passed on, since they hold credentials. */
  readonly metadata?: Readonly<Record<string, string | undefined>> | undefined;
  readonly trace?: (Pick<Trace, 'traceparent'> & Partial<Pick<Trace, 'tracestate'>>) | undefined;
}

/** This describes a response that came after its call had timed out. */
export interface LateResponse {
  readonly method: string;
  readonly member: string;
  /** The error code is undefined if the call succeeded. */
  readonly code: number | undefined;
  readonly timeoutMs: number;
  readonly totalMs: number;
  readonly queueMs: number;
  readonly handlerMs: number;
  /** This is the rest of the time, spent in the network, the pod's IO thread and this process's own event loop. */
  readonly transitMs: number;
}

export interface ClientStats {
  calls: number;
  retries: number;
  timeouts: number;
  lateResponses: number;
}
