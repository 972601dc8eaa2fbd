import { hash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { gzipSync } from 'node:zlib';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { noted, send, textAt, urlOf } from '../support/application.ts';
import { type Pod, rpcSettings, startRpcPod } from '../support/pod.ts';
import { post, request } from '../support/rpc-client.ts';

const SOURCE = `
import { hash } from 'node:crypto';
import { EventEmitter, on } from 'node:events';
import { appendFileSync, createReadStream } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import { defineService, RpcError } from 'sluice-operator';

const note = (event) => appendFileSync(import.meta.dirname + '/events', event + ';');
const get = (name, handler) => ({ route: 'GET /' + name, handler });
const digest = async (params, { request, metadata }) =>
  ({ params, url: request.url, type: metadata['content-type'], sum: hash('sha256', await request.bytes()) });

export default defineService({
  methods: {
    hook: { route: 'POST /hooks/:id', raw: true, handler: digest },
    large: { route: 'POST /large', raw: true, maxBodyBytes: 20_000_000, handler: digest },
    form: {
      route: 'POST /form',
      raw: true,
      async handler(_params, { request }) {
        const form = await request.formData();
        return { name: form.get('name'), file: await form.get('file').text() };
      },
    },
    notRaw: get('not-raw', (_params, { request }) => request.url),
    page: get('page', (_params, { setMetadata }) => {
      setMetadata('set-cookie', 'a=1');
      return new Response('<p>żółć', { status: 418, headers: [['content-type', 'text/html'], ['set-cookie', 'b=2'], ['vary', 'Accept']] });
    }),
    redirect: get('redirect', () => Response.redirect('https://shop.example/', 303)),
    zipped: get('zipped', () => new Response(gzipSync('plain'), { headers: { 'content-encoding': 'gzip' } })),
    proxy: get('proxy', (_params, { metadata }) => fetch('http://' + metadata.host + '/zipped')),
    bytes: get('bytes', () => Uint8Array.of(0, 255)),
    file: get('file', () => createReadStream(import.meta.filename)),
    missing: get('missing', () => createReadStream('/no/such/file')),
    endless: get('endless', () => new ReadableStream({ pull: (it) => it.enqueue(new Uint8Array(1000)), cancel: () => note('cancelled') })),
    count: get('count', async function* ({ fail }) {
      if (fail === 'first') throw new RpcError(404, 'no such feed');
      yield { n: 1 };
      yield 'two\\nlines';
      if (fail) throw new Error('the password is hunter2');
    }),
    feed: get('feed', () => on(new EventEmitter().on('removeListener', (name) => name === 'news' && note('feed ended')), 'news')),
    moved: get('moved', ({ to }) => new Response(null, { status: 204, headers: { location: to } })),
    ticks: get('ticks', async function* (_params, { signal }) {
      try {
        await setTimeout(1e6, undefined, { signal });
      } finally {
        note('ticks ended');
      }
    }),
  },
});
`;

let pod: Pod;
beforeAll(async () => void (pod = await startRpcPod(SOURCE, { sizes: { handlers: 2 } })));
afterAll(() => pod.stop());

const upload = (path: string, body: BodyInit, headers = {}) =>
  fetch(urlOf(pod, path), { method: 'POST', body, headers, duplex: 'half' } as RequestInit);

test('a raw route reads the very bytes that were sent, with its params from the URL', async () => {
  const body = gzipSync('{ "not": json');

  const response = await upload('/hooks/7?a=ż&id=1', body, {
    'content-type': 'a/b',
    'content-encoding': 'gzip',
  });

  expect(await response.json()).toEqual({
    params: { a: 'ż', id: '7' },
    url: urlOf(pod, '/hooks/7?a=%C5%BC&id=1'),
    type: 'a/b',
    sum: hash('sha256', body),
  });
});

test('a raw route reads a form with a file', async () => {
  const form = new FormData();
  form.set('name', 'żółć');
  form.set('file', new Blob(['x'.repeat(300_000)]));

  expect(await (await upload('/form', form)).json()).toEqual({ name: 'żółć', file: 'x'.repeat(300_000) });
});

test("a raw route's body is limited, whether or not its length is stated", async () => {
  const body = randomBytes(5_000_000);

  for (const sent of [body, new Blob([body]).stream()]) {
    const response = await upload('/hooks/1', sent);
    expect([response.status, await response.text()]).toEqual([413, expect.stringContaining('4194304 bytes')]);
  }
  expect((await (await upload('/large', body)).json()).sum).toBe(hash('sha256', body));
});

test('a route that is not raw is told how to get the request', async () => {
  expect((await fetch(urlOf(pod, '/not-raw'))).status).toBe(500);
  await expect.poll(() => pod.output).toContain('`raw: true`');
});

test('a Response keeps its status, headers and body', async () => {
  const page = await fetch(urlOf(pod, '/page'));
  const redirect = await fetch(urlOf(pod, '/redirect'), { redirect: 'manual' });

  expect([page.status, page.headers.get('content-type'), await page.text()]).toEqual([
    418,
    'text/html',
    '<p>żółć',
  ]);
  expect(page.headers.getSetCookie().sort()).toEqual(['a=1', 'b=2']);
  expect([redirect.status, redirect.headers.get('location')]).toEqual([303, 'https://shop.example/']);
  expect(await textAt(pod, '/moved?to=a%01b')).toContain('Internal error');
  expect(await textAt(pod, '/proxy')).toBe('plain');
  expect((await (await post(pod, request('redirect'))).json()).error.code).toBe(-32603);
});

test('bytes and streams are sent as they are, and a stream that fails at once is a 500', async () => {
  const bytes = await fetch(urlOf(pod, '/bytes'));

  expect([bytes.headers.get('content-type'), ...(await bytes.bytes())]).toEqual([
    'application/octet-stream',
    0,
    255,
  ]);
  expect(await textAt(pod, '/file')).toBe(SOURCE);
  expect((await fetch(urlOf(pod, '/missing'))).status).toBe(500);
});

test('a generator is served as events, and its errors as a status or a last event', async () => {
  const events = 'data: {"n":1}\n\ndata: "two\\nlines"\n\n';
  const response = await fetch(urlOf(pod, '/count'));

  expect([response.headers.get('content-type'), await response.text()]).toEqual([
    'text/event-stream',
    events,
  ]);
  expect((await fetch(urlOf(pod, '/count?fail=first'))).status).toBe(404);
  expect(await textAt(pod, '/count?fail=later')).toBe(
    `${events}event: error\ndata: {"code":-32603,"message":"Internal error"}\n\n`,
  );
});

test('streams hold no handler, and are stopped when their clients leave', async () => {
  const streams = await Promise.all(
    ['/ticks', '/ticks', '/endless', '/endless', '/feed'].map((path) => send(pod, { path })),
  );
  await once(streams[2]!, 'readable');
  expect((await fetch(urlOf(pod, '/endless'), { method: 'HEAD' })).status).toBe(200);

  for (const stream of streams) stream.destroy();

  await expect
    .poll(() => noted(pod).sort())
    .toEqual(['cancelled', 'cancelled', 'cancelled', 'feed ended', 'ticks ended', 'ticks ended']);
  await expect.poll(() => pod.command({ name: 'workers' })).toMatchObject([{ calls: 0 }]);
});

test('spec.cors lets in the origins that it lists, before any token, and an anonymous route needs none', async () => {
  const methods = { page: { anonymous: true } };
  await using guarded = await startRpcPod(SOURCE, { methods, files: { 'tokens/shop': 'secret' } });
  const cors = { origins: ['HTTPS://Shop.example:443/'], credentials: true };
  guarded.send({ type: 'configure', settings: { ...rpcSettings({ methods }), cors } });
  const ask = async (origin: string, path: string, method = 'GET', more = {}) => {
    const { statusCode, headers } = await send(guarded, { path, method, headers: { origin, ...more } });
    return { statusCode, ...headers };
  };
  const allowed = {
    'access-control-allow-origin': 'https://shop.example',
    'access-control-allow-credentials': 'true',
  };
  const preflight = {
    'access-control-request-method': 'PUT',
    'access-control-request-headers': 'authorization',
  };

  await expect
    .poll(() => ask('https://shop.example', '/page'))
    .toMatchObject({ statusCode: 418, ...allowed, vary: 'Accept, Origin' });
  expect(await ask('https://shop.example', '/bytes')).toMatchObject({ statusCode: 401, ...allowed });
  expect(await ask('https://shop.example', '/bytes', 'OPTIONS', preflight)).toMatchObject({
    statusCode: 204,
    ...allowed,
    'access-control-allow-methods': 'PUT',
    'access-control-allow-headers': 'authorization',
  });
  for (const other of [
    await ask('https://shop.example.org', '/page'),
    await ask('null', '/page', 'OPTIONS', preflight),
  ])
    expect([other.statusCode, other['access-control-allow-origin']]).toEqual([403, undefined]);
  expect((await post(guarded, request('page'))).status).toBe(401);
});
