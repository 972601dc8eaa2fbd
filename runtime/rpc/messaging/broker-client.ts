import { createHmac, X509Certificate } from 'node:crypto';
import { type ClientHttp2Session, connect, type OutgoingHttpHeaders } from 'node:http2';
import type { PeerCertificate } from 'node:tls';
import { methodNamed, type Status } from '../../broker/grpc/api.ts';
import { encodeFrames, splitFrames } from '../../broker/grpc/frames.ts';
import type { BrokerLink } from '../../control/settings.ts';

export interface BrokerAccess extends BrokerLink {
  readonly accessKey: string;
  readonly secretKey: string;
}

export interface CallOptions {
  readonly clientId: string;
  readonly timeoutMs: number;
  readonly signal?: AbortSignal;
}

/** The broker answered, and refused. */
class BrokerError extends Error {
  override readonly name = 'BrokerError';
  readonly code: string;

  constructor({ code, message = code }: Status) {
    super(message);
    this.code = code;
  }
}

/** Whether the same request may succeed in a moment. */
export function isPassing(error: unknown): boolean {
  return (
    !(error instanceof BrokerError) || /^(HA_NOT_AVAILABLE|TOO_MANY_REQUESTS|\w+_TIMEOUT)$/.test(error.code)
  );
}

/** Calls RocketMQ 5's gRPC API, on one connection that is made again when it ends. */
export class BrokerClient {
  readonly #access: () => BrokerAccess;
  #connection: { readonly session: ClientHttp2Session; readonly address: string } | undefined;

  constructor(access: () => BrokerAccess) {
    this.#access = access;
  }

  /** Resolves to every response, and rejects with a BrokerError if the first is a refusal. */
  async call<Response>(
    name: string,
    request: object,
    { clientId, timeoutMs, signal }: CallOptions,
  ): Promise<Response[]> {
    const method = methodNamed(name);
    const access = this.#access();
    const session = this.#connect(access);
    const headers = {
      ':method': 'POST',
      ':path': method.path,
      'content-type': 'application/grpc',
      te: 'trailers',
    };
    const stream = session.request({ ...headers, ...sign(access), 'x-mq-client-id': clientId }, { signal });
    const timer = setTimeout(() => {
      stream.destroy(new Error(`the broker did not answer within ${timeoutMs} ms`));
      // The address may lead to another member by now. Calls that are open on this connection go on.
      session.close();
    }, timeoutMs);
    const responses: { status?: Status }[] = [];
    const splitter = splitFrames((message) => responses.push(method.responseDeserialize(message)));
    try {
      for await (const chunk of stream.end(encodeFrames([method.requestSerialize(request)])))
        splitter.push(chunk as Buffer);
    } finally {
      clearTimeout(timer);
    }
    const status = responses[0]?.status;
    if (!status) throw new Error('the connection to the broker ended');
    if (!['OK', 'MESSAGE_NOT_FOUND', 'MULTIPLE_RESULTS'].includes(status.code)) throw new BrokerError(status);
    return responses as Response[];
  }

  close(): void {
    this.#connection?.session.close();
  }

  #connect({ address, tls }: BrokerLink): ClientHttp2Session {
    const known = this.#connection;
    if (known?.address === address && !known.session.closed && !known.session.destroyed) return known.session;
    known?.session.close();
    // Its certificate need not name the Service, so it has to name what the one in the broker's Secret does.
    const checkServerIdentity = (_host: string, { raw }: PeerCertificate): Error | undefined => {
      const { subjectAltName, subject } = new X509Certificate(raw);
      return (subjectAltName ?? subject) === tls?.names
        ? undefined
        : new Error("the certificate is not the broker's");
    };
    const options = {
      ca: tls?.trusted,
      allowPartialTrustChain: true,
      checkServerIdentity,
      maxSessionMemory: 64,
    };
    const session = connect(`${tls ? 'https' : 'http'}://${address}`, options).on('error', () => undefined);
    this.#connection = { session, address };
    return session;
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
