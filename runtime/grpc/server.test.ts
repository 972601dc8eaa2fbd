// The server's sweeps are driven by hand here, so that half a minute takes no time.
import { once } from 'node:events';
import { connect, constants } from 'node:http2';
import { connect as connectTcp, createServer } from 'node:net';
import { promisify } from 'node:util';
import { expect, onTestFinished, test, vi } from 'vitest';
import { HeldBytes } from '../io/held-bytes.ts';
import { GrpcClient } from './client.ts';
import { encodeFrames } from './framing.ts';
import { PATIENCE_MS, SWEEP_MS } from './limits.ts';
import { GrpcServer } from './server.ts';

const MIB = 2 ** 20;
const LIMITS = {
  maxMessageBytes: 4 * MIB,
  maxStreams: 256,
  maxWindowBytes: MIB,
  requestBytes: 16 * MIB,
  keepsRequests: true,
  encodings: ['identity'],
  prefaceMs: 10_000,
  idleMs: 60_000,
  maxFramesInTurn: Infinity,
  maxGoAwayDelayMs: 0,
};
const ignore = () => undefined;
/** A busy machine may take longer than the default second. */
const eventually = (read) => expect.poll(read, { timeout: 30_000 });

async function serve(method) {
  vi.useFakeTimers({ toFake: ['setInterval'] });
  const held = new HeldBytes(256 * MIB, ignore);
  const server = new GrpcServer(
    { limits: LIMITS, methods: new Map(), otherwise: method },
    { held, sweeper: { note: ignore } },
  );
  const connections = [];
  const listener = createServer((socket) =>
    connections.push(server.serve(socket.on('error', ignore), (connection) => connection)),
  );
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => (vi.useRealTimers(), void listener.close()));
  const { port } = listener.address();
  async function dial(settings = {}) {
    const session = connect(`http://127.0.0.1:${port}`, { settings }).on('error', ignore);
    onTestFinished(() => session.destroy());
    await once(session, 'remoteSettings');
    const headers = { ':method': 'POST', ':path': '/S/M', 'content-type': 'application/grpc' };
    return {
      session,
      open: () => session.request(headers).on('error', ignore),
      /** Resolves once the server has read what was written before. */
      sync: async () => {
        for (let count = 0; count < 2; count++) await promisify(session.ping.bind(session))();
      },
    };
  }
  return { port, connections, dial };
}

test.each([
  { kind: 'no message', read: 'readOne', bytes: Buffer.of() },
  { kind: 'half of its message', read: 'readOne', bytes: Buffer.of(0, 0, 0, 0, 2, 1) },
  { kind: 'a message, but no end', read: 'readOne', bytes: Buffer.alloc(5) },
  { kind: 'half of a streamed message', read: 'readMany', bytes: Buffer.of(0, 0, 0, 0, 2, 1) },
])('a request with $kind is failed after 30 s', async ({ read, bytes }) => {
  const { open, sync } = await (await serve((stream) => stream[read](ignore))).dial();
  const call = open();
  let status;
  call.on('response', (headers) => (status = headers['grpc-status'])).write(bytes);
  await sync();

  vi.advanceTimersByTime(PATIENCE_MS);
  await sync();
  expect(status).toBeUndefined();
  vi.advanceTimersByTime(SWEEP_MS);

  await eventually(() => status).toBe('4');
});

test('a stream may be silent between its messages for any time', async () => {
  const frames = [];
  const { open, sync } = await (
    await serve((stream) => stream.readMany((some) => frames.push(...some)))
  ).dial();
  const call = open();
  call.write(Buffer.alloc(5));
  await sync();

  vi.advanceTimersByTime(10 * PATIENCE_MS);
  call.write(Buffer.alloc(5));

  await eventually(() => frames.length).toBe(2);
});

test('an answer counts as having left only once it is written, and an unread one is dropped after 30 s', async () => {
  const closes = [];
  const { dial } = await serve((stream) =>
    stream.readOne((frame) => {
      stream.onClose = (isAnswered) => closes.push(isAnswered);
      stream.write(frame);
      stream.finish();
    }),
  );
  const [deaf, reader] = [await dial({ initialWindowSize: 0 }), await dial()];
  await once(deaf.open().end(Buffer.alloc(5)), 'response');
  await reader.open().end(Buffer.alloc(5)).toArray();
  await eventually(() => closes).toEqual([true]);

  vi.advanceTimersByTime(PATIENCE_MS + SWEEP_MS);

  await eventually(() => closes).toEqual([true, false]);
});

