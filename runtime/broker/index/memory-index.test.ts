import { expect, test } from 'vitest';
import { newFolder, openShard } from '../../../test/support/stored-shard.ts';
import { hashText } from '../model/property-hashes.ts';
import { findKey, hashKey } from './lists.ts';
import { MemoryIndex } from './memory-index.ts';

test("a sorted file's index has a key's messages in the log's order, before it is written too", async () => {
  await using shard = await openShard(await newFolder());
  shard.addTopic('orders', 2);
  const offsets = [1, 0, 1].map((queueId) => shard.send('orders', queueId, 'body', { KEYS: 'order-7' }));
  await shard.apply();
  const index = new MemoryIndex(true);

  for (const [position, offset] of [offsets[1], offsets[0], offsets[2]].entries())
    index.add((await shard.store.reader.messageAt(offset)).bytes, 0, offset, position);

  const hash = hashKey(shard.queueOf('orders').topicId, hashText('order-7'));
  expect(await findKey(index, hash)).toEqual([1, 0, 2]);
});
