import type { Field } from './hpack.ts';
import { ErrorCode } from './protocol.ts';

/** This bounds a request's headers both as they are sent and as they are once decompressed. */
export const MAX_HEADERS_BYTES = 64 * 1024;

const PSEUDO_HEADERS = new Set([':method', ':scheme', ':path', ':authority']);
/** These are no lists, so a repeated one keeps its first value. */
const SINGLE_VALUED = new Set(['authorization', 'content-type', 'user-agent']);
/** Objects with this prototype inherit no name, and V8 keeps them in a faster form than those with none. */
const NO_HEADERS = Object.create(null) as object;

/** By their names, in lower case. The values of a repeated header are joined. */
export type RequestHeaders = Readonly<Record<string, string | undefined>>;

/** Returns the headers, or the error code with which their stream must be reset. */
export function toRequestHeaders(fields: readonly Field[]): RequestHeaders | number {
  const headers = Object.create(NO_HEADERS) as Record<string, string | undefined>;
  let bytes = 0;
  let isPastPseudo = false;
  for (const field of fields) {
    const { name, value } = field;
    const known = headers[name];
    if ((bytes += field.bytes) > MAX_HEADERS_BYTES) return ErrorCode.enhanceYourCalm;
    if (!field.isAllowed) return ErrorCode.protocol;
    if (name[0] !== ':') isPastPseudo = true;
    else if (isPastPseudo || known !== undefined || !PSEUDO_HEADERS.has(name)) return ErrorCode.protocol;
    headers[name] = known === undefined ? value : join(name, known, value);
  }
  return headers[':method'] && headers[':scheme'] && headers[':path'] ? headers : ErrorCode.protocol;
}

function join(name: string, known: string, value: string): string {
  return SINGLE_VALUED.has(name) ? known : `${known}${name === 'cookie' ? ';' : ','} ${value}`;
}
