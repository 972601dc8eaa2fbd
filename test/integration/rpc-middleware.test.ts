import { once } from 'node:events';
import { connect } from 'node:http2';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { createClient } from '../../runtime/client/index.ts';
import { startRpcPod } from '../support/pod.ts';
import { post, request } from '../support/rpc-client.ts';

const SOURCE = `
import { AsyncLocalStorage } from 'node:async_hooks';
import { setImmediate } from 'node:timers/promises';
import { defineService, method, middleware, RpcError } from 'sluice-operator';
import { z } from 'zod';

const events = [];
const scope = new AsyncLocalStorage();
const authenticate = middleware(({ metadata }, next) => {
  if (!metadata['x-user']) throw new RpcError(401, 'sign in');
  return next({ user: metadata['x-user'] });
});
const transaction = middleware(async ({ user }, next) => {
  events.push('begin for ' + user);
  try {
    await scope.run('in scope', next);
    events.push('commit');
  } catch {
    events.push('roll back');
  }
});
const misbehave = middleware(async ({ metadata }, next) => {
  if (metadata.fault === 'forgets') return;
  if (metadata.fault === 'late') return void setImmediate().then(next).catch(() => undefined);
  if (metadata.fault === 'shadows') return next({ caller: 'root' });
  if (metadata.fault === 'repeats') await next();
  return next();
});
const all = [authenticate, transaction, misbehave];

export default defineService({
  middleware: all,
  protoFiles: ['./count.proto'],
  methods: {
    who: (_, { user }) => (events.push('ran'), user),
    checked: method({ input: z.object({ n: z.coerce.number() }), route: 'GET /checked/:n', handler: ({ n }) => n }),
    async *count() {
      for (const n of [1, 2]) {
        await setImmediate();
        events.push(n + ' ' + scope.getStore());
        yield { n };
      }
    },
    async sum(items) { return { n: (await Array.fromAsync(items)).length }; },
    feed: method({ route: 'GET /feed', async *handler() { yield 1; throw new RpcError(410, 'dried up'); } }),
    upload: method({ route: 'POST /upload', raw: true, handler: async (_, { request }) => new Response(await request.text()) }),
    fail() { throw new RpcError(409, 'taken'); },
    open: method({ skip: [authenticate], route: 'GET /open', handler: () => 'open' }),
    events: method({ skip: all, handler: () => events.splice(0) }),
    context: method({ skip: all, handler: (_, { metadata, caller }) => ({ metadata, name: caller.name }) }),
  },
});`;
const PROTO = `syntax = "proto3";
message N { int32 n = 1; }
service Counter {
  rpc Who(N) returns (N);
  rpc Count(N) returns (stream N);
  rpc Sum(stream N) returns (N);
}`;

let pod, client, url;
const signedIn = { metadata: { 'x-user': 'ann' } };
const takeEvents = () => client.call('events');
beforeAll(async () => {
  pod = await startRpcPod(SOURCE, { files: { 'count.proto': PROTO } });
  url = `http://127.0.0.1:${pod.ports.http}`;
  client = createClient({ url, headers: { 'x-region': 'north' } });
});
afterAll(async () => {
  await client?.close();
  await pod?.stop();
});

/** Resolves to the call's gRPC status. */
async function callGrpc(rpc, headers = {}) {
  const session = connect(`http://127.0.0.1:${pod.ports.grpc}`);
  const head = { ':method': 'POST', ':path': `/Counter/${rpc}`, 'content-type': 'application/grpc' };
  const stream = session.request({ ...head, ...headers });
  let status;
  for (const event of ['response', 'trailers']) stream.on(event, (it) => (status = it['grpc-status']));
  await once(stream.end(Buffer.alloc(5)).resume(), 'close');
  session.close();
  return Number(status);
}

test('middleware refuses a call of any protocol before its params are checked', async () => {
  await expect(client.call('checked', { n: 'x' })).rejects.toMatchObject({ code: 401, message: 'sign in' });
  expect(await (await post(pod, [request('who')])).json()).toMatchObject([{ error: { code: 401 } }]);
  expect((await fetch(`${url}/checked/x`)).status).toBe(401);
  expect((await fetch(`${url}/feed`)).status).toBe(401);
  expect((await fetch(`${url}/upload`, { method: 'POST', body: 'a' })).status).toBe(401);
  for (const rpc of ['Who', 'Count', 'Sum']) expect(await callGrpc(rpc), rpc).toBe(16);
  const command = { name: 'call', method: 'who', paramsJson: '{}', timeoutMs: 30_000 };
  expect(await pod.command(command)).toContain('sign in');

  expect(await takeEvents()).toEqual([]);
});

