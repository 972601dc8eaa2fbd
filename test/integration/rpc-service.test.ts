import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import jayson from 'jayson/promise/index.js';
import { Client as WebSocketClient } from 'rpc-websockets';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { WebSocket } from 'ws';
import { serverCertificate, startRpcPod } from '../support/pod.ts';
import { post, request } from '../support/rpc-client.ts';

const TRACE_ID = '4bf92f3577b34da6a3ce929d0e0e4736';
const TRACEPARENT = `00-${TRACE_ID}-00f067aa0ba902b7-01`;
const SOURCE = `
import { setTimeout } from 'node:timers/promises';
import { defineService, method, RpcError } from 'sluice-operator';
import { z } from 'zod';

const notes = [];
export default defineService({
  executors: { narrow: { handlers: 1, maxQueueLength: 0 } },
  methods: {
    add: ([a, b]) => a + b,
    note: ([text]) => void notes.push(text),
    notes: () => notes,
    user: method({
      route: 'GET /users/:id',
      input: z.object({ id: z.coerce.number().int(), verbose: z.stringbool().default(false) }),
      handler(user, { setMetadata }) {
        if (user.id === 0) throw new RpcError(404, 'no such user', { id: 0 });
        setMetadata('Cache-Control', 'max-age=5');
        return user;
      },
    }),
    rename: { route: 'PUT /users/:id', handler: (params) => params },
    remove: { route: 'DELETE /users/:id', handler() {} },
    slow: { route: 'GET /slow', timeout: '50ms', handler: (_, { signal }) => setTimeout(9000, 0, { signal }) },
    narrow: { route: 'GET /narrow', executor: 'narrow', handler: (_, { signal }) => setTimeout(9000, 0, { signal }) },
    broken: { route: 'GET /broken', handler: (_, { setMetadata }) => setMetadata('x', 'a\\r\\nsecret: b') },
    context(_, { caller, metadata, trace, deadline, log }) {
      log.info('looked');
      return { caller, metadata, trace, leftMs: deadline - Date.now() };
    },
  },
});`;

const curl = async (...args) =>
  (await promisify(execFile)('curl', ['-sS', '--noproxy', '*', ...args])).stdout;

describe('an open service', () => {
  let pod, url;
  beforeAll(async () => {
    pod = await startRpcPod(SOURCE, { sizes: { ioThreads: 2 } });
    url = `http://127.0.0.1:${pod.ports.http}`;
  });
  afterAll(() => pod.stop());

  test('jayson makes calls, batches and notifications over HTTP', async () => {
    const client = jayson.Client.http({ host: '127.0.0.1', port: pod.ports.http });
    const batch = [
      client.request('add', [1, 2], 'a', false),
      client.request('note', ['jayson'], null, false),
      client.request('nope', [], 'b', false),
    ];

    expect(await client.request('add', [2, 3])).toMatchObject({ result: 5 });
    expect(
      (await client.request(batch))
        .map(({ id, result, error }) => `${id} ${result ?? error.code}`)
        .toSorted(),
    ).toEqual(['a 3', 'b -32601']);
    expect((await client.request('notes', [])).result).toContain('jayson');
  });

  test('rpc-websockets makes calls and notifications, and gets errors with their data', async () => {
    const client = new WebSocketClient(url.replace('http', 'ws'), { reconnect: false });
    await new Promise((resolve) => client.once('open', resolve));

    await client.notify('note', ['socket']);

    expect(await client.call('notes')).toContain('socket');
    await expect(client.call('user', { id: 0 })).rejects.toEqual({
      code: 404,
      message: 'no such user',
      data: { id: 0 },
    });
    client.close();
  });

  test('curl calls a method and a route', async () => {
    expect(JSON.parse(await curl(url, '-d', JSON.stringify(request('add', [1, 1])))).result).toBe(2);
    expect(await curl('-i', `${url}/users/7?verbose=true`)).toMatch(
      /^HTTP\/1.1 200[^]*cache-control: max-age=5[^]*{"id":7,"verbose":true}$/,
    );
  });

  test('input that the schema refuses is named by field', async () => {
    const { error } = await (await post(pod, request('user', { id: 'x' }))).json();

    expect(error).toMatchObject({
      code: -32602,
      message: expect.stringContaining('id: '),
      data: { issues: [{ path: 'id' }] },
    });
  });

  test.each([
    {
      ask: 'PUT /users/a%20b?id=query&x=1',
      body: '{"id":"body","name":"é"}',
      status: 200,
      text: '{"id":"a b","x":"1","name":"é"}',
    },
    { ask: 'DELETE /users/1', status: 204, text: /^$/ },
    { ask: 'HEAD /users/1', status: 200, text: /^$/ },
    {
      ask: 'GET /users/0',
      status: 404,
      text: '{"error":{"code":404,"message":"no such user","data":{"id":0}}}',
    },
    { ask: 'GET /users/x', status: 400, text: 'Invalid params' },
    { ask: 'PUT /users/1', body: 'name=x', status: 400, text: 'not JSON' },
    { ask: 'PUT /users/1', body: '{"a":1}},"meta":{', status: 400, text: 'not JSON' },
    { ask: 'PUT /users/1', body: '[1]', status: 400, text: 'must be a JSON object' },
    { ask: 'PUT /users/1', body: '['.repeat(300), status: 400, text: '256 deep' },
    {
      ask: 'PUT /users/1',
      body: '\ufeff\r\n{\n"n": 9007199254740993\n}\n',
      status: 200,
      text: '9007199254740993',
    },
    { ask: 'POST /users/1', status: 405, text: 'GET, PUT, DELETE' },
    { ask: 'GET /users/%E0%A4%A', status: 400, text: 'not valid UTF-8' },
    { ask: 'GET /slow', status: 504, text: 'deadline' },
    { ask: 'GET /broken', status: 500, text: '{"error":{"code":-32603,"message":"Internal error"}}' },
  ])('$ask answers $status', async ({ ask, body, status, text }) => {
    const [method, path] = ask.split(' ');

    const response = await fetch(url + path, { method, body });

    expect(await response.text()).toMatch(text);
    expect(response.status).toBe(status);
  });

  test('a refused route answers 503 and says when to retry', async () => {
    const leaving = new AbortController();

    const refused = await Promise.any([1, 2].map(() => fetch(`${url}/narrow`, { signal: leaving.signal })));
    const { error } = await refused.json();
    leaving.abort();

    expect([refused.status, refused.headers.get('retry-after')]).toEqual([503, '1']);
    expect(error.data.field).toBe('spec.scheduler.executors.narrow.maxQueueLength');
  });

  test('the context has the caller, headers, deadline and trace, and its log has the trace', async () => {
    const headers = { traceparent: TRACEPARENT, 'sluice-timeout-ms': '5000', 'x-tenant': 'a' };

    const { result } = await (await post(pod, request('context'), { headers })).json();

    expect(result).toMatchObject({
      caller: { address: '127.0.0.1' },
      metadata: headers,
      trace: { traceId: TRACE_ID },
    });
    expect(result.leftMs).toSatisfy((ms) => ms > 0 && ms <= 5002);
    await expect
      .poll(() => pod.output)
      .toContain(`"method":"context","traceId":"${TRACE_ID}","msg":"looked"`);
  });
});

