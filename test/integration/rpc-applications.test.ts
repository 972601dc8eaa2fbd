import { hash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { Agent, request } from 'node:http';
import { connect } from 'node:net';
import { join } from 'node:path';
import { json, text } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { WebSocket } from 'ws';
import { noted, send, startApplication, textAt, urlOf } from '../support/application.ts';
import { type Pod, startRpcPod } from '../support/pod.ts';

const MIB = 2 ** 20;
const signal = (pod: Pod, name: string) => writeFileSync(join(pod.dir, name), '');
const hasNoted = (pod: Pod, event: string) => expect.poll(() => noted(pod)).toContain(event);

async function openSocket(pod: Pod) {
  const socket = new WebSocket(urlOf(pod, '/chat')).on('error', () => undefined);
  const [who] = await once(socket, 'message');
  return { socket, who: String(who) };
}

/** Resolves to a value once two of the pod's reports in a row have seen it unchanged. */
async function settled<Value>(pod: Pod, read: () => Promise<Value> | Value): Promise<Value> {
  for (let last; ;) {
    await once(pod, 'report');
    const value = await read();
    if (value === last) return value;
    last = value;
  }
}

describe.each([
  { isolation: 'Thread', ioThreads: 1 },
  { isolation: 'Process', ioThreads: 2 },
] as const)('with $isolation isolation and $ioThreads IO threads', ({ isolation, ioThreads }) => {
  let pod: Pod;
  beforeAll(async () => {
    pod = await startApplication({ workload: { isolation }, sizes: { ioThreads, handlers: 2 } });
  });
  afterAll(() => pod.stop());

  test('a request and its response arrive as they were sent, from any origin', async () => {
    const headers = [
      'Host',
      'shop.example',
      'Origin',
      'https://other.example',
      'X-Two',
      'a',
      'x-two',
      '\xe9',
    ];
    const body = Buffer.from([0, 255, 13, 10, 13, 10]);

    const response = await send(pod, { method: 'PUT', path: '/echo/%zz/../x?a=50%', headers }, body);

    expect([response.statusCode, response.statusMessage]).toEqual([201, 'Made']);
    expect(response.headers).toMatchObject({ 'set-cookie': ['a=1', 'b=2'], 'x-name': 'caf\xe9' });
    const port = response.socket.localPort;
    expect(await json(response)).toEqual({
      method: 'PUT',
      url: '/echo/%zz/../x?a=50%',
      rawHeaders: expect.arrayContaining(headers),
      body: body.toString('latin1'),
      address: '127.0.0.1',
      port,
    });
  });

  test('pipelined requests of each framing are answered in order on one connection', async () => {
    const socket = connect(pod.ports.http!, '127.0.0.1');
    const lines = ['HEAD /text', 'GET /status?is=204', 'GET /trailers', 'POST /', 'GET /status?is=304'];
    socket.write(lines.map((line) => `${line} HTTP/1.1\r\nHost: a\r\n\r\n`).join(''));
    socket.write('GET /text HTTP/1.0\r\n\r\n');

    const answers = (await text(socket)).split('HTTP/1.1 ').slice(1);

    expect(answers.map((it) => [it.slice(0, 3), it.slice(it.indexOf('\r\n\r\n') + 4)])).toEqual([
      ['200', ''],
      ['204', ''],
      ['200', expect.stringMatching(/one,.*two\r\n0\r\nsum: 3\r\n\r\n$/s)],
      ['404', '0\r\n\r\n'],
      ['304', ''],
      ['200', 'żółć'],
    ]);
  });

  test('an upload waits for the application, and holds no handler meanwhile', async () => {
    const body = randomBytes(48 * MIB);
    const open = (headers: Record<string, number>) => {
      const outgoing = request(urlOf(pod, '/digest'), { method: 'POST', headers, agent: false });
      outgoing.write(body);
      return outgoing.end();
    };
    const uploads = [open({}), open({ 'content-length': body.length })];
    const answers = uploads.map(async (outgoing) => text((await once(outgoing, 'response'))[0]));

    expect(await textAt(pod, '/text')).toBe('żółć');
    expect(uploads.map((it) => it.writableFinished)).toEqual([false, false]);
    signal(pod, 'read');

    expect(await Promise.all(answers)).toEqual([hash('sha256', body), hash('sha256', body)]);
  });

  test.each([false, true])(
    'an application that answers first still gets the whole body; client leaves: %s',
    async (leaves) => {
      const body = randomBytes(2 * MIB);
      const outgoing = request(urlOf(pod, '/early'), {
        method: 'POST',
        headers: { 'content-length': body.length },
      });
      outgoing.write(body.subarray(0, MIB));

      const [response] = await once(outgoing, 'response');
      outgoing.on('error', () => undefined).end(body.subarray(MIB), () => leaves && outgoing.socket!.end());

      expect(response.on('error', () => undefined).resume().statusCode).toBe(202);
      await hasNoted(pod, hash('sha256', body));
    },
  );

  test('a body that the application has yet to read does not hold up the next request', async () => {
    const body = randomBytes(100_000);
    const agent = new Agent({ keepAlive: true, maxSockets: 1 });
    const outgoing = request(urlOf(pod, '/pause'), { method: 'POST', agent });
    outgoing.write(body.subarray(0, 70_000));
    const [response] = await once(outgoing, 'response');
    outgoing.end(body.subarray(70_000));
    response.resume();

    expect(await text(await send(pod, { path: '/text', agent }))).toBe('żółć');

    signal(pod, 'resume');
    await hasNoted(pod, hash('sha256', body));
  });

  test('an upgraded connection that the client has ended still carries the answer', async () => {
    const socket = connect(pod.ports.http!, '127.0.0.1');
    socket.write('GET / HTTP/1.1\r\nHost: a\r\nConnection: upgrade\r\nUpgrade: count\r\n\r\n');
    await once(socket, 'readable');

    expect(await text(socket.end('four'))).toMatch(/^HTTP\/1.1 101 .*\r\n4$/s);
  });

  test('a request with a body is served though it offers an upgrade', async () => {
    const headers = { connection: 'upgrade', upgrade: 'TLS/1.2' };

    const response = await send(pod, { method: 'POST', path: '/echo', headers }, Buffer.from('sent'));

    expect(await json(response)).toMatchObject({ body: 'sent' });
  });

  test.each([
    ['HTTP/1.1 403 No\r\nConnection:close\r\n\r\nbye', 403, /^bye$/],
    ['HTTP/1.1 403 No\r\nbroken\r\n\r\n', 500, /a header has no colon/],
    ['HTTP/1.1 403 \x01\r\n\r\n', 500, /not valid/],
    ['nonsense', 500, /head has no end/],
  ])('%j, written straight to the socket, gives a %i', async (written, status, body) => {
    const response = await fetch(urlOf(pod, `/raw?${encodeURIComponent(written)}`));

    expect([response.status, await response.text()]).toEqual([status, expect.stringMatching(body)]);
  });

  test('a response that breaks off while it waits behind another closes the connection in its turn', async () => {
    const socket = connect(pod.ports.http!, '127.0.0.1');
    const broken = encodeURIComponent('HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf');

    socket.write(['/large', `/raw?${broken}`].map((it) => `GET ${it} HTTP/1.1\r\nHost: a\r\n\r\n`).join(''));

    expect((await text(socket)).slice(-6)).toBe('\r\nhalf');
  });

  test('a download waits for its client, and one large write arrives whole', async () => {
    const response = await send(pod, { path: '/download' });

    const produced = await settled(pod, async () => JSON.parse(await textAt(pod, '/progress')).produced);

    expect(produced).toBeLessThan(512);
    const bytes = Buffer.concat(await response.toArray());
    const expected = Buffer.concat(Array.from({ length: 1024 }, (_, at) => Buffer.alloc(65_536, at)));
    expect(bytes.equals(expected)).toBe(true);
    expect((await textAt(pod, '/large')) === 'é'.repeat(10_000_000)).toBe(true);
  });

  test('event streams and WebSockets outnumber the handlers, and see their clients leave', async () => {
    const streams = await Promise.all([1, 2, 3].map(() => send(pod, { path: '/events' })));
    const sockets = await Promise.all([1, 2, 3].map(() => openSocket(pod)));
    const message = randomBytes(3 * MIB);

    signal(pod, 'event');
    sockets[0]!.socket.send(message);

    expect(message.equals((await once(sockets[0]!.socket, 'message'))[0])).toBe(true);
    for (const stream of streams) expect(String((await once(stream, 'data'))[0])).toBe('data: 1\n\n');
    for (const stream of streams) stream.destroy();
    sockets.forEach(({ socket }, at) => (at === 0 ? socket.terminate() : socket.close(4000 + at)));
    for (const event of ['events closed', 'socket 1006', 'socket 4001', 'socket 4002'])
      await hasNoted(pod, event);
    await expect.poll(() => pod.command({ name: 'workers' })).toMatchObject([{ calls: 0 }]);
  });

  test.each([
    ['/throw', /^Internal error$/],
    ['/reset', /closed the connection before it had answered/],
  ])('%s gets a 500, and the worker goes on', async (path, message) => {
    const who = await textAt(pod, '/who');

    const response = await fetch(urlOf(pod, path));

    expect([response.status, (await response.json()).error.message]).toEqual([
      500,
      expect.stringMatching(message),
    ]);
    expect(await textAt(pod, '/who')).toBe(who);
  });

  test('a response that breaks off, or is longer than it says, is never taken for whole', async () => {
    const response = await fetch(urlOf(pod, '/cut'));
    signal(pod, 'cut');

    await expect(response.text()).rejects.toThrow('terminated');
    await expect(textAt(pod, '/long')).rejects.toThrow(/terminated|fetch failed/);
  });

  test('a reload finishes running requests, and lets the old code close its WebSockets', async () => {
    const { socket, who } = await openSocket(pod);
    const held = textAt(pod, '/hold');
    await hasNoted(pod, 'holding');

    await pod.command({ name: 'reload' });

    const next = await textAt(pod, '/who');
    expect([next === who, next.split('/')[0], socket.readyState]).toEqual([false, '0', WebSocket.OPEN]);
    const closed = once(socket, 'close');
    signal(pod, 'release');
    expect(await held).toBe(who);
    expect((await closed)[0]).toBe(1012);
    await hasNoted(pod, 'stopped');
  });
});

test('named routes have their own limits, and a route that spins has its worker replaced', async () => {
  const methods = {
    slow: { route: 'GET /hold/:id', timeoutMs: 100 },
    spin: { route: 'POST /spin', timeoutMs: 100 },
    small: { route: 'PUT /echo', maxBodyBytes: 4 },
    events: { route: 'GET /events', timeoutMs: 300 },
    stray: { priority: 'High' },
  } as const;
  await using pod = await startApplication({ methods });
  const stream = await send(pod, { path: '/events' });

  for (const id of [1, 2, 3, 4]) expect((await fetch(urlOf(pod, `/hold/${id}`))).status).toBe(504);
  await hasNoted(pod, 'left');
  signal(pod, 'event');
  expect(String((await once(stream, 'data'))[0])).toBe('data: 1\n\n');
  for (const headers of [{}, { 'transfer-encoding': 'chunked' }])
    expect((await send(pod, { method: 'PUT', path: '/echo', headers }, Buffer.alloc(5))).statusCode).toBe(
      413,
    );
  stream.on('error', () => undefined);
  expect((await fetch(urlOf(pod, '/spin'), { method: 'POST', body: 'x' })).status).toBe(504);

  expect(await pod.until(() => pod.warnings[0])).toMatchObject({
    message: expect.stringMatching(/method spin kept/),
  });
  expect(await textAt(pod, '/who')).toMatch(/^0\//);
  expect(pod.report!.problem!.message).toMatch(/methods\.stray: .* give the route/);
});

test('routes are learned from what the application serves, with its 5xx as failures', async () => {
  await using pod = await startApplication();
  const seen = new Map<string, number>();
  pod.on('report', ({ load }) => {
    for (const { name, failed } of load.methods) seen.set(name, (seen.get(name) ?? 0) + failed);
  });

  await expect
    .poll(async () => {
      for (const path of ['/who/7', '/who/8?x', '/wp-admin', '/status?is=502']) await textAt(pod, path);
      return seen.get('GET /status');
    })
    .toBeGreaterThan(0);

  expect([...seen.keys()].sort()).toEqual(['GET /status', 'GET /who/:id', 'other routes']);
  expect(seen.get('GET /who/:id')).toBe(0);
});

test('workers are numbered from 0, and instance 0 has every Engine.IO session and is the last to go', async () => {
  await using pod = await startApplication({ sizes: { workers: 2 } });
  await expect
    .poll(() => pod.command({ name: 'workers' }))
    .toMatchObject([{ state: 'online' }, { state: 'online' }]);
  const instanceAt = async (path: string) => (await textAt(pod, path)).split('/')[0];
  await fetch(urlOf(pod, '/exit'));
  await expect
    .poll(() => pod.command({ name: 'workers' }))
    .toMatchObject([{ state: 'online' }, { name: 'worker-2', state: 'online' }]);
  const { socket, who } = await openSocket(pod);

  expect([who[0], await instanceAt('/who'), await instanceAt('/who?EIO=4')]).toEqual(['0', '1', '0']);
  socket.terminate();
  pod.send({ type: 'resize', sizes: { handlers: 30, ioThreads: 1, workers: 1 } });

  await expect.poll(() => pod.command({ name: 'workers' })).toMatchObject([{ name: 'worker-2' }]);
});

test('tokens guard every request and upgrade but those of an anonymous route', async () => {
  const methods = { open: { route: 'GET /echo/*', anonymous: true } };
  await using pod = await startApplication({ methods, files: { 'tokens/shop': 'secret' } });
  const statusAt = async (path: string, headers = {}) => (await send(pod, { path, headers })).statusCode;
  const upgrade = { connection: 'upgrade', upgrade: 'websocket' };

  expect([await statusAt('/who'), await statusAt('/chat', upgrade), await statusAt('/echo/a')]).toEqual([
    401, 401, 201,
  ]);
  for (const path of ['/echo/../who', '/echo/%2E./who', '/echo/..%2fwho', '/echo/a\\b'])
    expect(await statusAt(path)).toBe(401);
  const seen = await textAt(pod, '/echo', { headers: { authorization: 'Bearer secret' } });
  expect(JSON.parse(seen).url).toBe('/echo');
  expect(seen).not.toContain('secret');
});

test('an upgrade that the application declines carries no second request past the tokens', async () => {
  const methods = { open: { route: 'GET /hold', anonymous: true } };
  await using pod = await startApplication({ methods, files: { 'tokens/shop': 'secret' } });
  const socket = connect(pod.ports.http!, '127.0.0.1');
  const offer = 'GET /hold HTTP/1.1\r\nHost: a\r\nConnection: upgrade\r\nUpgrade: TLS/1.2\r\n\r\n';

  socket.write(`${offer}GET /exit HTTP/1.1\r\nHost: a\r\n\r\n`);
  await hasNoted(pod, 'holding');
  await once(pod, 'report');
  signal(pod, 'release');

  expect(await text(socket)).toMatch(/^HTTP\/1.1 200 OK.*Connection: close/s);
});

test('a pod that stops answers what is running, and then lets the application close its WebSockets', async () => {
  await using pod = await startApplication();
  const { socket } = await openSocket(pod);
  const closed = once(socket, 'close');
  const held = fetch(urlOf(pod, '/hold'));
  await hasNoted(pod, 'holding');

  const exited = pod.stop('SIGTERM');
  await expect.poll(() => send(pod, { path: '/who' }).catch(({ code }) => code)).toBe('ECONNREFUSED');
  signal(pod, 'release');

  expect((await held).status).toBe(200);
  expect([(await closed)[0], await exited]).toEqual([1012, 0]);
  expect(pod.output).not.toContain('gave up waiting');
});

test('open event streams keep only the latest old workers, so they never prevent a reload', async () => {
  await using pod = await startApplication();

  for (let reloads = 0; reloads < 5; reloads++) {
    (await send(pod, { path: '/events' })).on('error', () => undefined);
    await pod.command({ name: 'reload' });
  }

  await expect.poll(() => pod.command({ name: 'workers' })).toHaveLength(4);
  expect(noted(pod).filter((event) => event === 'stopped')).toHaveLength(2);
});

test('a route with a priority answers while another route computes', async () => {
  const methods = {
    health: { route: 'GET /who', priority: 'High' },
    spin: { route: 'POST /spin', timeoutMs: 60_000 },
  } as const;
  await using pod = await startApplication({ methods });
  const leaving = new AbortController();
  void fetch(urlOf(pod, '/spin'), { method: 'POST', signal: leaving.signal }).catch(() => undefined);
  await pod.until(() => pod.report!.load.states?.find(({ name }) => name === 'spin')?.oldestMs > 500);

  expect(await textAt(pod, '/who')).toMatch(/^\d+\//);

  leaving.abort();
  await pod.stop('SIGKILL');
});

test("an application's requests are timed by stage", async () => {
  await using pod = await startApplication();

  await textAt(pod, '/echo', { method: 'PUT', body: 'x' });

  for (const stage of ['read', 'queue', 'handler', 'write'])
    await expect
      .poll(async () => (await pod.probe('/metrics')).text)
      .toMatch(new RegExp(`^sluice_stage_duration_seconds_count{.*stage="${stage}".*} 1$`, 'm'));
});

test.each([
  { version: '1.1', header: 'Expect: 100-continue', first: 'HTTP/1.1 100 Continue\r\n\r\n' },
  { version: '1.0', header: 'Connection: keep-alive', first: '' },
])(
  'a connection of HTTP/$version with "$header" takes a second request',
  async ({ version, header, first }) => {
    await using pod = await startRpcPod(
      `export default (request, response) => response.setHeader('content-length', 2).end('ok');`,
    );
    const socket = connect(pod.ports.http!, '127.0.0.1').setEncoding('latin1');
    let received = '';
    socket.on('data', (chunk: string) => (received += chunk));

    for (const _ of [1, 2]) {
      received = '';
      socket.write(`PUT / HTTP/${version}\r\nHost: localhost\r\n${header}\r\nContent-Length: 1\r\n\r\nx`);
      await expect.poll(() => received).toMatch(new RegExp(`^${first}HTTP/1.1 200 OK\r\n(.+\r\n)+\r\nok$`));
    }

    socket.destroy();
  },
);
