import { once } from 'node:events';
import { request as httpRequest } from 'node:http';
import { connect } from 'node:net';
import { text as readText } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { WebSocket } from 'ws';
import { MAX_REQUEST_BYTES, MAX_RESPONSE_LENGTH } from '../../runtime/rpc/model/limits.ts';
import { post, request, RpcClient } from '../support/rpc-client.ts';
import { startTestService } from '../support/rpc-module.ts';

let pod;
// With two IO threads, connections alternate between the direct path and the one with a hop.
beforeAll(async () => void (pod = await startTestService({ sizes: { ioThreads: 2 } })));
afterAll(() => pod.stop());

async function overWebSocket(message) {
  using client = await RpcClient.connect(pod);
  client.socket.send(typeof message === 'string' ? message : JSON.stringify(message));
  const [data] = await once(client.socket, 'message');
  return JSON.parse(data.toString());
}

const notification = (method, params) => ({ jsonrpc: '2.0', method, params });
const failure = (code, message, id: unknown = 1) => ({ jsonrpc: '2.0', id, error: { code, message } });

describe.each([
  ['HTTP', async (message) => (await post(pod, message)).json()],
  ['WebSocket', overWebSocket],
])('over %s', (_name, exchange) => {
  test.each([
    ['named params', request('add', { a: 1, b: 2 }, 'é"'), { id: 'é"', result: 3 }],
    ['positional params', request('echo', [1, '二'], null), { id: null, result: [1, '二'] }],
    ['no result', request('echo'), { id: 1, result: null }],
    ['a long result', request('text', { length: 70_000 }), { id: 1, result: 'x'.repeat(70_000) }],
  ])('answers a call with %s', async (_what, message, response) => {
    expect(await exchange(message)).toEqual({ jsonrpc: '2.0', ...response });
  });

  test.each(['missing', 'notAFunction', 'constructor', '__proto__'])('has no method %s', async (method) => {
    expect(await exchange(request(method))).toEqual(failure(-32601, `Method not found: ${method}`));
  });

  test('says why it cannot parse a message', async () => {
    expect(await exchange('{"jsonrpc":')).toEqual(
      failure(-32700, expect.stringMatching(/^Parse error: ./), null),
    );
  });

  test('answers every call of a batch but its notifications', async () => {
    const batch = [request('add', { a: 1, b: 1 }, 'a'), notification('echo'), 5, request('missing', [], 'b')];

    const responses = await exchange(batch);

    expect(responses.map(({ id, result, error }) => `${id} ${result ?? error.code}`).toSorted()).toEqual([
      'a 2',
      'b -32601',
      'null -32600',
    ]);
  });

  test('logs an unexpected error and tells the caller nothing of it', async () => {
    expect(await exchange(request('leak'))).toEqual(failure(-32603, 'Internal error'));
    await expect.poll(() => pod.output).toMatch(/"method":"leak".*hunter2/);
  });

  test("passes on an error that is marked for callers, unless it has one of the server's codes", async () => {
    const { error } = await exchange(request('decline', { code: 404 }));

    expect(error).toEqual({ code: 404, message: 'no such order', data: { order: 7 } });
    expect(await exchange(request('decline', { code: -32001 }))).toEqual(failure(-32603, 'Internal error'));
  });

  test('says that a call ran when its result cannot be sent', async () => {
    expect((await exchange(request('cyclic'))).error.message).toMatch(/ran, but .* as JSON/);
    const { error } = await exchange(request('text', { length: MAX_RESPONSE_LENGTH }));
    expect(error.message).toMatch(/ran, but .* over 16777216/);
  });

  test('takes 256 levels of nesting, and names the limit for more', async () => {
    const nested = (depth) =>
      `{"jsonrpc":"2.0","id":1,"method":"ping","params":${'['.repeat(depth - 1)}"\\"[["${']'.repeat(depth - 1)}}`;

    expect(await exchange(nested(256))).toHaveProperty('result');
    for (const depth of [257, 1e6])
      expect(await exchange(nested(depth))).toEqual(failure(-32600, expect.stringContaining('256 deep'), 1));
  });

  test('answers a call whose params are not JSON with a parse error', async () => {
    const response = await exchange('{"jsonrpc":"2.0","id":1,"method":"echo","params":{"a":}}');

    expect(response).toEqual(failure(-32700, expect.stringContaining('Parse error'), 1));
  });

  test.each(['"method":"add"', '"params":5'])(
    'refuses a call that has %s after its params',
    async (member) => {
      const response = await exchange(`{"jsonrpc":"2.0","id":1,"method":"echo","params":{},${member}}`);

      expect(response).toEqual(failure(-32600, expect.stringContaining('twice'), 1));
    },
  );

  test("keeps to the caller's timeout, and refuses one that is no number", async () => {
    const sleep = (timeoutMs) => exchange({ ...request('sleep', { ms: 5000 }), meta: { timeoutMs } });

    expect((await sleep(20)).error.code).toBe(-32002);
    expect((await sleep('2s')).error.message).toContain('meta.timeoutMs');
  });
});

