import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { connect } from 'node:http2';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { gzipSync } from 'node:zlib';
import { compressionAlgorithms, credentials, makeClientConstructor, Metadata, status } from '@grpc/grpc-js';
import { service as healthService } from 'grpc-health-check';
import { describe, expect, test } from 'vitest';
import { connectShop, startShop } from '../support/grpc-service.ts';
import { serverCertificate } from '../support/pod.ts';
import { keepCalling, post, request } from '../support/rpc-client.ts';

const unary = (client, name, ...args) => promisify(client[name].bind(client))(...args);
const progress = (client) => unary(client, 'progress', {});
const metadata = (values) => Metadata.fromHttp2Headers(values);
const release = (pod) => writeFile(join(pod.dir, 'go'), '');
const BOMB = gzipSync(Buffer.alloc(5 * 2 ** 20));
const BLOB = Buffer.alloc(64 * 1024, 0xfe);

/** Resolves once `read` has given the same value across several round trips. */
async function whenStill(read) {
  let value;
  for (let same = 0; same < 50;) {
    const next = await read();
    same = next === value ? same + 1 : 0;
    value = next;
  }
  return value;
}

describe.each([
  { isolation: 'Thread', ioThreads: 1 },
  { isolation: 'Process', ioThreads: 2 },
])('with $isolation isolation and $ioThreads IO threads', ({ isolation, ioThreads }) => {
  async function start() {
    const pod = await startShop({ workload: { isolation }, sizes: { ioThreads } });
    await pod.until(() => pod.report.load.ioThreads.length === ioThreads);
    return pod;
  }

  test('every kind of rpc carries every kind of field, with metadata both ways', async () => {
    await using pod = await start();
    using client = connectShop(pod, undefined, {
      'grpc.default_compression_algorithm': compressionAlgorithms.gzip,
    });
    const item = {
      itemName: '茶',
      big: '9223372036854775807',
      blob: Buffer.alloc(3e6, 0x80),
      size: 'LARGE',
      stock: { a: 1 },
      made: { seconds: '5' },
    };

    const answered = Promise.withResolvers();
    const call = client.echo(item, metadata({ 'x-tenant': 'a' }), (error, value) =>
      answered.resolve(error ?? value),
    );
    expect((await once(call, 'metadata'))[0].get('seen')).toEqual(['a undefined']);
    const { blob, ...fields } = await answered.promise;
    expect(blob.equals(item.blob)).toBe(true);
    expect(fields).toMatchObject({
      itemName: '茶',
      big: item.big,
      size: 'LARGE',
      stock: { a: 1 },
      made: { seconds: '5' },
    });

    expect((await client.list({ count: 3 }).toArray()).map(({ count = 0 }) => count)).toEqual([0, 1, 2]);
    expect(await client.list({ count: 0 }).toArray()).toEqual([]);
    const sum = (counts) =>
      new Promise((resolve) => {
        const stream = client.sum((error, value) => resolve(error ?? value.count ?? 0));
        for (const count of counts) stream.write({ count });
        stream.end();
      });
    expect([await sum([1, 2, 3]), await sum([])]).toEqual([6, 0]);
    const chat = client.chat();
    for (const itemName of ['a', 'b']) {
      chat.write({ itemName });
      expect((await once(chat, 'data'))[0].itemName).toBe(itemName.toUpperCase());
    }
    expect((await once(chat.end(), 'status'))[0].code).toBe(status.OK);
  });

  test('a slow reader slows the generator, and a slow handler slows the writer', async () => {
    await using pod = await start();
    using client = connectShop(pod);
    using watcher = connectShop(pod);

    const listing = client.list({ count: 1000, blob: BLOB });
    await once(listing, 'readable');
    expect(await whenStill(async () => (await progress(watcher)).listed)).toBeLessThan(100);
    expect(await listing.reduce((count) => count + 1, 0)).toBe(1000);

    const total = Promise.withResolvers();
    const summing = client.sum(metadata({ hold: 'yes' }), (error, value) =>
      total.resolve(error ?? value.count),
    );
    let written = 0;
    for (let count = 0; count < 500; count++) summing.write({ count: 1, blob: BLOB }, () => written++);
    summing.end();
    await expect.poll(async () => (await progress(watcher)).summed).toBe(1);
    expect(await whenStill(() => progress(watcher).then(() => written))).toBeLessThan(50);
    await release(pod);
    expect(await total.promise).toBe(500);
  });

  test('deadlines and cancellation reach the handler', async () => {
    await using pod = await start();
    using client = connectShop(pod);
    const events = async () => (await progress(client)).events;
    await events();

    await expect(unary(client, 'wait', {}, { deadline: Date.now() + 500 })).rejects.toMatchObject({
      code: status.DEADLINE_EXCEEDED,
    });
    await expect.poll(events).toEqual(['waiting with a deadline', 'aborted']);

    const listing = client.list({ count: 1e9, blob: BLOB }).on('error', () => undefined);
    await once(listing, 'readable');
    listing.cancel();
    await expect.poll(events).toContain('list ended');
  });
});

