import { expect, test } from 'vitest';
import { connect, follow } from '../../../test/support/stored-peers.ts';
import { newFolder, openReplica, openShard } from '../../../test/support/stored-shard.ts';
import { Scrubber } from './scrubber.ts';

test('the scrubber finds no damage in a log that was cut and has grown past its place again', async () => {
  await using deposed = await openShard(await newFolder(), 2 ** 30);
  await using master = await openShard(await newFolder(), 2 ** 30);
  await using member = await openReplica(await newFolder());
  const shared = master.store.log.end;
  for (const [shard, bytes] of [
    [deposed, 70_001],
    [master, 90_001],
  ] as const) {
    shard.addTopic('bulk');
    for (let count = 0; count < 30; count++) shard.send('bulk', 0, 'x'.repeat(bytes));
    await shard.apply();
  }
  await follow(member, deposed);
  const { store } = member;
  const scrubber = new Scrubber(store);
  await scrubber.step();

  store.truncate(shared);
  await follow(member, master);
  connect(member, [master]);
  for (let steps = 0; steps < 3; steps++) await scrubber.step();

  expect(store.damage).toBeUndefined();
});
