import { addAbortListener } from 'node:events';
import { validateHeaderValue } from 'node:http';
import { Readable } from 'node:stream';
import { encodeResponseHead } from '../model/http-text.ts';
import type { HttpIo } from './http-io.ts';

/** These headers are about one connection, so a response that was fetched from elsewhere must not pass them on. */
const HOP_HEADERS = ['connection', 'keep-alive', 'transfer-encoding', 'upgrade'];
/** `fetch` decompresses a body and leaves these headers as they were. */
const DECODED_HEADERS = [...HOP_HEADERS, 'content-encoding', 'content-length'];

/** Returns the response that a route's result stands for, or undefined if the result is to be written as JSON. */
export function toWebResponse(result: object): Response | undefined {
  if (isResponse(result)) return result;
  if (result instanceof Blob && result.type) return new Response(result);
  const body = result instanceof Readable && !result.readableObjectMode ? Readable.toWeb(result) : result;
  const isBody =
    body instanceof Uint8Array ||
    body instanceof ArrayBuffer ||
    body instanceof Blob ||
    body instanceof ReadableStream;
  if (!isBody) return undefined;
  return new Response(body as ReadableStream, { headers: { 'content-type': 'application/octet-stream' } });
}

/** Libraries have classes of their own that replace the global one. Naming that class would also load all of `fetch`. */
export function isResponse(value: unknown): value is Response {
  return (value as { [Symbol.toStringTag]?: string } | null | undefined)?.[Symbol.toStringTag] === 'Response';
}

/** Writes a response as fast as the client takes it, and resolves to the call's outcome. */
export async function writeWebResponse(response: Response, io: HttpIo, signal: AbortSignal): Promise<string> {
  const { status, statusText, headers, type, body } = response;
  if (type === 'error') throw new TypeError('Response.error() cannot be sent');
  const omitted = type !== 'default' && headers.has('content-encoding') ? DECODED_HEADERS : HOP_HEADERS;
  const sent = [...headers].filter(([name]) => !omitted.includes(name));
  const reader = body?.getReader() as ReadableStreamDefaultReader<Uint8Array | string> | undefined;
  const cancel = (reason: unknown): void => void reader?.cancel(reason).catch(() => undefined);
  try {
    // `Headers` takes control characters that HTTP does not.
    for (const [name, value] of sent) validateHeaderValue(name, value);
    const head = encodeResponseHead(status, sent, statusText);
    if (!reader) return head;
    using _head = io.holdHead(head);
    using _cancel = addAbortListener(signal, () => cancel(signal.reason));
    for (let next; !(next = await reader.read()).done;) await io.writeChunk(next.value);
    return io.end();
  } catch (error) {
    cancel(error);
    throw error;
  }
}
