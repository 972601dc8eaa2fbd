import { addAbortListener } from 'node:events';
import { encodeResponseHead } from '../model/http-text.ts';
import type { HttpIo } from './http-io.ts';

/** Load balancers close a connection that has been quiet for 30 to 60 s. */
const KEEP_ALIVE_MS = 15_000;
const HEAD = encodeResponseHead(200, [
  ['content-type', 'text/event-stream'],
  ['cache-control', 'no-cache'],
  // Without this, nginx holds events back until its buffer is full.
  ['x-accel-buffering', 'no'],
]);

export interface EventEncoder {
  encode(value: unknown): string;
  encodeFailure(error: unknown): string;
}

/** Serves the values of an iterable as server-sent events, and resolves to the call's outcome. */
export async function writeEvents(
  values: AsyncIterable<unknown> | Iterable<unknown>,
  encoder: EventEncoder,
  io: HttpIo,
  signal: AbortSignal,
): Promise<string> {
  let isWriting = false;
  const write = async (text: string): Promise<void> => {
    isWriting = true;
    await io.writeChunk(text);
    isWriting = false;
  };
  // A large event goes in pieces, and a comment must not come between them. Its write can fail only for an abort.
  const writeComment = (): void => void (isWriting || io.write(':\n\n')?.catch(() => undefined));
  const writeAll = async (): Promise<void> => {
    for await (const value of values) {
      signal.throwIfAborted();
      await write(`data: ${encoder.encode(value) || 'null'}\n\n`);
    }
  };
  // A generator that waits for its next event cannot be interrupted, so the call ends without it.
  const aborted = Promise.withResolvers<void>();
  using _abort = addAbortListener(signal, () => {
    aborted.resolve();
    // Other iterators can be, such as that of `events.on`, which would keep its listener until the next event.
    Promise.try(() => (values as Partial<AsyncIterator<unknown>>).return?.()).catch(() => undefined);
  });
  using _head = io.holdHead(HEAD);
  using _keepAlive = setInterval(writeComment, KEEP_ALIVE_MS);
  try {
    await Promise.race([writeAll(), aborted.promise]);
  } catch (error) {
    if (io.holdsHead || signal.aborted) throw error;
    await write(`event: error\ndata: ${encoder.encodeFailure(error)}\n\n`);
  }
  return io.end();
}
