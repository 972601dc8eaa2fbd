import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { WebSocketServer } from 'ws';
import { createClient } from '../../runtime/client/index.ts';
import { rpcSettings, serverCertificate } from '../support/pod.ts';
import { keepCalling } from '../support/rpc-client.ts';
import { CONTROL_METHODS, startTestService } from '../support/rpc-module.ts';

const clientOf = (pod, options) => createClient({ url: `http://127.0.0.1:${pod.ports.http}`, ...options });
const failureOf = (call) =>
  call.then(
    () => undefined,
    (error) => error,
  );

/** What the operator does. */
function introduce(pods, options = {}) {
  const peers = pods.map(({ name, ports }) => ({ name, host: '127.0.0.1', port: ports.http }));
  for (const pod of pods)
    pod.send({
      type: 'configure',
      settings: { ...rpcSettings({ methods: CONTROL_METHODS, ...options }), peers },
    });
}

test("a proxy's own going away leaves the outcome unknown, and the call is not made again", async () => {
  let calls = 0;
  const proxy = new WebSocketServer({ host: '127.0.0.1', port: 0 });
  proxy.on('connection', (socket) => {
    socket.send(JSON.stringify({ jsonrpc: '2.0', method: 'rpc.peers', params: { self: 'x', peers: [] } }));
    socket.on('message', () => (calls++, socket.close(1001)));
  });
  await once(proxy, 'listening');
  await using client = createClient({ url: `ws://127.0.0.1:${proxy.address().port}` });

  expect([(await failureOf(client.call('charge'))).code, calls]).toEqual([-32003, 1]);
  proxy.close();
});

test('results and errors come back over one connection', async () => {
  await using pod = await startTestService();
  await using client = clientOf(pod);

  expect(
    await Promise.all([
      client.call('sleep', { ms: 30 }),
      client.call('add', { a: 1, b: 2 }),
      client.call('echo'),
    ]),
  ).toEqual([30, 3, null]);
  await expect(client.call('decline', { code: 404 })).rejects.toMatchObject({
    name: 'CallError',
    code: 404,
    data: { order: 7 },
  });
  await expect(client.call('echo', ['x'.repeat(5e6)])).rejects.toMatchObject({ code: -32600 });
  await expect(client.call('echo', [Infinity])).rejects.toThrow('the params have Infinity in the field "0"');
  await expect.poll(async () => (await pod.probe('/metrics')).text).toContain('sluice_connections 1\n');
});

test('a timeout and an abort reach the handler, and a late response tells where the time went', async () => {
  await using pod = await startTestService({ sizes: { handlers: 1 } });
  await using client = clientOf(pod);
  const noted = () => client.call('noted');
  const leaving = new AbortController();
  const running = failureOf(client.call('hold', { key: 'a' }, { signal: leaving.signal }));
  await expect.poll(noted).toEqual(['started a']);

  const late = once(client, 'late');
  await expect(client.call('hold', { key: 'b' }, { timeoutMs: 200 })).rejects.toMatchObject({ code: -32002 });
  const [response] = await late;
  leaving.abort(new Error('never mind'));

  expect(response).toMatchObject({
    method: 'hold',
    member: pod.name,
    code: -32002,
    handlerMs: 0,
    queueMs: expect.toSatisfy((ms) => ms > 150),
  });
  expect(client.stats).toMatchObject({ timeouts: 1, lateResponses: 1, retries: 0 });
  expect((await running).message).toBe('never mind');
  await expect.poll(noted).toEqual(['started a', 'AbortError a']);
});

test('refused calls are retried within a budget, and calls that may have run are not', async () => {
  await using pod = await startTestService({ sizes: { handlers: 1 }, scheduler: { maxQueueLength: 0 } });
  await using client = clientOf(pod);
  const holding = failureOf(client.call('hold', { key: 'a' }));

  const refusals = await Promise.all(Array.from({ length: 200 }, () => failureOf(client.call('echo'))));

  expect(new Set(refusals.map(({ code }) => code))).toEqual(new Set([-32001]));
  expect(client.stats.retries).toSatisfy((retries) => retries > 0 && retries <= 20 + 20);
  const { retries } = client.stats;
  await pod.stop();
  expect(await holding).toMatchObject({ code: -32003 });
  expect(client.stats.retries).toBe(retries);
});

test('calls are spread over the pods, find a new one, avoid a full one and leave one that shuts down', async () => {
  const narrow = { sizes: { handlers: 1 }, scheduler: { maxQueueLength: 0 } };
  await using first = await startTestService({ name: 'first' });
  await using second = await startTestService({ name: 'second', ...narrow });
  introduce([first]);
  await using client = clientOf(first);
  await client.call('who');

  introduce([first, second]);
  await expect.poll(() => client.members).toEqual(['first', 'second']);
  expect(new Set(await Promise.all([client.call('who'), client.call('who')])).size).toBe(2);

  second.send({ type: 'configure', settings: rpcSettings(narrow) });
  const stop = keepCalling(8, () => client.call('sleep', { ms: 20 }).then(() => ({})));
  await expect.poll(() => client.stats.retries).toBeGreaterThan(0);
  introduce([first, second]);
  expect(await first.stop('SIGTERM')).toBe(0);
  second.send({ type: 'resize', sizes: { handlers: 30, ioThreads: 2, workers: 1 } });
  await second.until(() => second.report.load.ioThreads[1] > 0);

  expect((await stop()).errors).toEqual([]);
  expect(client.members).toEqual(['second']);
});

test('pods that cannot be reached directly cost no call', async () => {
  await using pod = await startTestService();
  await using gone = await startTestService({ name: 'gone' });
  introduce([pod, gone]);
  await gone.stop();
  await using client = clientOf(pod);

  for (let count = 0; count < 20; count++) expect(await client.call('add', { a: 1, b: 1 })).toBe(2);
  expect(client.stats.retries).toBe(0);
});

test('a wrong token, certificate or address is named', async () => {
  const { cert, key } = await serverCertificate();
  await using pod = await startTestService({
    files: { 'tokens/app': 'secret', 'server-tls/tls.crt': cert, 'server-tls/tls.key': key },
  });
  const attempt = async (options) => {
    await using client = createClient({
      url: `https://127.0.0.1:${pod.ports.http}`,
      token: 'secret\n',
      tls: { ca: cert },
      ...options,
    });
    return await client.call('add', { a: 1, b: 1 }).catch(({ message }) => message);
  };

  expect(await Promise.all([attempt({}), attempt({ token: 'x' }), attempt({ tls: {} })])).toEqual([
    2,
    expect.stringMatching(/401.*token/),
    expect.stringContaining('self-signed'),
  ]);
  await pod.stop();
  expect(await attempt({})).toContain('ECONNREFUSED');
  expect(() => createClient({ url: 'hello-rpc:8080' })).toThrow('must begin');
});

test('its types come from the service, as those of a context come from the middleware', async () => {
  const fixtures = ['client', 'middleware'].map((it) => join(import.meta.dirname, `fixtures/${it}-types.ts`));
  const flags =
    '--ignoreConfig --noEmit --strict --skipLibCheck --module nodenext --target esnext --types node';

  const checked = await promisify(execFile)('tsc', [...flags.split(' '), ...fixtures]).catch(
    (error) => error,
  );

  expect([checked.stdout, checked.code]).toEqual(['', undefined]);
});