describe('HTTP', () => {
  test('runs notifications and answers 204', async () => {
    const response = await post(pod, [notification('note', { event: 'by HTTP' })]);

    expect([response.status, await response.text()]).toEqual([204, '']);
    expect((await overWebSocket(request('noted'))).result).toContain('by HTTP');
  });

  test.each([
    [405, /by POST/, { method: 'PUT' }],
    [403, /another origin/, { headers: { origin: 'https://example.com' } }],
    [413, /at most 4194304 bytes/, { body: ' '.repeat(MAX_REQUEST_BYTES + 1) }],
  ])('answers %d and says why', async (status, why, init) => {
    const response = await post(pod, request('ping'), init);

    expect(response.status).toBe(status);
    expect(await response.json()).toEqual(failure(-32600, expect.stringMatching(why), null));
  });

  test('serves nothing but /', async () => {
    expect((await fetch(`http://127.0.0.1:${pod.ports.http}/add`, { method: 'POST' })).status).toBe(404);
  });

  test('ignores an offer of h2c', async () => {
    const headers = { connection: 'Upgrade', upgrade: 'h2c' };
    const outgoing = httpRequest({ host: '127.0.0.1', port: pod.ports.http, method: 'POST', headers });

    const [response] = await once(outgoing.end(JSON.stringify(request('add', { a: 2, b: 2 }))), 'response');

    expect(JSON.parse(await readText(response)).result).toBe(4);
  });

  test('reads a request that arrives a byte at a time', async () => {
    const body = JSON.stringify(request('echo', ['é']));
    const head = `POST / HTTP/1.1\r\nHost: a\r\nConnection: close\r\nContent-Length: ${Buffer.byteLength(body)}\r\n\r\n`;
    const socket = connect({ host: '127.0.0.1', port: pod.ports.http, noDelay: true });

    for (const byte of Buffer.from(head + body))
      await new Promise((sent) => socket.write(Buffer.of(byte), sent));

    expect(await readText(socket)).toMatch(/^HTTP\/1.1 200 .*"result":\["é"\]}$/s);
  });
});

describe('WebSocket', () => {
  test('answers calls as they finish, not as they came', async () => {
    using client = await RpcClient.connect(pod);
    const order = [];

    const first = client.call('hold', { key: 'first' }).then(() => order.push('first'));
    await client.call('add', { a: 1, b: 2 }).then(() => order.push('second'));
    await Promise.all([client.call('release', { key: 'first' }), first]);

    expect(order).toEqual(['second', 'first']);
  });

  test('sends nothing for a notification, even one that fails', async () => {
    using client = await RpcClient.connect(pod);

    client.send(notification('missing'));
    client.send(notification('note', { event: 'by WebSocket' }));

    await expect.poll(async () => (await client.call('noted')).result).toContain('by WebSocket');
    expect(client.strays).toEqual([]);
  });

  test('closes with 1009 on a message that is too large', async () => {
    using client = await RpcClient.connect(pod);

    client.socket.send(' '.repeat(MAX_REQUEST_BYTES + 1));

    expect(await client.closed).toBe(1009);
  });

  test('turns away a page from another origin', async () => {
    const socket = new WebSocket(`ws://127.0.0.1:${pod.ports.http}/`, { origin: 'https://example.com' });

    expect((await once(socket, 'error'))[0].message).toContain('403');
  });

  test('stops reading from a client that does not read, serves others, and loses nothing', async () => {
    using stalled = await RpcClient.connect(pod);
    using other = await RpcClient.connect(pod);
    const noted = async () => (await other.call('noted')).result;
    stalled.socket.pause();

    // Calls go one by one until the kernel's buffers are full and one is left unread.
    const calls = [];
    let unread;
    while (!unread && calls.length < 100) {
      const event = `after ${calls.length}`;
      calls.push(stalled.call('text', { length: 1e6 }), stalled.call('note', { event }));
      for (let tries = 0; tries < 200 && (unread = !(await noted()).includes(event)); tries++);
    }
    expect(unread).toBe(true);
    stalled.socket.resume();

    expect((await Promise.all(calls)).filter(({ error }) => error)).toEqual([]);
  });
});
