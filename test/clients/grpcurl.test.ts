import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { EVERY_FIELD } from '../support/every-field.ts';
import { startShop } from '../support/grpc-service.ts';
import { rpcSettings, startRpcPod } from '../support/pod.ts';

let pod;
beforeAll(async () => {
  pod = await startShop();
});
afterAll(() => pod.stop());

/** It is given no .proto file, so all that it knows comes from reflection. */
async function grpcurl(data, ...args) {
  const flags = ['-plaintext', ...(data ? ['-d', data] : [])];
  return (await promisify(execFile)('grpcurl', [...flags, `127.0.0.1:${pod.ports.grpc}`, ...args])).stdout;
}

test('grpcurl lists and describes the service', async () => {
  expect((await grpcurl('', 'list')).split('\n')).toEqual(
    expect.arrayContaining(['grpc.health.v1.Health', 'shop.v1.Shop']),
  );
  expect(await grpcurl('', 'describe', 'shop.v1.Shop.Chat')).toContain('stream .shop.v1.Item');
});

test('grpcurl calls every kind of rpc, with fields named as in the .proto', async () => {
  const item = {
    big: '9007199254740993',
    size: 'LARGE',
    stock: { a: 1 },
    made: '2020-01-02T03:04:05Z',
    limit: 0,
    byShelf: { 2: { count: 1 } },
    extra: { a: [1, 'b'] },
    part: { parts: [{}] },
  };

  expect(
    JSON.parse(await grpcurl(JSON.stringify({ item_name: 'tea', ...item }), 'shop.v1.Shop/Echo')),
  ).toEqual({ itemName: 'tea', ...item });
  expect(await grpcurl('{"count":3}', 'shop.v1.Shop/List')).toMatch(/"count": 1[^]*"count": 2/);
  expect(JSON.parse(await grpcurl('{"count":1} {"count":2}', 'shop.v1.Shop/Sum'))).toEqual({ count: 3 });
  expect(await grpcurl('{"itemName":"a"} {"itemName":"b"}', 'shop.v1.Shop/Chat')).toMatch(/"A"[^]*"B"/);
  expect(await grpcurl('', 'grpc.health.v1.Health/Check')).toContain('SERVING');
  await expect(grpcurl('{"count":5}', 'shop.v1.Shop/Fail')).rejects.toThrow(/NotFound[^]*não há/);
});

test('reflection describes every type of field, and leaves out what is not public', async () => {
  await using mirror = await startRpcPod('export const echo = (message) => message, show = echo;', {
    files: EVERY_FIELD,
  });
  const ask = async (...args) => (await promisify(execFile)('grpcurl', ['-plaintext', ...args])).stdout;
  const address = `127.0.0.1:${mirror.ports.grpc}`;
  const message = { oneDuration: '1.500s', byBool: { false: 'a' }, legacy: { id: 1, extra: { note: 'b' } } };
  expect(JSON.parse(await ask('-d', JSON.stringify(message), address, 'every.Mirror/Echo'))).toEqual(message);
  expect(await ask(address, 'list', 'every.Mirror')).toContain('Mirror.Show');

  mirror.send({ type: 'configure', settings: rpcSettings({ methods: { show: { visibility: 'Private' } } }) });

  await expect.poll(() => ask(address, 'list', 'every.Mirror')).not.toContain('Mirror.Show');
  expect(await ask(address, 'list', 'every.Mirror')).toContain('Mirror.Echo');
});
