import type { AccessLog } from '../../logging/access-log.ts';
import { PerSecond } from '../../logging/per-second.ts';
import type { Failure } from '../model/failures.ts';
import { decodeRequest, readTarget } from '../model/http-text.ts';
import type { CallSource, UnfinishedCall } from '../model/messages.ts';
import { POD_CLOCK_OFFSET_MS, skimTrace } from '../model/trace-context.ts';

/** An overloaded pod refuses any number of calls, and its workers have no time to trace them all. */
const MAX_UNFINISHED_PER_SECOND = 100;
const MAX_METHOD_LENGTH = 200;

/** These facts of a call are taken when it arrives, since its body is let go before it ends. */
export interface CallRecord {
  readonly method: string;
  readonly origin: CallSource;
  readonly target: { readonly verb: string; readonly url: string } | undefined;
  readonly traceparent: string | undefined;
  traceId: string | undefined;
}

export interface CallEnd {
  readonly status: number;
  readonly failure: Failure | undefined;
  /** These times are on the clock of `performance.now()`. A call that never had a handler has no start. */
  readonly arrivedAt: number;
  readonly startedAt?: number | undefined;
  /** This is false if a worker has the call, and so makes its span. */
  readonly needsSpan: boolean;
}

/** Writes the access log, and has a worker trace the calls that no worker finishes. */
export class CallRecords {
  accessLog: AccessLog | undefined;
  /** This is set while the workers have an OpenTelemetry SDK. */
  traceUnfinished: ((call: UnfinishedCall) => void) | undefined;
  readonly #unfinished = new PerSecond();

  /** Returns undefined if nothing is recorded, which is all that a call then pays. */
  open(method: string, origin: CallSource, body: string): CallRecord | undefined {
    if (!this.accessLog && !this.traceUnfinished) return undefined;
    const { traceparent, traceId } = skimTrace(origin, body) ?? {};
    const target = origin.socket && readTarget(decodeRequest(body).message);
    return { method: method.slice(0, MAX_METHOD_LENGTH), origin, target, traceparent, traceId };
  }

  close(record: CallRecord, { status, failure, arrivedAt, startedAt, needsSpan }: CallEnd): void {
    const { method, origin, target, traceparent, traceId } = record;
    const now = performance.now();
    this.accessLog?.write({
      method,
      status,
      code: failure?.code,
      durationMs: round(now - arrivedAt),
      queueMs: round((startedAt || now) - arrivedAt),
      protocol: protocolOf(origin),
      address: origin.address,
      caller: origin.name,
      ...target,
      traceId,
      messageId: origin.message?.id,
    });
    // A message that had no handler is only offered again.
    if (!failure || !needsSpan || (origin.message && !startedAt)) return;
    if (!this.#unfinished.admits(MAX_UNFINISHED_PER_SECOND, now)) return;
    const times = { arrivedAt: arrivedAt + POD_CLOCK_OFFSET_MS, endedAt: now + POD_CLOCK_OFFSET_MS };
    const request = target && `${target.verb} ${target.url} `;
    this.traceUnfinished?.({ type: 'unfinished', method, origin, request, traceparent, failure, ...times });
  }
}

function protocolOf({ message, grpcPath, isHttp }: CallSource): 'message' | 'grpc' | 'http' | 'json-rpc' {
  if (message) return 'message';
  if (grpcPath) return 'grpc';
  return isHttp ? 'http' : 'json-rpc';
}

function round(ms: number): number {
  return Math.round(ms * 1000) / 1000;
}
