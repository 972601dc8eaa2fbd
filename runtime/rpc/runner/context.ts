import { validateHeaderName, validateHeaderValue } from 'node:http';
import type { Logger } from 'pino';
import type { Caller, Context, Trace } from '../../service/index.ts';
import type { ExposedMethod } from '../model/discovery.ts';
import type { RequestText } from '../model/http-text.ts';
import { describeMessage } from '../model/message-fields.ts';
import type { AbortCause, CallSource, Outbound } from '../model/messages.ts';
import { readTrace } from '../model/trace-context.ts';
import type { CallSpan } from '../telemetry/call-tracer.ts';
import type { HttpIo } from '../web/http-io.ts';
import { toWebRequest } from '../web/web-request.ts';
import { readMetadata } from './params.ts';

/** These headers frame the response, so only the server may set them. */
const RESERVED_METADATA =
  /^(content-(length|type|encoding)|transfer-encoding|connection|keep-alive|upgrade|te|trailer|host|http2-settings|proxy-connection|grpc-.*)$/i;
const MAX_METADATA_LENGTH = 8192;

/** A context reads these fields of its call. */
export interface ContextSource {
  readonly method: string;
  readonly deadline: number | undefined;
  readonly origin: CallSource;
  /** This is the `meta` member of a JSON-RPC request. */
  readonly meta: unknown;
  readonly callMetadata: Context['metadata'] | undefined;
  /** A call has this if its body is a whole HTTP request. */
  readonly requestText: RequestText | undefined;
  readonly io: HttpIo;
  readonly workerLog: Logger;
  readonly span: CallSpan | undefined;
  readonly message: Context['message'];
  readonly publish: Context['publish'];
  emit(signal: Outbound): void;
}

/** A context makes each field on first use, since several cost more than a whole call. */
export class CallContext implements Context {
  readonly #call: ContextSource;
  #controller: AbortController | undefined;
  #metadata: Context['metadata'] | undefined;
  #log: Logger | undefined;
  #request: Request | undefined;
  #sentLength = 0;

  constructor(call: ContextSource) {
    this.#call = call;
  }

  static abort(context: CallContext, cause: AbortCause): void {
    (context.#controller ??= new AbortController()).abort(
      cause === 'Deadline'
        ? new DOMException('The call is past its deadline', 'TimeoutError')
        : new DOMException('The caller has cancelled or disconnected', 'AbortError'),
    );
  }

  /** The runtime's own reflection method reads from here which rpcs it must not show. */
  static hiddenPaths(context: Context): readonly string[] {
    return (context as CallContext).#call.origin.hiddenPaths ?? [];
  }

  static exposed(context: Context): readonly ExposedMethod[] {
    return (context as CallContext).#call.origin.exposed ?? [];
  }

  get method(): string {
    return this.#call.method;
  }

  get deadline(): number | undefined {
    return this.#call.deadline;
  }

  get signal(): AbortSignal {
    return (this.#controller ??= new AbortController()).signal;
  }

  get caller(): Caller {
    const { address, name } = this.#call.origin;
    return { address, name };
  }

  get metadata(): Context['metadata'] {
    if (this.#metadata) return this.#metadata;
    const { origin, requestText, callMetadata } = this.#call;
    const headers = readMetadata(origin, requestText);
    // A proxy may have vouched for the connection's headers, so they win.
    return (this.#metadata = callMetadata ? { ...callMetadata, ...headers } : headers);
  }

  get request(): Request {
    const { requestText, origin } = this.#call;
    if (!requestText) throw new TypeError('only a call by a route with `raw: true` has context.request');
    return (this.#request ??= toWebRequest(requestText, origin.socket!, this.#call.io, this.signal));
  }

  get trace(): Trace | undefined {
    const { span, meta } = this.#call;
    return readTrace(span?.carrier) ?? readTrace(meta) ?? readTrace(this.metadata);
  }

  get log(): Logger {
    const { workerLog, span, origin } = this.#call;
    return (this.#log ??= workerLog.child({
      method: this.method,
      traceId: span?.ids.traceId ?? this.trace?.traceId,
      spanId: span?.ids.spanId,
      ...(origin.message && describeMessage(origin.message)),
    }));
  }

  get message(): Context['message'] {
    return this.#call.message;
  }

  get publish(): Context['publish'] {
    return this.#call.publish;
  }

  /** This is a getter, so that it still works when a handler destructures its context. */
  get setMetadata(): Context['setMetadata'] {
    return (name, value) => {
      validateHeaderName(name);
      validateHeaderValue(name, value);
      if (RESERVED_METADATA.test(name)) throw new TypeError(`the server sets ${name} itself`);
      if (this.#call.origin.grpcPath !== undefined) checkGrpcMetadata(name, String(value));
      this.#sentLength += name.length + String(value).length;
      if (this.#sentLength > MAX_METADATA_LENGTH)
        throw new RangeError(`a response has at most ${MAX_METADATA_LENGTH} characters of metadata`);
      this.#call.emit({ type: 'metadata', name: name.toLowerCase(), value: String(value) });
    };
  }
}

function checkGrpcMetadata(name: string, value: string): void {
  const isBinary = /-bin$/i.test(name);
  if (!/^[\w.-]+$/.test(name) || !(isBinary ? /^[\da-z+/]*={0,2}$/i : /^[ -~]*$/).test(value))
    throw new TypeError(
      `gRPC metadata has a name of letters, digits and _ . -, and ${isBinary ? 'Base64' : 'ASCII'} as its value`,
    );
}
