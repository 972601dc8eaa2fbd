import type { Trace } from '../../service/index.ts';
import type { CallSource } from './messages.ts';

const TRACEPARENT = /^[0-9a-f]{2}-([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}$/;
/** A caller's state goes on into headers and into the properties of messages, so it must be fit for them. */
const TRACESTATE = /^[ -~]{1,512}$/;
const IN_HEAD = /\r\n(?:\r\n|traceparent: ([\w-]{55})\r\n)/i;
const IN_META = /"meta"\s*:\s*\{[^{}]*"traceparent"\s*:\s*"([\w-]{55})"/;
const IN_METADATA = /"traceparent":"([\w-]{55})"/;

export function readTrace(carrier: unknown): Trace | undefined {
  const { traceparent, tracestate } = Object(carrier) as Record<string, unknown>;
  const [whole, traceId] = (typeof traceparent === 'string' && TRACEPARENT.exec(traceparent)) || [];
  if (!whole || !traceId) return undefined;
  const hasState = typeof tracestate === 'string' && TRACESTATE.test(tracestate);
  return { traceparent: whole, traceId, tracestate: hasState ? tracestate : undefined };
}

/** Finds the caller's trace in a call that has not been parsed, and may never be. */
export function skimTrace(origin: CallSource, body: string): Trace | undefined {
  if (origin.message) return readTrace(origin.message.properties);
  if (origin.socket) return readTrace({ traceparent: IN_HEAD.exec(body)?.[1] });
  const isJsonRpc = !origin.isHttp && origin.grpcPath === undefined;
  const match = (isJsonRpc && IN_META.exec(body)) || IN_METADATA.exec(origin.metadataJson);
  return readTrace({ traceparent: match?.[1] });
}

/** Turns `performance.now()` into a time that the pod's worker processes share. */
export const POD_CLOCK_OFFSET_MS = Number(process.hrtime.bigint()) / 1e6 - performance.now();