test('failures have their status codes, and leak nothing', async () => {
  await using pod = await startShop({
    methods: { wait: { maxConcurrency: 1 } },
    scheduler: { executors: { 'method.wait': { maxQueueLength: 0 } } },
  });
  using client = connectShop(pod);
  const failure = (name, item) => unary(client, name, item).catch((error) => error);

  const exposed = await failure('fail', { count: 404 });
  expect(exposed).toMatchObject({ code: status.NOT_FOUND, details: 'não há' });
  expect(String(exposed.metadata.get('sluice-data-bin'))).toBe('{"count":404}');
  expect(await failure('fail', { count: 7 })).toMatchObject({ code: status.PERMISSION_DENIED });
  expect(await failure('fail', {})).toMatchObject({ code: status.INTERNAL, details: 'Internal error' });
  expect(await failure('unwritten', {})).toMatchObject({
    code: status.UNIMPLEMENTED,
    details: expect.stringContaining('no method for'),
  });
  expect(await failure('echo', { blob: Buffer.alloc(5e6) })).toMatchObject({
    code: status.RESOURCE_EXHAUSTED,
  });
  await expect(client.list({ count: 2, itemName: 'fail' }).toArray()).rejects.toMatchObject({
    code: status.FAILED_PRECONDITION,
  });
  const refused = await Promise.race([failure('wait', {}), failure('wait', {})]);
  expect([refused.code, refused.metadata.get('grpc-retry-pushback-ms')]).toEqual([
    status.UNAVAILABLE,
    [expect.any(String)],
  ]);
  expect((await (await post(pod, request('list', {}))).json()).error.message).toContain('only gRPC');
});

test.each([
  { what: 'no message', body: [], code: '12' },
  { what: 'two messages', body: [0, 0, 0, 0, 0, 0, 0, 0, 0, 0], code: '12' },
  { what: 'half a message', body: [0, 0, 0, 0, 9, 1], code: '13' },
  { what: 'bytes that are not protobuf', body: [0, 0, 0, 0, 2, 0x7f, 0x7f], code: '3' },
  {
    what: 'a message that expands too far',
    headers: { 'grpc-encoding': 'gzip' },
    body: [1, 0, 0, BOMB.length >> 8, BOMB.length & 255, ...BOMB],
    code: '8',
  },
  { what: 'a bad timeout', headers: { 'grpc-timeout': 'soon' }, body: [], code: '13' },
  { what: 'an unknown encoding', headers: { 'grpc-encoding': 'br' }, body: [], code: '12' },
  { what: 'another content type', headers: { 'content-type': 'text/plain' }, body: [], code: '13' },
])('a request with $what gets status $code', async ({ headers, body, code }) => {
  await using pod = await startShop();
  const session = connect(`http://127.0.0.1:${pod.ports.grpc}`).on('error', () => undefined);

  const stream = session.request({
    ':method': 'POST',
    ':path': '/shop.v1.Shop/Echo',
    'content-type': 'application/grpc',
    ...headers,
  });
  const [response] = await once(stream.end(Buffer.from(body)), 'response');

  expect(response).toMatchObject({ 'grpc-status': code, 'grpc-message': expect.any(String) });
  session.destroy();
});

test('repeated metadata is all sent, late metadata is a trailer, and what gRPC cannot carry is refused', async () => {
  await using pod = await startShop();
  using client = connectShop(pod);
  const stream = client.tagged({});
  const heard = Promise.all([once(stream, 'metadata'), once(stream, 'status')]);

  const [{ itemName }] = await stream.toArray();

  const [[headers], [status]] = await heard;
  expect([headers.get('early').join(), status.metadata.get('late')]).toEqual(['a,b', ['c']]);
  expect(itemName).toContain('ASCII');
});

test('health needs no token, calls do, and both go over TLS', async () => {
  const { cert, key } = await serverCertificate();
  await using pod = await startShop({
    files: { 'tokens/app': 'secret', 'server-tls/tls.crt': cert, 'server-tls/tls.key': key },
  });
  const secure = credentials.createSsl(Buffer.from(cert));
  using client = connectShop(pod, secure);
  const health = new (makeClientConstructor(healthService, 'Health'))(`localhost:${pod.ports.grpc}`, secure, {
    'grpc.enable_http_proxy': 0,
  });

  await expect(unary(client, 'echo', {})).rejects.toMatchObject({ code: status.UNAUTHENTICATED });
  expect(
    await unary(client, 'echo', { count: 1 }, metadata({ authorization: 'Bearer secret' })),
  ).toMatchObject({ count: 1 });
  for (const service of ['', 'shop.v1.Shop'])
    expect(await unary(health, 'check', { service })).toEqual({ status: 'SERVING' });
  await expect(unary(health, 'check', { service: 'other' })).rejects.toMatchObject({
    code: status.NOT_FOUND,
  });

  const watch = health.watch({ service: '' });
  await once(watch, 'readable');
  const exited = pod.stop('SIGTERM');
  expect(await watch.toArray()).toEqual([{ status: 'SERVING' }, { status: 'NOT_SERVING' }]);
  expect(await exited).toBe(0);
  health.close();
});

test('connections move when IO threads change, and finish their calls at shutdown, with none failed', async () => {
  await using pod = await startShop();
  using client = connectShop(pod);
  const stop = keepCalling(16, () => unary(client, 'echo', {}).then(() => ({})));

  for (const ioThreads of [2, 1]) {
    pod.send({ type: 'resize', sizes: { handlers: 30, ioThreads, workers: 1 } });
    await pod.until(() => pod.report.threads === ioThreads + 2 && pod.report.load.ioThreads.at(-1) > 0.02);
  }
  expect((await stop()).errors).toEqual([]);

  const waiting = unary(client, 'wait', { count: 1 });
  await expect.poll(async () => (await progress(client)).events).toEqual(['waiting']);
  const exited = pod.stop('SIGTERM');
  await pod.until(() => !pod.report.ready);
  await release(pod);
  expect([await waiting, await exited]).toMatchObject([{ count: 1 }, 0]);
});
