// Each waits out a real limit, so they run side by side.
import { once } from 'node:events';
import { connect } from 'node:net';
import { afterAll, beforeAll, test } from 'vitest';
import { MAX_REQUEST_BYTES } from '../../runtime/rpc/model/limits.ts';
import { connectShop, startShop } from '../support/grpc-service.ts';
import { keepCalling, request, RpcClient } from '../support/rpc-client.ts';
import { startTestService } from '../support/rpc-module.ts';

let pod, bystander, stopBystander;
beforeAll(async () => {
  pod = await startTestService();
  bystander = await RpcClient.connect(pod);
  stopBystander = keepCalling(1, () => bystander.call('sleep', { ms: 20 }));
});
afterAll(() => pod.stop());

function open(port, text) {
  const socket = connect({ host: '127.0.0.1', port }).on('error', () => undefined);
  socket.write(text);
  return socket;
}

async function lastWords(socket) {
  let text = '';
  await new Promise((resolve) => socket.on('data', (chunk) => (text += chunk)).on('close', resolve));
  return text;
}

const postHead = (length) => `POST / HTTP/1.1\r\nHost: a\r\nContent-Length: ${length}\r\n\r\n`;

test.concurrent.for([
  { what: 'is not HTTP', text: 'hello\r\n\r\n', answer: /^HTTP\/1.1 400/ },
  {
    what: 'has too many headers',
    text: `GET / HTTP/1.1\r\nA: ${'a'.repeat(20_000)}\r\n\r\n`,
    answer: /^HTTP\/1.1 431/,
  },
  { what: 'never ends its headers', text: 'POST / HTTP/1.1\r\nHost: a', answer: /^HTTP\/1.1 408/ },
  { what: 'never begins', text: '', answer: /^HTTP\/1.1 408/ },
])('a request that $what is answered and closed', async ({ text, answer }, { expect }) => {
  expect(await lastWords(open(pod.ports.http, text))).toMatch(answer);
});

test.concurrent.for(['', 'GET / HTTP/1.1\r\nHost: a\r\n\r\n'])(
  'a gRPC connection that begins with %j is closed',
  async (text, { expect }) => {
    expect(await lastWords(open(pod.ports.grpc, text))).not.toContain('HTTP/1.1');
  },
);

test.concurrent('a gRPC stream that is not read gives its handler back', async ({ expect }) => {
  await using shop = await startShop();
  using client = connectShop(shop);

  await once(
    client.list({ count: 1e6, blob: Buffer.alloc(65_536) }).on('error', () => undefined),
    'readable',
  );

  await shop.until(() => shop.report.load.executors[0].running === 1);
  await expect.poll(() => shop.report.load.executors[0].running, { timeout: 50_000 }).toBe(0);
});

test.concurrent(
  'clients that leave large requests unfinished are closed once they hold too much',
  async ({ expect }) => {
    const nearlyWhole = Buffer.alloc(MAX_REQUEST_BYTES - 1, ' ');
    const sockets = Array.from({ length: 150 }, () =>
      open(pod.ports.http, postHead(MAX_REQUEST_BYTES)).resume(),
    );
    for (const socket of sockets) socket.write(nearlyWhole);

    await expect
      .poll(() => sockets.filter((socket) => socket.destroyed).length)
      .toBeGreaterThanOrEqual(150 - 128);

    expect(pod.output).toContain('hold too much memory');
    for (const socket of sockets) socket.destroy();
  },
);

test('a client that never reads is closed at the limit of unsent bytes', async ({ expect }) => {
  using deaf = await RpcClient.connect(pod);
  deaf.socket.pause();
  for (let count = 0; count < 20; count++) deaf.send(request('text', { length: 8e6 }, count));

  const closed = once(deaf.socket, 'close');
  await expect
    .poll(() => (deaf.socket.readyState === deaf.socket.OPEN ? deaf.socket.ping() : 'closed'))
    .toBe('closed');

  expect((await closed)[0]).toBe(1006);
});

test('no other call failed meanwhile', async ({ expect }) => {
  expect(await stopBystander()).toEqual({ answered: expect.toSatisfy((count) => count > 0), errors: [] });
});
