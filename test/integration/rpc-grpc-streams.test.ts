import { once } from 'node:events';
import { connect, constants } from 'node:http2';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { gzipSync } from 'node:zlib';
import { credentials, loadPackageDefinition, status } from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startRpcPod } from '../support/pod.ts';

const PROTO = `
syntax = "proto3";
message Row { int32 n = 1; string text = 2; }
service Rows {
  rpc Endless(Row) returns (stream Row);
  rpc Crowd(Row) returns (stream Row);
  rpc Burst(Row) returns (Row);
  rpc Libraries(Row) returns (Row);
  rpc Made(Row) returns (Row);
  rpc Count(stream Row) returns (Row);
  rpc First(stream Row) returns (stream Row);
  rpc Refuse(stream Row) returns (Row);
  rpc Spoil(Row) returns (stream Row);
  rpc Fail(Row) returns (Row);
}`;

const SOURCE = `
import { createRequire } from 'node:module';
import { RpcError } from 'sluice-operator';
let yielded = 0;
export async function* endless() {
  for (;; yielded++) yield {};
}
export const made = () => ({ n: yielded });
const gathered = Promise.withResolvers();
let [members, burst, longestBurst] = [0, 0, 0];
export async function* crowd({ n }) {
  if (++members === n) gathered.resolve();
  await gathered.promise;
  for (let row = 0; row < 900; row++) {
    if (burst++ === 0) setImmediate(() => (burst = 0));
    longestBurst = Math.max(longestBurst, burst);
    yield {};
  }
}
export const Burst = () => ({ n: longestBurst });
export const libraries = () => ({ text: Object.keys(createRequire(import.meta.url).cache).join() });
export async function count(rows) {
  let n = 0;
  for await (const _ of rows) n++;
  return { n };
}
export async function* first(rows) {
  const { value } = await rows.next();
  for (let n = 0; n < value.n; n++) yield { n };
}
export const refuse = () => fail({ text: 'no' });
export const spoil = () => [{ n: 1 }, { n: 1.5 }];
export function fail({ text }) {
  throw new RpcError(9, text);
}`;

let pod, client, session;
beforeAll(async () => {
  pod = await startRpcPod(SOURCE, { files: { 'rows.proto': PROTO } });
  const { Rows } = loadPackageDefinition(loadSync(join(pod.dir, 'rows.proto')));
  client = new Rows(`127.0.0.1:${pod.ports.grpc}`, credentials.createInsecure(), {
    'grpc.enable_http_proxy': 0,
  });
  session = dial();
});
afterAll(() => {
  client.close();
  session.destroy();
  return pod.stop();
});

const unary = (name, row) => promisify(client[name].bind(client))(row);
const dial = (settings = {}) =>
  connect(`http://127.0.0.1:${pod.ports.grpc}`, { settings }).on('error', () => undefined);
const open = (name, headers = {}, on = session) =>
  on.request({ ':method': 'POST', ':path': `/Rows/${name}`, 'content-type': 'application/grpc', ...headers });

test('an unread stream of empty messages stops its generator after about a thousand', async () => {
  const deaf = dial({ initialWindowSize: 0 });
  await once(
    open('Endless', {}, deaf)
      .on('error', () => undefined)
      .end(Buffer.alloc(5)),
    'response',
  );

  const counts = [];
  while (counts.length < 20 || counts.at(-20) !== counts.at(-1)) counts.push((await unary('made', {})).n);

  expect(counts.at(-1)).toBeGreaterThan(100);
  expect(counts.at(-1)).toBeLessThan(2000);
  deaf.destroy();
});

test('generators that never wait take turns, and let the event loop run in between', async () => {
  const streams = await Promise.all(Array.from({ length: 20 }, () => client.crowd({ n: 20 }).toArray()));

  expect(streams.flat()).toHaveLength(20 * 900);
  expect((await unary('burst', {})).n).toBeLessThan(2000);
});

test('a worker that has served no reflection has loaded one copy of protobufjs', async () => {
  const { text } = await unary('libraries', {});

  expect(text).toContain('/protobufjs8/');
  expect(text).not.toContain('/protobufjs/');
});

test('a flood of empty messages is read whole, wherever its frames are cut', async () => {
  const stream = open('Count');
  for (let sent = 0; sent < 1000; sent++)
    await new Promise((resolve) => stream.write(Buffer.alloc(3), resolve));

  const answer = Buffer.concat(await stream.end(Buffer.alloc(5 * 2 ** 17 - 3000)).toArray());

  expect([...answer]).toEqual([0, 0, 0, 0, 4, 8, 0x80, 0x80, 8]);
});

test.each([
  { name: 'First', event: 'trailers', code: '0' },
  { name: 'Refuse', event: 'response', code: '9' },
  { name: 'Missing', event: 'response', code: '12' },
])(
  '$name ends before its request does, and resets the stream after its status',
  async ({ name, event, code }) => {
    const stream = open(name).resume();
    stream.write(Buffer.of(0, 0, 0, 0, 2, 8, 1));

    const [[fields]] = await Promise.all([once(stream, event), once(stream, 'close')]);

    expect([fields['grpc-status'], stream.rstCode]).toEqual([code, constants.NGHTTP2_NO_ERROR]);
  },
);

test('the reset costs a client none of the messages before it', async () => {
  const stream = client.first();
  const ended = once(stream, 'status');
  stream.write({ n: 30_000 });

  const rows = await stream.toArray();

  expect(rows.map(({ n }) => n)).toEqual(Array.from({ length: 30_000 }, (_, n) => n));
  expect((await ended)[0].code).toBe(status.OK);
});

test("a stream's item that does not fit ends it, and is named and logged", async () => {
  const rows = [];
  const [error] = await once(
    client.spoil({}).on('data', (row) => rows.push(row)),
    'error',
  );

  expect(rows).toEqual([{ n: 1 }]);
  expect(error).toMatchObject({
    code: status.INTERNAL,
    details: expect.stringContaining('Internal error: the call ran, but result.n must be an integer'),
  });
  await expect.poll(() => pod.output).toContain('result.n must be an integer');
});

test.each([
  { flag: 1, encoding: undefined },
  { flag: 1, encoding: 'identity' },
  { flag: 2, encoding: 'gzip' },
])('the compressed flag $flag is refused with the encoding $encoding', async ({ flag, encoding }) => {
  const body = gzipSync(Buffer.of(8, 1));
  const stream = open('Made', { 'grpc-encoding': encoding }).end(
    Buffer.of(flag, 0, 0, 0, body.length, ...body),
  );

  const [response] = await once(stream, 'response');

  expect(response).toMatchObject({
    'grpc-status': '13',
    'grpc-message': expect.stringContaining('compressed'),
  });
});

test.each([String.fromCharCode(...Array(128).keys()), ' 100% of %3A: não 🍵 '])(
  'grpc-js reads status message %# as it was written',
  async (text) => {
    await expect(unary('fail', { text })).rejects.toMatchObject({ details: text });
  },
);
