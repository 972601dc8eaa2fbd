import {
  type Context,
  defaultTextMapGetter,
  defaultTextMapSetter,
  ROOT_CONTEXT,
  type Span,
  type SpanOptions,
  SpanStatusCode,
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
    return this.#registered.propagation?.extract(base, carrier, defaultTextMapGetter) ?? base;
  }

  inject(context: Context): Carrier {
    const carrier = {};
    this.#registered.propagation?.inject(context, carrier, defaultTextMapSetter);
    return carrier;
  }

  open(name: string, options: SpanOptions, parent: Context): OpenSpan {
    const span = this.#tracer.startSpan(name, options, parent);
    return { span, context: trace.setSpan(parent, span) };
  }

  within<Result>(context: Context, work: () => Result): Result {
    const manager = this.#registered.context;
    return manager ? manager.with(context, work) : work();
  }
}

export function markFailed(span: Span, type: string | number, message?: string): void {
  span.setAttribute('error.type', String(type)).setStatus({ code: SpanStatusCode.ERROR, message });
}
