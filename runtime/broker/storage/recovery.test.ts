import { readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { pino } from 'pino';
import { expect, test } from 'vitest';
import { newFolder, openShard } from '../../../test/support/stored-shard.ts';
import { openStore } from '../store/open-store.ts';

test('a start writes no segment when a skip has deleted them all and left a sorted file', async () => {
  const folder = await newFolder();
  const logFolder = join(folder, 'log');
  {
    await using shard = await openShard(folder);
    shard.addTopic('orders', 2);
    shard.send('orders', 0, 'x'.repeat(3000));
    shard.send('orders', 1, 'kept');
    shard.expire('orders', 0, 1);
    await shard.reclaim();
  }
  const [sorted, segment] = (await readdir(logFolder)).sort();
  // A skip lowers the flushed offset to 0, which a missing identity stands for.
  await Promise.all([join(logFolder, segment), join(folder, 'identity.json')].map((path) => rm(path)));

  const listener = { repaired() {}, read() {} };
  const logger = pino({ enabled: false });
  await (await openStore({ folder, listener, logger, cacheBytes: 0, reserveBytes: 0 })).release();

  expect(sorted).toMatch(/\.sorted$/);
  expect(await readdir(logFolder)).toEqual([sorted]);
});
