import {
  type Context,
  defaultTextMapSetter,
  diag,
  INVALID_SPAN_CONTEXT,
  ROOT_CONTEXT,
  type Span,
  type SpanOptions,
  SpanStatusCode,
  type TextMapGetter,
  trace,
  type Tracer,
} from '@opentelemetry/api';
import { findRegistered, type Registered } from './registered.ts';

/** A carrier has a trace's context as text, such as `traceparent` and `baggage`. */
export type Carrier = Record<string, string>;

export interface OpenSpan {
  readonly span: Span;
  /** Work that runs in this context becomes a part of the span. */
  readonly context: Context;
}

const MAX_VALUE_LENGTH = 8192;
const MAX_KEYS = 128;
/** A carrier comes from a caller, and JSON-RPC's `meta` may hold anything. */
const GETTER: TextMapGetter<object> = {
  keys: (carrier) => Object.keys(carrier).slice(0, MAX_KEYS),
  get(carrier, key) {
    const value = (carrier as Record<string, unknown>)[key];
    return typeof value === 'string' && value.length <= MAX_VALUE_LENGTH ? value : undefined;
  },
};

let latest: { provider: Registered['trace']; tracing: Tracing } | undefined;

/** Returns undefined unless an SDK has been started, so that tracing costs nothing while it is off. */
export function findTracing(): Tracing | undefined {
  const registered = findRegistered();
  if (!registered?.trace) return undefined;
  if (latest?.provider !== registered.trace)
    latest = { provider: registered.trace, tracing: new Tracing(registered) };
  return latest.tracing;
}

/** Makes spans with whichever SDK this thread has. */
export class Tracing {
  readonly #registered: Registered;
  readonly #tracer: Tracer;

  constructor(registered: Registered) {
    this.#registered = registered;
    this.#tracer = registered.trace!.getTracer('sluice');
  }

  get active(): Context {
    return this.#registered.context?.active() ?? ROOT_CONTEXT;
  }

  extract(carrier: object, base = ROOT_CONTEXT): Context {
    return guard(() => this.#registered.propagation?.extract(base, carrier, GETTER)) ?? base;
  }

  inject(context: Context): Carrier {
    const carrier = {};
    guard(() => this.#registered.propagation?.inject(context, carrier, defaultTextMapSetter));
    return carrier;
  }

  open(name: string, options: SpanOptions, parent: Context): OpenSpan {
    const span =
      guard(() => this.#tracer.startSpan(name, options, parent)) ??
      trace.wrapSpanContext(INVALID_SPAN_CONTEXT);
    return { span, context: trace.setSpan(parent, span) };
  }

  within<Result>(context: Context, work: () => Result): Result {
    const manager = this.#registered.context;
    return manager ? manager.with(context, work) : work();
  }
}

export function endSpan(span: Span, atMs?: number): void {
  guard(() => span.end(atMs));
}

/** A propagator, a sampler or a processor that throws must not fail a call. */
function guard<Result>(work: () => Result): Result | undefined {
  try {
    return work();
  } catch (error) {
    diag.error('tracing failed', error);
    return undefined;
  }
}

export function markFailed(span: Span, type: string | number, message?: string): void {
  span.setAttribute('error.type', String(type)).setStatus({ code: SpanStatusCode.ERROR, message });
}
