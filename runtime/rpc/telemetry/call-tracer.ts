import { randomBytes } from 'node:crypto';
import { type Context, ROOT_CONTEXT, SpanKind, trace, TraceFlags } from '@opentelemetry/api';
import {
  type Carrier,
  endSpan,
  findTracing,
  markFailed,
  type OpenSpan,
  type Tracing,
} from '../../tracing/tracing.ts';
import type { Failure, Outcome } from '../model/failures.ts';
import type { CallSource, Published, UnfinishedCall } from '../model/messages.ts';
import { statusOf } from '../model/statuses.ts';
import { POD_CLOCK_OFFSET_MS } from '../model/trace-context.ts';
import { copyThrown, isErrorCopy } from '../workers/thrown.ts';
import { describeCall, describeEnd, describeTopic } from './span-facts.ts';

const PROBE_AGENT = /^(kube-probe|ELB-HealthChecker|GoogleHC)\//;

export interface TracedCall {
  readonly method: string;
  readonly origin: CallSource;
  /** This is when the call reached the scheduler, on the pod's clock. */
  readonly arrivedAt: number;
  readonly request?: string | undefined;
  /** The first of these that names a span is the call's parent. The last has the call's headers. */
  readonly carriers: readonly unknown[];
}

export interface SendSpan {
  readonly carrier: Carrier;
  /** It has no answer if its call ended first. */
  end(answer?: Pick<Published, 'messageId' | 'failure'>): void;
}

/** Makes the spans of a worker's calls and publications. Only a worker that has an SDK loads it. */
export class CallTracer {
  readonly #tracing = findTracing()!;

  open(call: TracedCall): CallSpan {
    return new CallSpan(this.#tracing, call, this.#findParent(call.carriers));
  }

  /** Records a call that no worker finished, such as one that was refused. */
  record({ failure, traceparent, endedAt, ...call }: UnfinishedCall): void {
    const parent = this.#tracing.extract({ traceparent });
    new CallSpan(this.#tracing, { ...call, carriers: [] }, parent, endedAt).end(failure);
  }

  openSend(topic: string): SendSpan {
    const tracing = this.#tracing;
    const options = { kind: SpanKind.PRODUCER, attributes: describeTopic('send', topic) };
    const { span, context } = tracing.open(`send ${topic}`, options, tracing.active);
    return {
      carrier: tracing.inject(context),
      end({ messageId, failure } = {}) {
        span.setAttributes({ 'messaging.message.id': messageId });
        if (failure) markFailed(span, '_OTHER', failure);
        endSpan(span);
      },
    };
  }

  #findParent(carriers: readonly unknown[]): Context {
    return carriers
      .filter((carrier) => typeof carrier === 'object' && carrier !== null && !Array.isArray(carrier))
      .reduceRight((base: Context, carrier) => this.#tracing.extract(carrier as object, base), ROOT_CONTEXT);
  }
}

/** A call's span begins when the call arrived, and has a child for its wait in the queue. */
export class CallSpan {
  readonly #tracing: Tracing;
  readonly #origin: CallSource;
  readonly #open: OpenSpan;
  /** The SDK reads the time in whole milliseconds, so a span's own times are counted from one reading. */
  readonly #wallOffsetMs = Date.now() - performance.now();
  readonly #endedAt: number | undefined;
  #status = 0;
  #hasEnded = false;

  constructor(tracing: Tracing, call: TracedCall, parent: Context, endedAt?: number) {
    this.#tracing = tracing;
    this.#origin = call.origin;
    this.#endedAt = endedAt;
    if (isProbe(call)) {
      this.#open = openUnsampled();
      return;
    }
    const { name, kind, attributes } = describeCall(call.method, call.origin, call.request);
    const startTime = this.#toWallMs(call.arrivedAt);
    this.#open = tracing.open(name, { kind, attributes, startTime }, parent);
    if (endedAt === undefined && this.#open.span.isRecording())
      endSpan(tracing.open('queue', { startTime }, this.#open.context).span, this.#toWallMs());
  }

  get carrier(): Carrier {
    return this.#tracing.inject(this.#open.context);
  }

  get ids(): { readonly traceId: string; readonly spanId: string } {
    return this.#open.span.spanContext();
  }

  within<Result>(work: () => Result): Result {
    return this.#tracing.within(this.#open.context, work);
  }

  /** The first part of a streamed HTTP response has its status. */
  noteItem(item: string): void {
    if (this.#origin.isHttp) this.#status ||= statusOf(item);
  }

  #recordException(error: unknown): void {
    const copy = copyThrown(error);
    if (!isErrorCopy(copy)) return;
    this.#open.span.recordException(
      { name: copy.type, message: copy.message, stack: copy.stack },
      this.#toWallMs(),
    );
  }

  /** `thrown` is what the handler threw. */
  end(outcome: Outcome, thrown?: unknown): void {
    if (this.#hasEnded) return;
    this.#hasEnded = true;
    const { span } = this.#open;
    const failure: Failure | undefined = typeof outcome === 'string' ? undefined : outcome;
    const status = this.#status || statusOf(outcome);
    span.setAttributes(describeEnd(this.#origin, status, failure));
    // A client's mistake is no error of the server's, but a message has no client to blame.
    if (statusOf(outcome) >= 500 || status >= 500 || (failure && this.#origin.message)) {
      markFailed(span, failure?.code ?? status, failure?.message);
      this.#recordException(thrown);
    }
    endSpan(span, this.#toWallMs(this.#endedAt));
  }

  #toWallMs(podMs?: number): number {
    return this.#wallOffsetMs + (podMs === undefined ? performance.now() : podMs - POD_CLOCK_OFFSET_MS);
  }
}

function isProbe({ method, carriers }: TracedCall): boolean {
  const agent = (carriers.at(-1) as Carrier | undefined)?.['user-agent'] ?? '';
  return method.startsWith('rpc.') || PROBE_AGENT.test(agent);
}

/** Libraries make no spans under a parent that was not sampled, where they would begin traces under none. */
function openUnsampled(): OpenSpan {
  const [traceId, spanId] = [randomBytes(16).toString('hex'), randomBytes(8).toString('hex')];
  const span = trace.wrapSpanContext({ traceId, spanId, traceFlags: TraceFlags.NONE });
  return { span, context: trace.setSpan(ROOT_CONTEXT, span) };
}
