import { promisify } from 'node:util';
import { unzip } from 'node:zlib';
import pLimit from 'p-limit';
import { type Failure, parseError } from '../model/failures.ts';
import { MAX_REQUEST_BYTES } from '../model/limits.ts';

/** `inflate` reads these values of Content-Encoding. */
export const CODINGS = ['gzip', 'x-gzip', 'deflate'];

/** These values leave a body as it is. Users of Apache's HttpClient often put the character set in Content-Encoding. */
export const NO_CODINGS = ['identity', 'utf-8'];

const NOT_UTF8 = parseError('the body is not valid UTF-8, which JSON must be');
/** This decoder drops a byte order mark. */
const UTF8 = new TextDecoder('utf-8', { fatal: true });
/**
 * Few bodies are inflated at once, since each can take a whole request's memory and one of the threads that file access
 * needs.
 */
const fewAtOnce = pLimit(2);
const unzipInPool = promisify(unzip);

export function decodeText(bytes: Buffer): string | Failure {
  try {
    return UTF8.decode(bytes);
  } catch {
    return NOT_UTF8;
  }
}

/** Inflates a body off the event loop. Past a request's limit it rejects with the code ERR_BUFFER_TOO_LARGE. */
export function inflate(bytes: Buffer): Promise<Buffer> {
  return fewAtOnce(() => unzipInPool(bytes, { maxOutputLength: MAX_REQUEST_BYTES }));
}
