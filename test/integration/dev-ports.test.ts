import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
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

test('Services and members keep their ports from run to run, and one that is taken is replaced', async () => {
  const dataDir = await mkdtemp(join(tmpdir(), 'sluice-ports-'));
  onTestFinished(() => rm(dataDir, { recursive: true }));
  // The first cluster has the standard ports, and the system chooses the second's.
  const manifests = ['first', 'second'].map((name) => brokerCluster(name, { replicasPerShard: 1 }));
  const run = async () => {
    await using dev = await startDev({ standardPorts: true, dataDir, manifests });
    const { endpoints, shards, members } = await dev.status('second');
    const addresses = [endpoints!.nameServer!, members![0]!.metrics!, endpoints!.grpc!, shards![0]!.address];
    return {
      ports: addresses.map((address) => Number(/:(\d+)/.exec(address)![1])),
      changes: dev.output().match(/PortChanged: .*/g) ?? [],
    };
  };
  const before = await run();
  const [nameServer, metrics, ...others] = before.ports;
  for (const port of [nameServer, metrics]) {
    const squatter = createServer().listen(port, '127.0.0.1');
    onTestFinished(() => void squatter.close());
    await once(squatter, 'listening');
  }

  const after = await run();

  expect(before.changes).toEqual([]);
  expect(after.ports.slice(2)).toEqual(others);
  expect(after.changes).toEqual([
    `PortChanged: port ${nameServer} is in use, so the nameService port of second-broker is now ${after.ports[0]}`,
    `PortChanged: port ${metrics} is in use, so the metrics port of second-broker-0-0 is now ${after.ports[1]}`,
  ]);
  expect(await run()).toEqual({ ports: after.ports, changes: [] });
});
