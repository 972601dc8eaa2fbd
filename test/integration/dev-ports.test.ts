import { expect, test } from 'vitest';
import { startDev } from '../support/dev.ts';
import { RemotingClient } from '../support/remoting-client.ts';
import { brokerCluster, topic } from '../support/resources.ts';

test('the first shard has the standard ports, and every shard a VIP port', async () => {
  const external = { type: 'ClusterIP', addresses: ['mq-0.example.com:443', 'mq-1.example.com:443'] };
  await using dev = await startDev({
    standardPorts: true,
    manifests: [
      brokerCluster('events', { shards: 2, replicasPerShard: 1, auth: { mode: 'None' }, external }),
      topic('orders', { clusterRef: { name: 'events' } }),
    ],
  });
  const ports = (await dev.status('events')).shards!.map(({ address }) => Number(address.split(':')[1]));

  expect(ports).toEqual([10911, expect.any(Number)]);
  for (const port of ports) {
    using vip = await RemotingClient.connect(`127.0.0.1:${port - 2}`);
    using plain = await RemotingClient.connect(`127.0.0.1:${port}`);
    await vip.send('orders', 0, `to ${port}`);
    expect(await plain.readQueue('orders', 0)).toEqual([`to ${port}`]);
  }
  using outside = await RemotingClient.connect('127.0.0.1:10919');
  expect((await outside.route('orders')).address).toBe('mq-0.example.com:443');
});
