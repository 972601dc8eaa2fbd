import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { newFolder, openShard } from '../../../test/support/stored-shard.ts';
import { rangeName } from '../storage/log-files.ts';

test('a segment that a cut opens again leaves no index under its old end', async () => {
  const folder = await newFolder();
  let store;
  {
    await using shard = await openShard(folder);
    ({ store } = shard);
    shard.addTopic('orders');
    const cutOffset = store.log.end;
    shard.journal.snapshot();
    await shard.apply();

    store.truncate(cutOffset);
    store.log.startEpoch(2, 'run');
    await expect.poll(() => store.projection.isCurrent).toBe(true);
    await shard.apply();
  }

  expect(await readdir(join(folder, 'index'))).toEqual(
    store.catalog.files.map((file) => `${rangeName(file)}.index`),
  );
});