test('it adds to the context, and wraps the call', async () => {
  expect(await client.call('who', {}, signedIn)).toBe('ann');

  expect(await takeEvents()).toEqual(['begin for ann', 'ran', 'commit']);
});

test.each([
  ['fail', 409],
  ['checked', -32602],
])('it sees the failure of %s, and cannot hide it', async (name, code) => {
  await expect(client.call(name, { n: 'x' }, signedIn)).rejects.toMatchObject({ code });

  expect(await takeEvents()).toEqual(['begin for ann', 'roll back']);
});

test('it wraps the whole of a stream', async () => {
  expect(await callGrpc('Count', signedIn.metadata)).toBe(0);

  expect(await takeEvents()).toEqual(['begin for ann', '1 in scope', '2 in scope', 'commit']);
});

test('it sees a stream of events fail, and the client still gets the events', async () => {
  const text = await (await fetch(`${url}/feed`, { headers: signedIn.metadata })).text();

  expect(text).toMatch(/^data: 1\n\nevent: error\ndata: .*dried up/);
  expect(await takeEvents()).toEqual(['begin for ann', 'roll back']);
});

test('it wraps a raw route', async () => {
  const response = await fetch(`${url}/upload`, { method: 'POST', body: 'a', headers: signedIn.metadata });

  expect(await response.text()).toBe('a');
  expect(await takeEvents()).toEqual(['begin for ann', 'commit']);
});

test('a method skips only the middleware that it names', async () => {
  expect(await (await fetch(`${url}/open`)).json()).toBe('open');

  expect(await takeEvents()).toEqual(['begin for undefined', 'commit']);
});

test.each([
  ['forgets', []],
  ['late', []],
  ['shadows', []],
  ['repeats', ['ran']],
])('middleware with the fault "%s" fails the call', async (fault, ran) => {
  const metadata = { ...signedIn.metadata, fault };

  await expect(client.call('who', {}, { metadata })).rejects.toMatchObject({ code: -32603 });

  expect(await takeEvents()).toEqual(['begin for ann', ...ran, 'roll back']);
});

test('a module that skips what is not its middleware does not load', async () => {
  await using broken = await startRpcPod(`import { defineService } from 'sluice-operator';
    export default defineService({ methods: { a: { skip: [() => 1], handler: () => 1 } } });`);

  expect(broken.report.problem.message).toContain(
    "methods.a.skip: it may list only the service's middleware",
  );
});

test("a call's metadata lasts for that call, and gives way to the connection's", async () => {
  const metadata = { tenant: 'a "b"', 'x-region': 'south', absent: undefined };

  const seen = (await client.call('context', {}, { metadata })).metadata;

  expect(seen).toMatchObject({ tenant: 'a "b"', 'x-region': 'north' });
  expect((await client.call('context')).metadata).not.toHaveProperty('tenant');
});

test("a context that is passed as the options keeps its caller's metadata to itself", async () => {
  const context = { metadata: { cookie: 'secret', tenant: 'a' }, setMetadata: () => undefined };

  expect((await client.call('context', {}, context)).metadata).not.toHaveProperty('tenant');
});

test.each([
  [{ authorization: 'Bearer other' }, 'may not have authorization'],
  [{ 'x-forwarded-for': '10.0.0.1' }, 'may not have x-forwarded-for'],
  [{ Authorization: 'Bearer other' }, 'only lower-case letters'],
  [{ ['__proto__']: 'a' }, 'only lower-case letters'],
  [{ n: 1 }, 'must be a string'],
  [{ n: null }, 'must be a string'],
  [['a'], 'must be a plain object'],
  [{ a: 'x'.repeat(8192) }, 'at most 8192 characters'],
  [Object.fromEntries(Array.from({ length: 65 }, (_, at) => [`n${at}`, ''])), 'at most 64 names'],
])('the client and the pod both refuse bad metadata, case %#', async (metadata, why) => {
  await expect(client.call('context', {}, { metadata })).rejects.toThrow(why);

  const response = await post(pod, { ...request('context'), meta: { metadata } });
  expect((await response.json()).error).toMatchObject({
    code: -32600,
    message: expect.stringContaining(why),
  });
});
