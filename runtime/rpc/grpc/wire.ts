import type { IncomingHttpHeaders, OutgoingHttpHeaders, ServerHttp2Stream } from 'node:http2';
import { unzipSync } from 'node:zlib';
import type { Failure } from '../failures.ts';
import { MAX_REQUEST_BYTES } from '../limits.ts';
import { grpcStatusOf } from '../statuses.ts';

/** A flag for compression, and the length. */
export const PREFIX_BYTES = 5;
export const ENCODINGS = ['identity', 'gzip', 'deflate'];

const UNIT_MS: Record<string, number> = { H: 3_600_000, M: 60_000, S: 1000, m: 1, u: 1e-3, n: 1e-6 };
/** Clients commonly allow 8 KiB of trailers. */
const MAX_MESSAGE_LENGTH = 400;
const MAX_DATA_LENGTH = 2048;
/** gRPC escapes `%` and all but printable ASCII. HTTP/2 also forbids a space at either end of a value. */
const ESCAPED = /[^ -$&-~]+|^ | $/g;

/** A client resets a stream for every call that times out, and overload must not cost it the connection too. */
export const RESET_ALLOWANCE = {
  streamResetBurst: 100_000,
  streamResetRate: 100_000,
  // Node counts reset streams as open until its turn ends, and rejects those that follow in the same read.
  maxSessionRejectedStreams: 100_000,
};

const ignore = (): void => undefined;

/**
 * Its errors show as a close. Node keeps a closed stream until a full collection, and its listeners would keep the
 * whole call with it.
 */
export function takeStream(stream: ServerHttp2Stream): ServerHttp2Stream {
  return stream.on('error', ignore).on('close', () => stream.removeAllListeners().on('error', ignore));
}

export function isGrpcRequest(headers: IncomingHttpHeaders): boolean {
  return headers[':method'] === 'POST' && headers['content-type']?.startsWith('application/grpc') === true;
}

export function frameMessage(message: Buffer): string {
  const { length } = message;
  return (
    String.fromCharCode(0, length >>> 24, (length >>> 16) & 255, (length >>> 8) & 255, length & 255) +
    message.toString('latin1')
  );
}

export function unframeMessage(message: string, maxOutputLength = MAX_REQUEST_BYTES): Buffer {
  const bytes = Buffer.from(message, 'latin1').subarray(PREFIX_BYTES);
  return message.charCodeAt(0) === 0 ? bytes : unzipSync(bytes, { maxOutputLength });
}

/** Says what is wrong with the first byte of any of these messages. */
export function findFlagFault(messages: readonly string[], mayCompress: boolean): string | undefined {
  for (const message of messages) {
    const flag = message.charCodeAt(0);
    if (flag > 1) return `a message's compressed flag is ${flag}, and must be 0 or 1`;
    if (flag === 1 && !mayCompress) return 'a message is compressed, but grpc-encoding names no compression';
  }
  return undefined;
}

/** 0 for none, and undefined if it is malformed. */
export function parseTimeoutMs(header: unknown): number | undefined {
  if (header === undefined) return 0;
  const [, digits, unit] = /^(\d{1,9})([HMSmun])$/.exec(header as string) ?? [];
  return unit ? Math.max(Number(digits) * UNIT_MS[unit]!, Number.MIN_VALUE) : undefined;
}

export function statusTrailers(status: number, message: string): OutgoingHttpHeaders {
  const text = message.slice(0, MAX_MESSAGE_LENGTH).toWellFormed().replaceAll(ESCAPED, encodeURIComponent);
  return { 'grpc-status': status, 'grpc-message': text };
}

export function failureTrailers({ code, message, dataJson, retryAfterMs }: Failure): OutgoingHttpHeaders {
  const trailers = {
    ...statusTrailers(grpcStatusOf(code), message),
    'sluice-code': code,
  } as OutgoingHttpHeaders;
  if (retryAfterMs !== undefined) trailers['grpc-retry-pushback-ms'] = retryAfterMs;
  const data = Buffer.from(dataJson ?? '');
  if (data.length > 0 && data.length <= MAX_DATA_LENGTH)
    trailers['sluice-data-bin'] = data.toString('base64');
  return trailers;
}
