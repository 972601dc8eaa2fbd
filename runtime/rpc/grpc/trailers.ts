import type { OutgoingHttpHeaders } from 'node:http2';
import { statusTrailers } from '../../grpc/status.ts';
import type { Failure } from '../model/failures.ts';
import { grpcStatusOf } from '../model/statuses.ts';

/** Clients commonly allow 8 KiB of trailers. */
const MAX_DATA_LENGTH = 2048;

export function failureTrailers({ code, message, dataJson, retryAfterMs }: Failure): OutgoingHttpHeaders {
  const trailers: OutgoingHttpHeaders = {
    ...statusTrailers(grpcStatusOf(code), message),
    'sluice-code': code,
  };
  if (retryAfterMs !== undefined) trailers['grpc-retry-pushback-ms'] = retryAfterMs;
  const data = Buffer.from(dataJson ?? '');
  if (data.length > 0 && data.length <= MAX_DATA_LENGTH)
    trailers['sluice-data-bin'] = data.toString('base64');
  return trailers;
}
