import { expect, test } from 'vitest';
import { createClient } from '../../runtime/client/index.ts';
import { eventually, useNamespace } from './namespace.ts';

const here = useNamespace('orders');

test('the order example is wired to its broker, and ships what is placed', async () => {
  await here.kubectl('apply -f examples/orders');
  await here.ready('-f examples/orders');
  await using client = createClient({ url: (await here.status('rpccluster/orders')).endpoints.http });

  const { order } = await client.call('place', { item: 'tea' });

  await eventually(
    async () => (await here.sluice('tail', 'shop', 'shipments', '--from', 'first', '--no-follow')).stdout,
  ).toContain(order);
  await eventually(() => here.status('consumergroup/shipping')).toMatchObject({ consumers: 1, lag: 0 });
  expect(await here.kubectl('get configmaps -o json')).not.toContain(
    (await here.credentials('shop')).secretKey,
  );
});
