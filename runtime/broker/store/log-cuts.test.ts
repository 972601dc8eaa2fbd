import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { fill } from '../../../test/support/stored-peers.ts';
import { newFolder, openShard } from '../../../test/support/stored-shard.ts';

test('a skip gives up its indexes before it waits for the room to note that it skips', async () => {
  await using shard = await openShard(await newFolder());
  const { store } = shard;
  const listIndexes = () => readdir(join(shard.folder, 'index'));
  await fill(shard);
  await store.projection.close();
  const room = Promise.withResolvers();
  using _ = { [Symbol.dispose]: room.resolve };
  vi.spyOn(store.volume, 'withRoom').mockImplementation((write) => room.promise.then(write));
  expect(await listIndexes()).not.toEqual([]);

  store.skip({ start: store.log.end + 1000, keptEnd: 0, epochs: store.log.epochs });

  await expect.poll(listIndexes).toEqual([]);
});
