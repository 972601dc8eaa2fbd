import { mkdir, mkdtempDisposable, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readKeptStatus, saveKeptStatus } from './kept-status.ts';
import { ensureSecretFolder } from './secrets.ts';

const cluster = { kind: 'BrokerCluster', metadata: { namespace: 'default', name: 'bar' } };

test('a damaged file is reported once, and the other file is still read', async () => {
  await using folder = await mkdtempDisposable(join(tmpdir(), 'sluice-kept-'));
  const deleting = [{ kind: 'Topic', name: 'orders', doneOn: ['bar-broker-0'] }];
  const tuning = { handlers: 1, ioThreads: 1, workers: 0, changes: [] };
  await saveKeptStatus(folder.path, cluster, undefined, { shards: [], deleting, tuning });
  await writeFile(join(folder.path, 'default/tuning/BrokerCluster-bar.json'), '{');
  const said = [];

  for (let start = 0; start < 2; start++)
    expect(await readKeptStatus(folder.path, cluster, (it) => said.push(it))).toEqual({
      observedGeneration: -1,
      deleting,
    });

  expect(said).toEqual([expect.stringContaining('BrokerCluster-bar.json was damaged')]);
});

test('a Secret that is made anew beside old volumes is reported', async () => {
  await using folder = await mkdtempDisposable(join(tmpdir(), 'sluice-kept-'));
  const said = [];
  const ensure = (name) =>
    ensureSecretFolder(
      folder.path,
      cluster,
      { name, generate: async () => ({ key: 'k' }) },
      undefined,
      (it) => said.push(it),
    );
  await ensure('kept');
  await mkdir(join(folder.path, 'default/volumes/bar-broker-0-0'), { recursive: true });

  await Promise.all([ensure('kept'), ensure('lost')]);

  expect(said).toEqual([expect.stringContaining('lost was missing')]);
});
