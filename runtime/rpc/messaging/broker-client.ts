import { createHmac } from 'node:crypto';
import type { OutgoingHttpHeaders } from 'node:http2';
import type { BrokerLink } from '../../control/settings.ts';
import { trusting } from '../../control/trust.ts';
import { type ClientCall, GrpcClient, GrpcError } from '../../grpc/client.ts';
import { GrpcStatus } from '../../grpc/status.ts';
import { methodNamed } from '../../rocketmq/methods.ts';
import { MAX_MESSAGE_BYTES, type Status } from '../../rocketmq/wire.ts';

/** An answer with one of these codes is not a refusal. */
const ANSWER_CODES = new Set(['OK', 'MESSAGE_NOT_FOUND', 'MULTIPLE_RESULTS']);
const PASSING_CODES = new Set([
  'HA_NOT_AVAILABLE',
  'TOO_MANY_REQUESTS',
  'REQUEST_TIMEOUT',
  'PROXY_TIMEOUT',
  'MASTER_PERSISTENCE_TIMEOUT',
  'SLAVE_PERSISTENCE_TIMEOUT',
]);
/** With these gRPC statuses the request itself is at fault, such as by its size. */
const LASTING_STATUSES = new Set<number>([
  GrpcStatus.invalidArgument,
  GrpcStatus.resourceExhausted,
  GrpcStatus.unimplemented,
  GrpcStatus.permissionDenied,
  GrpcStatus.unauthenticated,
]);

export interface BrokerAccess extends BrokerLink {
  readonly accessKey: string;
  readonly secretKey: string;
}

export interface CallOptions extends Pick<ClientCall, 'timeoutMs' | 'signal'> {
  readonly clientId: string;
  readonly headers?: OutgoingHttpHeaders;
}

/** This error means that the broker answered and refused the request. */
class BrokerError extends Error {
  override readonly name = 'BrokerError';
  readonly code: string;

  constructor({ code, message = code }: Status) {
    super(message);
    this.code = code;
  }
}

/** Tells whether the same request may succeed in a moment. */
export function isPassing(error: unknown): boolean {
  if (error instanceof BrokerError) return PASSING_CODES.has(error.code);
  return !(error instanceof GrpcError && LASTING_STATUSES.has(error.status));
}

/** Calls RocketMQ 5's gRPC API. It knows the broker only by what goes over the wire. */
export class BrokerClient {
  readonly #access: () => BrokerAccess;
  readonly #client = new GrpcClient(MAX_MESSAGE_BYTES);

  constructor(access: () => BrokerAccess) {
    this.#access = access;
  }

  /** Resolves to every response, and rejects with a BrokerError if the first is a refusal. */
  async call<Response>(
    name: string,
    request: object,
    { clientId, headers, timeoutMs, signal }: CallOptions,
  ): Promise<Response[]> {
    const { path, requestSerialize, responseDeserialize } = methodNamed(name);
    const access = this.#access();
    const messages = await this.#client.call(
      { address: access.address, tls: access.tls && trusting(access.tls) },
      {
        path,
        message: requestSerialize(request),
        metadata: { ...headers, ...sign(access), 'x-mq-client-id': clientId },
        timeoutMs,
        signal,
      },
    );
    const responses: { status?: Status }[] = messages.map((message) => responseDeserialize(message));
    const status = responses[0]?.status;
    if (!status) throw new GrpcError(GrpcStatus.internal, "the broker's answer has no status");
    if (!ANSWER_CODES.has(status.code)) throw new BrokerError(status);
    return responses as Response[];
  }

  close(): void {
    this.#client.close();
  }
}

function sign({ accessKey, secretKey }: BrokerAccess): OutgoingHttpHeaders {
  // A date that names its zone is good for minutes. One in the SDKs' short form is good for hours.
  const dateTime = new Date().toISOString();
  const signature = createHmac('sha1', secretKey).update(dateTime).digest('hex');
  return {
    'x-mq-date-time': dateTime,
    authorization: `MQv2-HMAC-SHA1 Credential=${accessKey}, SignedHeaders=x-mq-date-time, Signature=${signature}`,
  };
}
