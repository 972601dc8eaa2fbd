import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { newFolder, openShard } from '../../../test/support/stored-shard.ts';
import { BLOCK_BYTES } from '../model/free-space.ts';

const VOLUME_BYTES = 4 * 2 ** 20;
const PERCENT = VOLUME_BYTES / 100;

/** The store sees a volume of whole blocks that holds only its folder. Nothing ticks, as under a very fast producer. */
async function openOnVolume() {
  const shard = await openShard(await newFolder(), VOLUME_BYTES);
  const { store, journal, folder } = shard;
  const trulyFree = () =>
    readdirSync(folder, { recursive: true, encoding: 'utf8' })
      .map((name) =>
        name === 'reserve' ? undefined : statSync(join(folder, name), { throwIfNoEntry: false }),
      )
      .reduce(
        (free, it) => free - (it?.isFile() ? Math.ceil(it.size / BLOCK_BYTES) * BLOCK_BYTES : 0),
        VOLUME_BYTES,
      );
  vi.spyOn(store.volume, 'look').mockImplementation(async () => void (store.volume.freeBytes = trulyFree()));
  await store.volume.look();
  shard.addTopic('orders');
  return {
    ...shard,
    /** Returns by how many percent of the volume the log is past the limit for sends, once all is written. */
    async pastLimit() {
      await shard.apply();
      await store.projection.close();
      const { usedBytes } = store;
      const capacityBytes = usedBytes + trulyFree() - store.volume.reserveBytes;
      return (usedBytes - 0.9 * capacityBytes) / PERCENT;
    },
    async fill(bytes: number, afterSegment: () => unknown) {
      for (let { segment } = journal.state; !journal.findNoRoom('send', bytes);) {
        shard.send('orders', 0, 'x'.repeat(bytes));
        if (segment.offset !== journal.state.segment.offset) await afterSegment();
        ({ segment } = journal.state);
      }
    },
  };
}

test.each([4000, 100])('sends of %i bytes stop at their limit between two ticks', async (bytes) => {
  await using shard = await openOnVolume();

  await shard.fill(bytes, shard.apply);

  expect(Math.abs(await shard.pastLimit())).toBeLessThan(1);
});

test('sends stop at their limit while the replicas have acknowledged none of them', async () => {
  await using shard = await openOnVolume();

  await shard.fill(4000, () => shard.store.log.sync());

  expect(Math.abs(await shard.pastLimit())).toBeLessThan(1);
});

test('a burst that comes before any of it is written does not pass the limit', async () => {
  await using shard = await openOnVolume();

  await shard.fill(4000, () => undefined);

  expect(await shard.pastLimit()).toBeLessThan(0);
});

test('the copy that a rewrite makes does not lower the limits', async () => {
  await using shard = await openOnVolume();
  const { store, journal } = shard;
  for (let count = 0; count < 14; count++) shard.send('orders', 0, 'x'.repeat(4000));
  shard.expire('orders', 0, 1);
  // However slow the rewrite is, the last look stays recent.
  using _now = vi.spyOn(performance, 'now').mockReturnValue(performance.now());
  const replace = store.catalog.replace.bind(store.catalog);
  const lostBytes: number[] = [];
  vi.spyOn(store.catalog, 'replace').mockImplementation(async (...args) => {
    const { capacityBytes } = journal.room();
    store.tick();
    // This takes its turn after the tick's upkeep.
    await store.setFlushEachWrite(true);
    lostBytes.push(capacityBytes - journal.room().capacityBytes);
    return replace(...args);
  });

  await shard.reclaim();

  expect(lostBytes).toEqual([0]);
});
