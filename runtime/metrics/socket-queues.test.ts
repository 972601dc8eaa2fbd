import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { SocketQueues } from './socket-queues.ts';

/** Connects to a server that never reads. */
async function setUp(countPages?: () => number) {
  const server = createServer({ pauseOnConnect: true }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  const client = connect(port, '127.0.0.1');
  const [accepted] = await once(server, 'connection');
  vi.useFakeTimers({ toFake: ['performance'] });
  onTestFinished(() => {
    vi.useRealTimers();
    for (const socket of [client, accepted]) socket.destroy();
    server.close();
  });
  const queues = new SocketQueues(countPages);
  return async (bytes: number, afterMs = 1000) => {
    await new Promise((resolve) => client.write(Buffer.alloc(bytes), resolve));
    vi.advanceTimersByTime(afterMs);
    await queues.refresh([port]);
    return queues.latest;
  };
}

test('bytes that a server has not read are its Recv-Q', async () => {
  const send = await setUp();

  expect(await send(1234)).toEqual({ receiveQueueBytes: 1234, sendQueueBytes: 0 });
});

test('short queues are read again only when TCP memory has grown, or the reading is old', async () => {
  let pages = 5000;
  const send = await setUp(() => pages);
  await send(1);

  pages = 1000;
  expect(await send(1)).toMatchObject({ receiveQueueBytes: 1 });
  pages = 2000;
  expect(await send(1)).toMatchObject({ receiveQueueBytes: 3 });
  expect(await send(1)).toMatchObject({ receiveQueueBytes: 3 });
  expect(await send(1, 30_000)).toMatchObject({ receiveQueueBytes: 5 });
});

test('queues are always read where the kernel does not count TCP memory', async () => {
  const send = await setUp(() => NaN);
  await send(1);

  expect(await send(1)).toMatchObject({ receiveQueueBytes: 2 });
});
