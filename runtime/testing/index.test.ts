import { setTimeout } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { defineService, method, middleware, RpcError } from '../service/index.ts';
import { startService } from './index.ts';

const bug = new Error('the password is hunter2');
const ended = [];
const signedIn = middleware(({ metadata, message }, next) => {
  if (!message && metadata.authorization === 'nobody')
    throw new RpcError(401, 'sign in first', { how: 'token' });
  return next({ user: metadata.authorization });
});
const service = defineService({
  middleware: [signedIn],
  start: ({ publish }) => publish('started', 'hello'),
  stop: ({ log }) => log.info('bye'),
  methods: {
    who: (_, { user, caller }) => ({ user, name: caller.name, at: new Date(0), big: 2n ** 70n }),
    place: method({
      input: z.object({ id: z.coerce.number() }),
      route: 'POST /orders/:id',
      async handler({ id }, { publish, setMetadata }) {
        setMetadata('x-order', String(id));
        return publish('orders', { id }, { tag: 'new' });
      },
    }),
    misuse: (_, { publish }) => publish('orders', 1, { tagg: 'x' }),
    fail: () => Promise.reject(bug),
    slow: method({
      timeout: '20ms',
      handler: (_, { signal }) =>
        setTimeout(60_000, 0, { signal }).finally(() => ended.push(signal.reason.name)),
    }),
    ship: method({
      subscribe: { topic: 'orders' },
      input: z.object({ id: z.number() }),
      handler: ({ id }, { message, log }) => log.info({ id, from: message.topic }, 'shipped'),
    }),
    upload: method({
      route: 'PUT /file',
      raw: true,
      handler: async (_, { request }) => new Response(await request.text()),
    }),
    count: method({
      route: 'GET /count',
      async *handler() {
        try {
          for (let at = 0; ; at++) yield { at };
        } finally {
          ended.push('count');
        }
      },
    }),
    sum: async (numbers) => (await Array.fromAsync(numbers)).reduce((sum, it) => sum + it),
  },
});

test('a call passes middleware and JSON, and hooks run once', async () => {
  const shop = await startService(service);

  const result = await shop.call('who', undefined, {
    metadata: { Authorization: 'ann' },
    caller: { name: 'web' },
  });
  await Promise.all([shop.stop(), shop.stop()]);

  expect(result).toEqual({ user: 'ann', name: 'web', at: '1970-01-01T00:00:00.000Z', big: 2n ** 70n });
  expect(shop.published).toMatchObject([{ topic: 'started', value: 'hello' }]);
  expect(shop.logs).toEqual([{ level: 'info', msg: 'bye' }]);
});

test.each([
  ['who', [], { metadata: { authorization: 'nobody' } }, { code: 401, data: { how: 'token' } }],
  ['place', { id: 'x' }, {}, { code: -32_602, data: { issues: [{ path: 'id' }] } }],
  ['fail', [], {}, { code: -32_603, message: 'Internal error', cause: bug }],
  ['misuse', [], {}, { cause: { message: expect.stringContaining('tagg') } }],
  ['nothing', [], {}, { code: -32_601 }],
  ['slow', [], {}, { code: -32_002 }],
])('%s fails as it would for a client', async (name, params, options, error) => {
  await using shop = await startService(service);

  await expect(shop.call(name, params, options)).rejects.toMatchObject({ name: 'CallError', ...error });
});

test('a deadline and a cancellation reach the signal', async () => {
  await using shop = await startService(service);
  const cancel = new AbortController();
  ended.length = 0;

  const calls = [shop.call('slow', [], { timeoutMs: 1 }), shop.call('slow', [], { signal: cancel.signal })];
  cancel.abort('enough');

  expect(await Promise.allSettled(calls)).toMatchObject([
    { reason: { code: -32_002 } },
    { reason: 'enough' },
  ]);
  await expect.poll(() => ended).toEqual(['AbortError', 'TimeoutError']);
});

test('a recorded publication can be delivered, and a refused message rejects', async () => {
  await using shop = await startService(service);

  const { id } = await shop.call('place', { id: '7' });
  await shop.deliver('ship', shop.published[1].value);

  expect(shop.published[1]).toEqual({ id, topic: 'orders', value: { id: 7 }, tag: 'new' });
  expect(shop.logs).toMatchObject([{ msg: 'shipped', id: 7, from: 'orders', method: 'ship', attempt: 1 }]);
  await expect(shop.deliver('ship', 'text')).rejects.toThrow('Invalid params');
});

test('a test can make publishing fail', async () => {
  const onPublish = () => Promise.reject(new Error('no broker'));

  await expect(startService(service, { onPublish })).rejects.toThrow('cannot publish: no broker');
});

test('routes answer requests', async () => {
  await using shop = await startService(service);
  ended.length = 0;

  const placed = await shop.fetch('/orders/7', { method: 'POST' });
  const refused = await shop.fetch('/orders/x', { method: 'POST' });
  const echoed = await shop.fetch('/file', { method: 'PUT', body: 'żółć' });
  const events = (await shop.fetch('/count')).body.pipeThrough(new TextDecoderStream()).getReader();

  expect([placed.status, placed.headers.get('x-order'), await placed.json()]).toEqual([
    200,
    '7',
    { id: shop.published[1].id },
  ]);
  expect([refused.status, (await shop.fetch('/nowhere')).status, await echoed.text()]).toEqual([
    400,
    404,
    'żółć',
  ]);
  expect((await events.read()).value).toMatch(/^data: \{"at":0\}/);
  await events.cancel();
  await expect.poll(() => ended).toEqual(['count']);
});

test('streams go both ways, and a module of functions is a service too', async () => {
  await using shop = await startService(service);
  ended.length = 0;

  for await (const { at } of shop.stream('count')) if (at === 5000) break;

  await expect.poll(() => ended).toEqual(['count']);
  expect(await shop.call('sum', ReadableStream.from([1, 2, 3]))).toBe(6);
  expect(await (await startService({ add: ([a, b]) => a + b })).call('add', [1, 2])).toBe(3);
  await expect(startService({})).rejects.toThrow('startService takes');
});
