import { once } from 'node:events';
import { deflateSync, gzipSync } from 'node:zlib';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { WebSocket } from 'ws';
import { createClient } from '../../runtime/client/index.ts';
import { startRpcPod } from '../support/pod.ts';

const SOURCE = `
import { RpcError } from 'sluice-operator';
export const echo = (params) => params;
export const inspect = ({ id }) => typeof id + ' ' + id;
export const size = ({ text }) => text.length;
export const wait = () => new Promise(() => {});
export const collections = () => ({ byId: new Map([[7, new Set([1n])]]), mean: NaN });
export const endless = () => ({ rows: [{ ratio: 1 / 0 }] });
export const huge = () => 10n ** 5000n;
export function tangle() {
  const data = {};
  throw new RpcError(409, 'in use', Object.assign(data, { data }));
}
export function decline({ id }, { log }) {
  log.info({ id, nested: { id } }, 'declining');
  throw new RpcError(404, 'no such order', { id: id ?? Infinity });
}`;
const ID = '9007199254740993';
const call = (method, params = '{}', id = '1') =>
  `{"jsonrpc":"2.0","id":${id},"method":"${method}","params":${params}}`;
const answer = (result, id = '1') => `{"jsonrpc":"2.0","id":${id},"result":${result}}`;

let pod;
beforeAll(async () => {
  pod = await startRpcPod(SOURCE, { methods: { echo: { route: 'POST /echo/:key' } } });
});
afterAll(() => pod?.stop());

async function send(path, body, headers = {}) {
  const response = await fetch(`http://127.0.0.1:${pod.ports.http}${path}`, {
    method: 'POST',
    body,
    headers,
  });
  return { status: response.status, text: await response.text(), headers: response.headers };
}
const ask = async (body) => (await send('/', body)).text;

describe('an integer past 2^53', () => {
  test('reaches the handler as a BigInt, and comes back as a number', async () => {
    expect(await ask(call('inspect', `{"id":${ID}}`))).toBe(answer(`"bigint ${ID}"`));
    expect(await ask(call('inspect', '{"id":9007199254740991}'))).toBe(answer('"number 9007199254740991"'));
    expect(await ask(call('echo', `[-${ID},1.5,"${ID}"]`, ID))).toBe(answer(`[-${ID},1.5,"${ID}"]`, ID));
  });

  test('is kept in a batch, whatever lies around it', async () => {
    const tricky = `{"a":"],\\\\\\"{\\\\","b":[[${ID}],{}]}`;

    const text = await ask(` [ ${call('echo', tricky, ID)} ,\n${call('inspect', `{"id":${ID}}`)}\n] `);

    expect(text).toBe(`[${answer(tricky, ID)},${answer(`"bigint ${ID}"`)}]`);
  });

  test("is kept in a route's body, between the query and the path", async () => {
    const { text } = await send(`/echo/${ID}?id=1&page=${ID}`, ` {"id":${ID},"key":2}\n`);

    expect(text).toBe(`{"id":${ID},"page":"${ID}","key":"${ID}"}`);
    expect((await send('/echo/a', '{ }')).text).toBe('{"key":"a"}');
  });

  test('is kept on a WebSocket, and names the call to cancel', async () => {
    const socket = new WebSocket(`ws://127.0.0.1:${pod.ports.http}/`);
    await once(socket, 'open');

    socket.send(call('echo', `[${ID}]`));
    const [echoed] = await once(socket, 'message');
    socket.send(call('wait', '{}', '9007199254740992'));
    socket.send(call('wait', '{}', ID));
    socket.send(`{"jsonrpc":"2.0","method":"rpc.cancel","params":{"id":${ID}}}`);
    const [cancelled] = await once(socket, 'message');
    socket.terminate();

    expect(String(echoed)).toBe(answer(`[${ID}]`));
    expect(String(cancelled)).toContain(`"id":${ID},"error":{"code":-32800`);
  });

  test("is kept in an error's data and in the log", async () => {
    expect(await ask(call('decline', `{"id":${ID}}`))).toContain(`"data":{"id":${ID}}`);
    await expect.poll(() => pod.output).toContain(`"id":${ID},"nested":{"id":${ID}}`);
  });

  test("is a BigInt in both directions for Sluice's client", async () => {
    await using client = createClient({ url: `ws://127.0.0.1:${pod.ports.http}` });
    const id = BigInt(ID);

    await expect(client.call('huge')).rejects.toThrow('an integer of over 4300 digits');
    expect(await client.call('echo', { id, tags: new Set(['a']) })).toEqual({ id, tags: ['a'] });
    await expect(client.call('decline', { id })).rejects.toMatchObject({ code: 404, data: { id } });
  });
});

