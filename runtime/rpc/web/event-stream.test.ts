import { expect, test, vi } from 'vitest';
import { writeEvents } from './event-stream.ts';
import { type CallStreams, HttpIo } from './http-io.ts';

test('no comment comes in the middle of an event that waits for a slow client', async () => {
  using intervals = vi.spyOn(globalThis, 'setInterval');
  const room = Promise.withResolvers<void>();
  let sent = '';
  const streams = { isFull: true, send: (item: string) => (sent += item), drained: () => room.promise };
  const io = new HttpIo({ streams: streams as unknown as CallStreams, emit: () => undefined });
  const event = 'x'.repeat(200_000);

  const rest = writeEvents(
    [event],
    { encode: String, encodeFailure: String },
    io,
    new AbortController().signal,
  );
  const [keepAlive] = intervals.mock.calls[0]!;
  await expect.poll(() => sent).not.toBe('');
  keepAlive();
  room.resolve();

  const last = await rest;
  expect((sent + last).endsWith(`\r\ndata: ${event}\n\n`)).toBe(true);
});
