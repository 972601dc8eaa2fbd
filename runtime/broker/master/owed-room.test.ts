import { expect, test, vi } from 'vitest';
import { newFolder, openShard } from '../../../test/support/stored-shard.ts';

test('sends leave the room of an index that the volume could not take', async () => {
  const limitOf = async ({ hasRoom }) => {
    await using shard = await openShard(await newFolder());
    vi.spyOn(shard.store, 'hasRoom').mockReturnValue(hasRoom);
    shard.addTopic('orders');
    shard.send('orders', 0, 'first');
    shard.journal.snapshot();
    await shard.apply();
    await shard.store.projection.close();
    const { usedBytes, limits } = shard.journal.room();
    return { indexBytes: shard.store.indexes.bytes, leftBytes: limits.send - usedBytes };
  };

  const [written, unwritten] = [await limitOf({ hasRoom: true }), await limitOf({ hasRoom: false })];

  expect([written.indexBytes > 0, unwritten.indexBytes]).toEqual([true, 0]);
  // The checksums in the two snapshots may differ in length.
  expect(Math.abs(unwritten.leftBytes - written.leftBytes)).toBeLessThan(10);
});

test('a state that has grown since the last snapshot finds room for the next one, after sends have stopped', async () => {
  await using shard = await openShard(await newFolder());
  for (let count = 0; count < 1000; count++) shard.addTopic(`topic${count}`.padEnd(120, 'x'));
  const { lightSend } = shard.journal.room().limits;

  shard.journal.snapshot();

  const { start, end } = shard.journal.state.snapshot;
  // The checkpoint is as large as the snapshot.
  expect(lightSend + 2 * (end - start)).toBeLessThan(shard.journal.room().limits.unblock);
});
