import { afterAll, beforeAll, expect, test } from 'vitest';
import { rpcSettings, startRpcPod } from '../support/pod.ts';
import { post, request } from '../support/rpc-client.ts';

const SOURCE = `
import { defineService } from 'sluice-operator';
import { z } from 'zod';

const handler = () => 1;
const Tree = z.object({ name: z.string(), get children() { return z.array(Tree).optional(); } });
const User = z.object({ name: z.string(), born: z.date(), id: z.bigint() }).meta({ id: 'User' });
export default defineService({ methods: {
  user: {
    handler, route: 'GET /users/:id(^\\\\d+)', description: 'Finds a user.', output: z.object({ user: User }),
    input: z.object({ verbose: z.string().optional(), id: z.coerce.number() }),
  },
  rename: { handler, route: 'PUT /users/:id', input: z.object({ id: z.string(), name: z.string() }) },
  plant: { handler, route: 'POST /trees/:place?', input: Tree, anonymous: true },
  upload: { handler, route: 'POST /files/*', raw: true, visibility: 'RouteOnly' },
  pair: { handler, input: z.tuple([z.number(), z.string()]) },
  either: { handler, input: z.union([z.object({ a: z.number() }), z.object({ b: z.number() })]) },
  foreign: { handler, input: { '~standard': { validate: (value) => ({ value }) } } },
  hidden: { handler, route: 'GET /hidden', visibility: 'Private' },
} });`;
const headers = { authorization: 'Bearer secret' };

let pod;
beforeAll(async () => void (pod = await startRpcPod(SOURCE, { files: { 'tokens/ann': 'secret' } })));
afterAll(() => pod?.stop());

async function asOwner(method) {
  const text = await pod.command({ name: 'call', method, paramsJson: 'null', timeoutMs: 30_000 });
  return JSON.parse(text).result;
}
const follow = (document, { $ref }) =>
  $ref
    .split('/')
    .slice(1)
    .reduce((part, key) => part[key], document);

test('rpc.discover describes the public methods', async () => {
  const document = await asOwner('rpc.discover');

  const methods = Object.fromEntries(document.methods.map((it) => [it.name, it]));
  expect(Object.keys(methods)).toEqual(['user', 'rename', 'plant', 'pair', 'either', 'foreign']);
  expect(methods.user).toMatchObject({
    description: 'Finds a user.',
    params: [
      { name: 'id', required: true, schema: { type: 'number' } },
      { name: 'verbose', required: false },
    ],
  });
  expect(follow(document, methods.user.result.schema.properties.user).properties).toMatchObject({
    born: { type: 'string', format: 'date-time' },
    id: { type: 'integer' },
  });
  expect(follow(document, methods.plant.params[1].schema.items).required).toEqual(['name']);
  expect(methods.pair).toMatchObject({
    paramStructure: 'by-position',
    params: [{ required: true }, { schema: { type: 'string' } }],
  });
  expect(methods.either['x-params-schema'].anyOf).toHaveLength(2);
  expect(methods.foreign.params).toEqual([]);
});

test('rpc.openapi describes the routes', async () => {
  const { paths } = await asOwner('rpc.openapi');

  expect(Object.keys(paths)).toEqual(['/users/{id}', '/trees/{place}', '/trees', '/files/{*}']);
  const { get, put } = paths['/users/{id}'];
  expect(get).toMatchObject({
    parameters: [
      { name: 'id', in: 'path', schema: { type: 'number' } },
      { name: 'verbose', in: 'query', required: false },
    ],
    security: [{ token: [] }],
  });
  expect(put.requestBody.content['application/json'].schema).toEqual({
    type: 'object',
    properties: { name: { type: 'string' } },
    required: ['name'],
  });
  expect(paths['/trees'].post.security).toBeUndefined();
  expect(paths['/files/{*}'].post.requestBody.content).toEqual({ '*/*': {} });
});

test('clients get the documents only when the manifest says so, and they follow the manifest', async () => {
  const call = async (method) => (await post(pod, request(method), { headers })).json();
  const get = () => fetch(`http://127.0.0.1:${pod.ports.http}/openapi.json`);
  for (const method of ['rpc.discover', 'rpc.openapi']) expect((await call(method)).error.code).toBe(-32601);
  const before = await asOwner('rpc.openapi');

  const methods = {
    'rpc.discover': { visibility: 'Public' },
    'rpc.openapi': { visibility: 'RouteOnly', route: 'GET /openapi.json', anonymous: true },
    user: { visibility: 'Private' },
    rename: { route: 'PATCH /people/:id' },
  };
  pod.send({ type: 'configure', settings: rpcSettings({ methods }) });

  await expect.poll(async () => (await get()).status).toBe(200);
  const { paths, info } = await (await get()).json();
  expect(Object.keys(paths)).toEqual(['/people/{id}', '/trees/{place}', '/trees', '/files/{*}']);
  expect(info.version).not.toBe(before.info.version);
  expect((await call('rpc.discover')).result.methods.map(({ name }) => name)).not.toContain('user');
});
