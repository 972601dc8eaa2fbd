import { cp, readdir, readFile, readlink, rm, truncate, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { messageWith } from '../../../test/support/memory-journal.ts';
import { folderBytes, newFolder, openShard } from '../../../test/support/stored-shard.ts';
import { readMessage } from '../model/message-record.ts';
import { RecordType } from '../model/record.ts';
import { HEADER_BYTES, segmentName } from '../storage/log-files.ts';

const COUNT = 600;
const bodyOf = (n) => `message ${n}`.padEnd(1000);
const bodyIn = (record) => String(readMessage(record.bytes, 0).body);
const KEPT = [0, 1, 2].map((queueId) =>
  Array.from({ length: COUNT / 3 }, (_, at) => bodyOf(at * 3 + queueId)),
);

/** Interleaves a topic that is kept with one that is three times as large, and returns the kept messages' ids. */
async function fillTwoTopics(shard) {
  shard.addTopic('kept', 3);
  shard.addTopic('bulk');
  const ids = Array.from({ length: COUNT }, (_, n) => {
    shard.send('bulk', 0, 'x'.repeat(3000));
    return shard.send('kept', n % 3, bodyOf(n), { KEYS: `key-${n % 100}` });
  });
  await shard.apply();
  return ids;
}

const readKept = (shard) => Promise.all([0, 1, 2].map((queueId) => shard.bodies('kept', queueId)));

test.each([
  { when: 'it expires', end: (shard) => shard.expire('bulk', 0, COUNT) },
  { when: 'it is deleted', end: (shard) => shard.journal.record({ kind: 'topicDeleted', name: 'bulk' }) },
])(
  "a topic's space comes back when $when, and the other keeps its messages, ids and keys",
  async ({ end }) => {
    const folder = await newFolder();
    await using shard = await openShard(folder);
    const ids = await fillTwoTopics(shard);
    const before = await folderBytes(join(folder, 'log'));

    end(shard);
    await shard.reclaim();

    const { reader } = shard.store;
    expect(await folderBytes(join(folder, 'log'))).toBeLessThan(before / 3);
    expect(await readKept(shard)).toEqual(KEPT);
    expect(bodyIn(await reader.messageAt(ids[77]))).toBe(bodyOf(77));
    expect(await reader.messageAt(ids[77] + 1)).toBeUndefined();
    const found = await Array.fromAsync(reader.withKey(shard.queueOf('kept').topicId, 'key-7', 0, Infinity));
    expect(found.map(({ offset }) => offset)).toEqual([507, 407, 307, 207, 107, 7].map((n) => ids[n]));
    expect(shard.repairs).toEqual([]);
  },
);

test.each(['nothing', 'index', 'checkpoint'])(
  'rewritten files are read after a restart, with %s lost',
  async (lost) => {
    const folder = await newFolder();
    {
      await using shard = await openShard(folder);
      await fillTwoTopics(shard);
      shard.expire('bulk', 0, COUNT - 1);
      await shard.reclaim();
    }
    await rm(join(folder, lost), { recursive: true, force: true });

    await using shard = await openShard(folder);

    expect(await readKept(shard)).toEqual(KEPT);
    expect(await shard.bodies('bulk')).toHaveLength(1);
    expect(shard.store.log.defect).toBeUndefined();
    expect([...new Set(shard.repairs)]).toEqual(lost === 'nothing' ? [] : [lost]);
  },
);

test('a crash that leaves both a new file and those that it replaces is cleaned up', async () => {
  const [folder, earlier] = [await newFolder(), await newFolder()];
  {
    await using shard = await openShard(folder);
    await fillTwoTopics(shard);
    await cp(join(folder, 'log'), earlier, { recursive: true });
    shard.expire('bulk', 0, COUNT);
    await shard.reclaim();
  }
  const names = await readdir(join(folder, 'log'));
  await cp(earlier, join(folder, 'log'), { recursive: true, force: false });

  await using shard = await openShard(folder);

  expect(await readdir(join(folder, 'log'))).toEqual(names);
  expect(await readKept(shard)).toEqual(KEPT);
});

test('a log with nothing live shrinks to one marker and its last segment', async () => {
  const folder = await newFolder();
  await using shard = await openShard(folder);
  await fillTwoTopics(shard);

  for (const name of ['kept', 'bulk']) shard.journal.record({ kind: 'topicDeleted', name });
  await shard.reclaim();

  expect((await readdir(join(folder, 'log'))).map((name) => name.split('.')[1])).toEqual(['empty', 'log']);
  expect(await readdir(join(folder, 'index'))).toEqual([]);
});

test('a pending timer and an open transaction outlive every rewrite under their ids', async () => {
  await using shard = await openShard(await newFolder());
  shard.addTopic('later');
  const defer = (type, body) =>
    shard.journal.append(type, messageWith(body), shard.appendedQueue('later'), 0, { dueMs: 9e12 });
  const extents = [defer(RecordType.timer, 'timer'), defer(RecordType.prepared, 'prepared')];
  await fillTwoTopics(shard);

  for (const name of ['bulk', 'kept']) {
    shard.journal.record({ kind: 'topicDeleted', name });
    await shard.reclaim();
  }

  const { reader, usedBytes } = shard.store;
  expect(usedBytes).toBeLessThan(20_000);
  expect(await reader.earliestTimers({ id: 0, dueMs: 0 }, 9)).toMatchObject([extents[0]]);
  expect(await Promise.all(extents.map(async (it) => bodyIn((await reader.read([it]))[0])))).toEqual([
    'timer',
    'prepared',
  ]);
});

test('readers get every message while its files are rewritten', async () => {
  await using shard = await openShard(await newFolder());
  await fillTwoTopics(shard);
  shard.expire('bulk', 0, COUNT);
  let isDone = false;

  const reclaimed = shard.reclaim().then(() => (isDone = true));

  while (!isDone) expect(await readKept(shard)).toEqual(KEPT);
  await reclaimed;
  expect(shard.repairs).toEqual([]);
});

test('a file that release 0.1 began with no segment record keeps its messages', async () => {
  const folder = await newFolder();
  const pathOf = (start) => join(folder, 'log', segmentName(start));
  let splitOffset;
  {
    await using shard = await openShard(folder);
    shard.addTopic('kept');
    splitOffset = KEPT[0].slice(0, 20).map((body) => shard.send('kept', 0, body))[10];
  }
  const bytes = await readFile(pathOf(0));
  const pieces = [bytes.subarray(0, HEADER_BYTES), bytes.subarray(HEADER_BYTES + splitOffset)];
  await writeFile(pathOf(splitOffset), pieces);
  await truncate(pathOf(0), HEADER_BYTES + splitOffset);
  await using shard = await openShard(folder);

  shard.journal.snapshot();
  shard.addTopic('bulk');
  shard.send('bulk', 0, 'x'.repeat(3000));
  shard.expire('bulk', 0, 1);
  await shard.reclaim();

  expect(shard.store.log.start).toBeGreaterThan(splitOffset);
  expect(await shard.bodies('kept')).toEqual(KEPT[0].slice(0, 20));
});

test.runIf(process.platform === 'linux')(
  'a segment that was written with flushes is closed before it is deleted',
  async () => {
    const folder = await newFolder();
    await using shard = await openShard(folder);
    shard.addTopic('orders', 2);
    shard.send('orders', 0, 'x'.repeat(3000));
    shard.send('orders', 1, 'kept');
    await shard.apply();
    await shard.store.setFlushEachWrite(false);

    shard.expire('orders', 0, 1);
    shard.journal.snapshot();
    await expect.poll(() => shard.store.log.durableEnd).toBe(shard.store.log.end);
    await shard.reclaim();

    const pathOf = (descriptor) => readlink(`/proc/self/fd/${descriptor}`).catch(() => '');
    const listOpen = async () => Promise.all((await readdir('/proc/self/fd')).map(pathOf));
    expect(shard.store.log.start).toBeGreaterThan(0);
    await expect.poll(listOpen).not.toContain(`${join(folder, 'log', segmentName(0))} (deleted)`);
  },
);

test('a read that the deletion of its topic overtakes finds nothing, and reports no damage', async () => {
  await using shard = await openShard(await newFolder());
  await fillTwoTopics(shard);
  const queue = shard.queueOf('bulk');

  shard.journal.record({ kind: 'topicDeleted', name: 'bulk' });
  await shard.reclaim();

  expect(await shard.store.reader.readQueue(queue, { from: 0, maxCount: 1, maxBytes: 0 })).toEqual([]);
});
