import { once } from 'node:events';
import { connect, createServer } from 'node:http2';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { joinChunksWhilePaused } from './unread.ts';

test('the frames that a paused HTTP/2 stream receives become one chunk, with none lost', async () => {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const session = connect(`http://127.0.0.1:${server.address().port}`);
  onTestFinished(() => (session.destroy(), void server.close()));
  const request = session.request({ ':method': 'POST' }).on('error', () => undefined);
  const [stream] = await once(server, 'stream');
  const chunks = [];
  joinChunksWhilePaused(stream);
  stream.on('data', (chunk) => chunks.push(chunk)).pause();
  const bytes = Array.from({ length: 200 }, (_, byte) => byte);

  for (const byte of bytes) await promisify(request.write.bind(request))(Buffer.of(byte));
  await promisify(session.ping.bind(session))();
  expect(stream.readableLength).toBe(0);
  await once(stream.resume(), 'data');
  request.end(Buffer.of(255));
  await once(stream, 'end');

  expect(chunks).toEqual([Buffer.from(bytes), Buffer.of(255)]);
});