test.each([
  ['{ methods: { a: { handler() {}, timeout: 2000 } } }', /methods\.a\.timeout: write a duration/],
  ['{ methods: { a: { handler() {}, idempotnet: true } } }', /methods\.a: .*idempotnet/],
  ["{ methods: { a: { handler() {}, route: '/a' } } }", /GET \/users/],
  [
    "{ methods: { a() {} }, start() { throw new Error('no database'); } }",
    /no database \(at .*module\.mjs:2/,
  ],
  ["{ methods: { a() {} }, protoFiles: ['gone.proto'] }", /gone\.proto cannot be read/],
])('defineService(%s) does not load, and says why', async (definition, cause) => {
  await using pod = await startRpcPod(
    `import { defineService } from 'sluice-operator';\nexport default defineService(${definition});`,
  );

  expect(pod.report.problem).toEqual({ reason: 'ModuleLoadFailed', message: expect.stringMatching(cause) });
});

test('with tokens and TLS only known callers get in, and both change with no restart', async () => {
  const [first, second] = [await serverCertificate(), await serverCertificate()];
  const files = {
    'tokens/billing': 'b-token\n',
    'tokens/empty': '',
    'server-tls/tls.crt': first.cert,
    'server-tls/tls.key': first.key,
  };
  await using pod = await startRpcPod(SOURCE, {
    files: { ...files, 'first.pem': first.cert, 'second.pem': second.cert },
  });
  const address = `127.0.0.1:${pod.ports.http}`;
  const ask = (token, trusting = 'first.pem') =>
    curl(
      '--cacert',
      join(pod.dir, trusting),
      '-H',
      `authorization: Bearer ${token}`,
      '-w',
      ' %{http_code}',
      `https://${address}`,
      '-d',
      JSON.stringify(request('context')),
    );
  const open = (token) =>
    new WebSocket(`wss://${address}`, { ca: first.cert, headers: { authorization: `Bearer ${token}` } });

  const admitted = await ask('b-token');
  expect(admitted).toMatch(/"name":"billing".* 200$/);
  expect(admitted).not.toContain('b-token');
  for (const token of ['', 'wrong']) expect(await ask(token)).toMatch(/Authorization: Bearer.* 401$/);
  expect((await once(open('wrong'), 'error'))[0].message).toContain('401');
  await expect(curl(`http://${address}`)).rejects.toThrow('curl');

  const socket = open('b-token');
  await once(socket, 'open');
  await writeFile(join(pod.dir, 'tokens/billing'), 'renewed');
  expect((await once(socket, 'close'))[0]).toBe(1008);
  await Promise.all([
    writeFile(join(pod.dir, 'server-tls/tls.crt'), second.cert),
    writeFile(join(pod.dir, 'server-tls/tls.key'), second.key),
  ]);
  await expect.poll(() => ask('renewed', 'second.pem')).toMatch(/ 200$/);
});
