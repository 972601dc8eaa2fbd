import { SpanKind, trace } from '@opentelemetry/api';
import { type Carrier, endSpan, markFailed, type Tracing } from '../tracing/tracing.ts';
import type { CallError } from './errors.ts';
import type { CallOptions } from './types.ts';

/** Makes a call inside a span. The call's parent is the active span, unless `given` names another trace. */
export function traceCall(
  tracing: Tracing,
  { method, url, given }: { method: string; url: URL; given: CallOptions['trace'] },
  call: (carrier: Partial<Carrier>) => Promise<unknown>,
): Promise<unknown> {
  const { active } = tracing;
  const isSameTrace = given?.traceparent.split('-')[1] === trace.getSpanContext(active)?.traceId;
  const attributes = {
    'rpc.system.name': 'jsonrpc',
    'rpc.method': method,
    'server.address': url.hostname,
    'server.port': Number(url.port) || undefined,
  };
  const parent = given && !isSameTrace ? tracing.extract(given, active) : active;
  const { span, context } = tracing.open(method, { kind: SpanKind.CLIENT, attributes }, parent);
  // An SDK need not have W3C's propagator.
  const carrier = {
    traceparent: given?.traceparent,
    tracestate: given?.tracestate,
    ...tracing.inject(context),
  };
  return new Promise((resolve) => resolve(call(carrier)))
    .catch((error: unknown) => {
      const { code, name = 'Error', message } = Object(error) as Partial<CallError>;
      if (name === 'CallError') span.setAttribute('rpc.response.status_code', String(code));
      markFailed(span, name === 'CallError' ? code! : name, message);
      throw error;
    })
    .finally(() => endSpan(span));
}
