import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { type Dev, startDev } from '../support/dev.ts';
import { brokerCluster, topic } from '../support/resources.ts';
import { expectWhole, storeEverything } from './contents.ts';
import { OLD_CLI } from './old-release.ts';

const manifests = [
  brokerCluster('events', { autoCreateTopics: true, storage: { size: '64Mi' } }),
  topic('orders', { clusterRef: { name: 'events' } }),
];

async function addressesOf(dev: Dev) {
  const { shards, endpoints } = await dev.status('events');
  return { remoting: shards![0]!.address, grpc: endpoints!.grpc! };
}

test("release 0.1.0's data folder opens whole in sluice dev, with the same keys", async () => {
  const dataDir = await mkdtemp(join(tmpdir(), 'sluice-upgrade-'));
  onTestFinished(() => rm(dataDir, { recursive: true }));
  await using old = await startDev({ dataDir, manifests, cli: fileURLToPath(OLD_CLI) });
  const keys = {
    credentials: await old.credentials('events'),
    admin: await old.credentials('events', 'adminCredentials'),
  };
  const contents = await storeEverything({ ...(await addressesOf(old)), ...keys });
  await old.stop();

  await using dev = await startDev({ dataDir, manifests });

  await expectWhole(expect, { ...(await addressesOf(dev)), ...keys }, contents);
  expect(dev.output()).not.toContain('StorageRepaired');
});