test("unread answers past the thread's memory cost their own connection, and no other", async () => {
  const answer = encodeFrames([Buffer.alloc(4 * MIB)]);
  const { dial } = await serve((stream) => stream.readOne(() => (stream.write(answer), stream.finish())));
  const [deaf, reader] = [await dial({ initialWindowSize: 0 }), await dial()];

  for (let count = 0; count < 9; count++) deaf.open().end(Buffer.alloc(5));

  await eventually(() => deaf.session.destroyed).toBe(true);
  expect(Buffer.concat(await reader.open().end(Buffer.alloc(5)).toArray())).toHaveLength(answer.length);
});

test('what is sent to paused streams counts as their memory too', async () => {
  const { dial } = await serve((stream) => (stream.readMany(ignore), stream.pause()));
  const clients = [await dial(), await dial(), await dial()];

  for (const { open } of clients) for (let count = 0; count < 256; count++) open().write(Buffer.alloc(5));

  await eventually(() => clients.some(({ session }) => session.destroyed)).toBe(true);
});

test('a reset frees no room while the request is still being served', async () => {
  const streams = [];
  const { dial, connections } = await serve((stream) => stream.readOne(() => streams.push(stream)));
  const call = (await dial()).open().end(encodeFrames([Buffer.alloc(MIB)]));
  await eventually(() => streams.length).toBe(1);

  call.destroy();
  await eventually(() => streams[0].isOver).toBe(true);
  expect(connections[0].account.bytes).toBeGreaterThan(MIB);
  streams[0].finish();

  expect(connections[0].account.bytes).toBe(0);
});

test('a paused stream that is reset with no error is closed, though it has unread frames', async () => {
  const closes = [];
  const { dial } = await serve((stream) => {
    stream.onClose = (isAnswered) => closes.push(isAnswered);
    stream.readMany(ignore);
    stream.pause();
  });
  const { open, sync } = await dial();
  const call = open();
  call.write(Buffer.alloc(5));
  await sync();

  call.close(constants.NGHTTP2_NO_ERROR);
  await once(call.resume(), 'close');
  await sync();
  vi.advanceTimersByTime(SWEEP_MS);
  await sync();

  expect(closes).toEqual([false]);
});

test('a client that ignores GOAWAY loses its connection', async () => {
  const { port, connections } = await serve(ignore);
  const socket = connectTcp({ port, host: '127.0.0.1', allowHalfOpen: true }).on('error', ignore);
  await once(socket, 'data');
  connections[0].goAway();

  vi.advanceTimersByTime(5 * SWEEP_MS);

  await eventually(() => (socket.write('.'), socket.destroyed)).toBe(true);
});

test('the client sends its deadline, and resets a call that passes it', async () => {
  const seen = [];
  const { port } = await serve((stream) => {
    seen.push(stream.deadlineMs - performance.now() <= 500);
    stream.onClose = (isAnswered) => seen.push(isAnswered);
    stream.readOne(ignore);
  });
  const call = { path: '/S/M', message: Buffer.of(), metadata: {}, timeoutMs: 500 };

  const calling = new GrpcClient(MIB).call({ address: `127.0.0.1:${port}`, tls: undefined }, call);

  await expect(calling).rejects.toMatchObject({ status: 4 });
  await eventually(() => seen).toEqual([true, false]);
});

test("the client reports a status by its code, with the server's words", async () => {
  const { port } = await serve((stream) => stream.fail(8, '100% too large'));
  const client = new GrpcClient(MIB);
  onTestFinished(() => client.close());
  const call = { path: '/S/M', message: Buffer.of(), metadata: {}, timeoutMs: 20_000 };

  const calling = client.call({ address: `127.0.0.1:${port}`, tls: undefined }, call);

  await expect(calling).rejects.toMatchObject({ status: 8, message: '100% too large' });
});
