import { mkdtempDisposable } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pino } from 'pino';
import { expect, test } from 'vitest';
import { newFolder, openReplica } from '../../../test/support/stored-shard.ts';
import { openStore } from './open-store.ts';

test('a log that is cut or dropped is reported, unless it loses nothing', async () => {
  await using folder = await mkdtempDisposable(join(tmpdir(), 'sluice-repairs-'));
  const kinds = [];
  const listener = {
    appended() {},
    changed() {},
    applied() {},
    wrote() {},
    read() {},
    repaired: (kind) => kinds.push(kind),
    failed: (error) => expect.fail(error),
  };
  const store = await openStore({
    folder: folder.path,
    listener,
    logger: pino({ enabled: false }),
    cacheBytes: 0,
    reserveBytes: 0,
  });
  store.restart(0);
  store.log.startEpoch(1, 'a');
  const { end } = store.log;
  store.truncate(end);
  expect(kinds).toEqual([]);

  store.log.startEpoch(2, 'b');
  store.truncate(end);
  store.restart(0);
  await store.close();

  expect(kinds).toEqual(['truncation', 'wipe']);
});

test.each([
  { segments: 2, reported: [] },
  { segments: 3, reported: ['checkpoint'] },
])('a log of $segments segments with no checkpoint reports $reported', async ({ segments, reported }) => {
  const folder = await newFolder();
  {
    await using follower = await openReplica(folder);
    follower.store.log.startEpoch(1, 'a');
    for (let count = 1; count < segments; count++) follower.store.log.startSegment({ atMs: 0 });
  }

  await using restarted = await openReplica(folder);

  expect(restarted.repairs).toEqual(reported);
});
