import { promisify } from 'node:util';
import { unzip } from 'node:zlib';
import pLimit from 'p-limit';
import { type Failure, parseError } from '../failures.ts';
import { MAX_REQUEST_BYTES } from '../limits.ts';

/** The values of Content-Encoding that `inflate` reads. */
export const CODINGS = ['gzip', 'x-gzip', 'deflate'];

/** Those that leave a body as it is. Users of Apache's HttpClient often give the character set there. */
export const NO_CODINGS = ['identity', 'utf-8'];

const NOT_UTF8 = parseError('the body is not valid UTF-8, which JSON must be');
/** It drops a byte order mark. */
const UTF8 = new TextDecoder('utf-8', { fatal: true });
/** Each can hold a whole request, and takes one of the threads that file access needs too. */
const fewAtOnce = pLimit(2);
const unzipInPool = promisify(unzip);

export function decodeText(bytes: Buffer): string | Failure {
  try {
    return UTF8.decode(bytes);
  } catch {
    return NOT_UTF8;
  }
}

/** It runs off the event loop, and rejects with the code ERR_BUFFER_TOO_LARGE past a request's limit. */
export function inflate(bytes: Buffer): Promise<Buffer> {
  return fewAtOnce(() => unzipInPool(bytes, { maxOutputLength: MAX_REQUEST_BYTES }));
}