test("a large double stays a number for Sluice's client, and keeps its digits for others", async () => {
  await using client = createClient({ url: `ws://127.0.0.1:${pod.ports.http}` });
  const doubles = [2 ** 53, -(2 ** 60), 1e20, 1e21];

  expect(await client.call('inspect', { id: 1e20 })).toBe('number 100000000000000000000');
  expect(await client.call('echo', doubles)).toEqual(doubles);
  expect(await ask(call('echo', '[1e18]'))).toBe(answer('[1000000000000000000]'));
});

describe('what JSON does not have', () => {
  test('is converted where that loses nothing, and a NaN is logged', async () => {
    expect(await ask(call('collections'))).toBe(answer('{"byId":{"7":[1]},"mean":null}'));
    await expect
      .poll(() => pod.output)
      .toContain('the result of collections has NaN in the field \\"mean\\"');
  });

  test.each([
    [call('endless'), -32603, 'its result has Infinity in the field "rows.0.ratio"'],
    [call('echo', '{"price":1e400}'), -32602, '1e400, which is too large for a number, in the field "price"'],
    [call('decline'), 404, 'no such order (its data is left out: it has Infinity in the field "id"'],
    [call('tangle'), 409, 'in use (its data is left out'],
  ])('is named in the error: %s', async (body, code, why) => {
    expect(JSON.parse(await ask(body)).error).toEqual({ code, message: expect.stringContaining(why) });
  });
});

describe.each([
  ['/', call('echo', '{"name":"Zoë"}')],
  ['/echo/a', '{"name":"Zoë"}'],
])('a body for %s', (path, json) => {
  test.each([
    ['a byte order mark', Buffer.from(`\ufeff${json}`), 'identity'],
    ['its character set as its encoding', Buffer.from(json), 'UTF-8'],
    ['gzip', gzipSync(json), 'gzip'],
    ['both', gzipSync(`\ufeff${json}`), 'GZIP'],
    ['deflate', deflateSync(json), 'deflate'],
  ])('is read with %s', async (_what, body, coding) => {
    expect((await send(path, body, { 'content-encoding': coding })).text).toContain('"name":"Zoë"');
  });

  test.each([
    ['Latin-1', Buffer.from(json, 'latin1')],
    ['UTF-16', Buffer.from(`\ufeff${json}`, 'utf16le')],
  ])('is refused in %s', async (_what, body) => {
    const { error } = JSON.parse((await send(path, body)).text);

    expect(error).toEqual({ code: -32700, message: expect.stringContaining('not valid UTF-8') });
  });

  test.each([
    [415, 'must be gzip or deflate', 'compress', Buffer.from(json)],
    [400, 'not what its Content-Encoding says', 'gzip', Buffer.from(json)],
    [400, 'unexpected end', 'gzip', gzipSync(json).subarray(0, -6)],
    [413, 'once it is decompressed', 'gzip', gzipSync(json.padEnd(4 * 2 ** 20 + 1))],
  ])('gets %i if it is %s', async (status, why, coding, body) => {
    expect(await send(path, body, { 'content-encoding': coding })).toMatchObject({
      status,
      text: expect.stringContaining(why),
    });
  });
});

test('many compressed bodies at once each get their own answer', async () => {
  const lengths = Array.from({ length: 20 }, (_, at) => 200_000 * at);

  const responses = await Promise.all(
    lengths.map((length) =>
      send('/', gzipSync(call('size', `{"text":"${'x'.repeat(length)}"}`)), { 'content-encoding': 'gzip' }),
    ),
  );

  expect(responses.map(({ text }) => JSON.parse(text).result)).toEqual(lengths);
});

test.each([
  ['/echo/Zo%C3%AB?q=a+%E2%82%AC', 200, '{"q":"a €","key":"Zoë"}'],
  ['/echo/a?q=50%+off%21', 200, '{"q":"50% off!","key":"a"}'],
  ['/echo/Zo%EB', 400, 'not valid UTF-8'],
  ['/echo/a?q=Zo%EB', 400, 'not valid UTF-8'],
  ['/echo/a?%ED%A0%80=1', 400, 'not valid UTF-8'],
])('the URL %s gets %i', async (path, status, text) => {
  expect(await send(path, '')).toMatchObject({ status, text: expect.stringContaining(text) });
});
