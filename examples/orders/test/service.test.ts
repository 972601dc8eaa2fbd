import assert from 'node:assert/strict';
import { test } from 'node:test';
import { startService, type TestOptions } from 'sluice-operator/testing';
import type service from '../src/service.ts';

const start = (options?: TestOptions) =>
  startService<typeof service>(new URL('../src/service.ts', import.meta.url), options);

await test('an order is published, and shipped once however often its message comes', async () => {
  await using orders = await start();

  const { id } = await orders.call('place', { item: 'tea' });
  const { topic, value } = orders.published.at(-1)!;
  await orders.deliver('ship', value);
  await orders.deliver('ship', value, { attempt: 2 });

  assert.equal(topic, 'placed-orders');
  assert.deepEqual(await orders.call('order', { id }), { id, item: 'tea', quantity: 1, status: 'shipped' });
  assert.equal(orders.logs.filter(({ msg }) => msg === 'shipped an order').length, 1);
});

await test('bad requests are refused', async () => {
  await using orders = await start();

  await assert.rejects(orders.call('place', { item: 'tea', quantity: 0 }), /quantity: Too small/);
  assert.equal((await orders.fetch(`/orders/${crypto.randomUUID()}`)).status, 404);
});

await test('an order that could not be published is published at the next start', async () => {
  let lost: unknown;
  const failing = await start({
    onPublish({ value }) {
      lost = value;
      throw new Error('the broker is down');
    },
  });
  await assert.rejects(failing.call('place', { item: 'coffee' }), /Internal error/);
  await failing.stop();

  await using orders = await start();

  assert.deepEqual(orders.published.at(-1)?.value, lost);
});
