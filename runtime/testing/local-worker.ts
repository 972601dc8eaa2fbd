import { type Logger, pino } from 'pino';
import { CallError } from '../client/errors.ts';
import { parseExact } from '../control/exact-json.ts';
import { MAX_TOPIC_LENGTH, rocketMqName } from '../control/subscribe.ts';
import { EXPIRED_RUNNING, type Failure, type Outcome } from '../rpc/model/failures.ts';
import type { CallSource, Inbound, Outbound, Publication, Published } from '../rpc/model/messages.ts';
import { createMessageId, readPublishOptions } from '../rpc/model/publishing.ts';
import { POD_CLOCK_OFFSET_MS } from '../rpc/model/trace-context.ts';
import type { Definition } from '../rpc/runner/definition.ts';
import { ErrorReporter } from '../rpc/runner/errors.ts';
import { Invocation } from '../rpc/runner/invocation.ts';
import { readMessage } from '../rpc/runner/params.ts';
import type { GrpcCodec } from '../rpc/runner/protos.ts';
import { Publications } from '../rpc/runner/publications.ts';
import { ResultEncoder } from '../rpc/runner/result-encoder.ts';
import { CallTracer } from '../rpc/telemetry/call-tracer.ts';
import { copyThrown } from '../rpc/workers/thrown.ts';
import type { HookContext } from '../service/index.ts';
import { findTracing } from '../tracing/tracing.ts';
import type { LogLine, RecordedPublication, TestCallOptions, TestOptions } from './types.ts';

const TOPIC = rocketMqName(MAX_TOPIC_LENGTH);

export interface LocalRequest extends Pick<TestCallOptions, 'timeoutMs' | 'signal'> {
  readonly method: string;
  readonly body: string;
  readonly origin: CallSource;
  readonly codec?: GrpcCodec;
  /** This gets the call's signals, apart from its publications. */
  readonly onSignal?: (signal: Outbound, reply: (signal: Inbound) => void) => void;
}

/** `cause` is what the handler threw, which no real caller sees. */
export interface LocalOutcome {
  readonly outcome: Outcome;
  readonly cause?: unknown;
}

/** Runs calls on this thread with the code that a worker uses, and stands in for the scheduler and the broker. */
export class LocalWorker {
  readonly published: RecordedPublication[] = [];
  readonly logs: LogLine[] = [];
  readonly hookContext: HookContext;
  readonly definition: Definition;
  isStopped = false;
  readonly #options: TestOptions;
  readonly #log: Logger = pino(
    {
      level: 'trace',
      base: null,
      timestamp: false,
      formatters: { level: (level) => ({ level }) },
      serializers: { err: copyThrown },
    },
    { write: (line) => void this.logs.push(JSON.parse(line) as LogLine) },
  );

  constructor(definition: Definition, options: TestOptions) {
    this.definition = definition;
    this.#options = options;
    const publications: Publications = new Publications({
      tracer: undefined,
      send: (publication) => void this.#record(publication).then((answer) => publications.receive(answer)),
    });
    this.hookContext = { log: this.#log, publish: publications.publish };
  }

  async run(request: LocalRequest): Promise<LocalOutcome> {
    const { method, signal, timeoutMs: given = Infinity } = request;
    if (this.isStopped) throw new Error('the service has been stopped');
    signal?.throwIfAborted();
    const timeoutMs = Math.min(given, this.definition.methods[method]?.timeoutMs ?? Infinity);
    const call = this.#createInvocation(request, timeoutMs === Infinity ? 0 : Date.now() + timeoutMs);
    const { promise, resolve, reject } = Promise.withResolvers<LocalOutcome>();
    const expire = (): void => {
      resolve({ outcome: EXPIRED_RUNNING });
      call.receive({ type: 'abort', cause: 'Deadline' });
    };
    const cancel = (): void => {
      reject(signal!.reason);
      call.receive({ type: 'abort', cause: 'Cancel' });
    };
    const timer = timeoutMs === Infinity ? undefined : setTimeout(expire, timeoutMs);
    signal?.addEventListener('abort', cancel);
    const finish = (ending: LocalOutcome): void => {
      // A handler that keeps the thread past its deadline is late, though no timer could fire meanwhile.
      if (!call.isAborted && Date.now() > (call.deadline ?? Infinity)) expire();
      call.end(ending.outcome);
      resolve(ending);
    };
    new Promise<Outcome>((start) => start(call.run())).then(
      (outcome) => finish({ outcome }),
      (cause: unknown) => finish({ outcome: call.explain(cause), cause }),
    );
    return promise.finally(() => {
      clearTimeout(timer);
      signal?.removeEventListener('abort', cancel);
    });
  }

  #createInvocation({ method, body, origin, codec, onSignal }: LocalRequest, deadline: number): Invocation {
    // A real worker gets its signals in a later turn, and never in the middle of a step.
    const reply = (signal: Inbound): void => queueMicrotask(() => call.receive(signal));
    const host = {
      service: {
        implementations: this.definition.implementations,
        codecs: new Map(codec && [[origin.grpcPath!, codec]]),
      },
      tracer: findTracing() && new CallTracer(),
      log: this.#log,
      results: new ResultEncoder(this.#log),
      errors: new ErrorReporter(),
      emit: (_id: number, signal: Outbound): void =>
        signal.type === 'publish' ? void this.#record(signal).then(reply) : onSignal?.(signal, reply),
    };
    const columns = { ids: [0], methods: [method], bodies: [body], origins: [origin], deadlines: [deadline] };
    const arrivals = [performance.now() + POD_CLOCK_OFFSET_MS];
    const call = new Invocation(host, { ...columns, arrivals, mark: 0, signals: [] }, 0, origin);
    return call;
  }

  async #record({ id, topic, body, options }: Publication): Promise<Published> {
    try {
      if (!TOPIC.safeParse(topic).success)
        throw new Error(`${JSON.stringify(topic)} is not a valid name of a topic`);
      const value = readMessage(Buffer.from(body, 'latin1'));
      const publication = { id: createMessageId(), topic, value, ...readPublishOptions(options) };
      await this.#options.onPublish?.(publication);
      this.published.push(publication);
      return { type: 'published', id, messageId: publication.id };
    } catch (error) {
      return { type: 'published', id, failure: (error as Error).message };
    }
  }
}

export function toOrigin({ caller, metadata, trace }: TestCallOptions): CallSource {
  const headers = Object.entries({ ...metadata, traceparent: trace?.traceparent ?? metadata?.traceparent });
  return {
    address: caller?.address ?? '127.0.0.1',
    name: caller?.name,
    metadataJson: JSON.stringify(
      Object.fromEntries(headers.map(([name, value]) => [name.toLowerCase(), value])),
    ),
    flow: undefined,
    grpcPath: undefined,
    isOwnClient: true,
  };
}

/** Returns a call's encoded result, or throws as Sluice's client would. */
export function unwrap({ outcome, cause }: LocalOutcome): string {
  if (typeof outcome === 'string') return outcome;
  throw Object.assign(toCallError(outcome), cause !== undefined && { cause });
}

function toCallError({ code, message, dataJson }: Failure): CallError {
  return new CallError({ code, message, data: dataJson === undefined ? undefined : parseExact(dataJson) });
}
