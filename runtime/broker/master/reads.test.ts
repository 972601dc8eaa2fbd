import { open, readdir, readlink } from 'node:fs/promises';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { messageWith } from '../../../test/support/memory-journal.ts';
import { CALL } from '../../../test/support/pop-master.ts';
import { newFolder, openShard } from '../../../test/support/stored-shard.ts';
import { classifierBeside, toSelector } from '../filter/selectors.ts';
import { PAGE_BYTES } from '../index/index-file.ts';
import { splitRecords } from '../model/delivery.ts';
import { readMessage, toRecord } from '../model/message-record.ts';
import { ENVELOPE_BYTES, RecordType } from '../model/record.ts';
import { HEADER_BYTES } from '../storage/log-files.ts';
import { OpenFiles } from '../storage/open-files.ts';
import { PageCacheWatch } from '../storage/page-cache-watch.ts';
import { CachedReader } from '../store/cached-reader.ts';
import { Pops } from './pops.ts';
import { Pulls } from './pulls.ts';

const COUNT = 1024;
const NAMES = { group: 'tills', topic: 'orders' };
const PAID = { language: 'Tag', expression: 'paid' } as const;
/** The index knows this tag by the same number as `paid`. */
const LOOKALIKE = 't207168';
const numbers = (step: number) => Array.from({ length: COUNT / step }, (_, at) => at * step);
const numbersIn = (found) => splitRecords(found).map(({ bytes }) => Number(readMessage(bytes, 0).body));

/** Stores numbered messages of 1 KiB, of which one in eight has the tag `paid`. */
async function setUp(kind: string, tagOf = (number: number) => (number % 8 === 0 ? 'paid' : 'placed')) {
  const shard = await openShard(await newFolder(), 64 * 2 ** 20);
  onTestFinished(() => shard[Symbol.asyncDispose]());
  const { store, journal } = shard;
  shard.addTopic('orders', 2);
  for (const number of numbers(1)) {
    shard.send('orders', 0, String(number).padEnd(1024), { TAGS: tagOf(number) });
    shard.send('orders', 1, 'dead'.padEnd(512));
  }
  shard.expire('orders', 1, COUNT);
  // This fills the segment, so that the messages are in a sealed file and not in the log's tail.
  for (let count = 0; count < 3; count++) shard.send('orders', 1, 'x'.repeat(2 ** 20));
  await (kind === 'sorted' ? shard.reclaim() : shard.apply());
  expect(store.catalog.files[0]?.kind).toBe(kind);

  const classify = ({ filter }) => filter && classifierBeside(toSelector(filter), []);
  const groups = { classifierForPull: (_, pull) => classify(pull), filters: { classifierForPop: classify } };
  const offsets = { activity: () => ({}) };
  const clock = {
    now: () => ({ wallMs: Date.now(), monotonicMs: 0 }),
    monotonicMs: () => 0,
    random: () => 0,
  };
  const rates = { delivered() {}, scanFanOut: { noteScan() {} } };
  const parts = { journal, store, clock, rates, groups, offsets, replica: { writable: true } } as never;
  const [pulls, pops] = [new Pulls(parts), new Pops(parts, groups as never, offsets as never)];
  vi.spyOn(journal, 'acknowledged').mockImplementation(shard.apply);
  const reads = vi.spyOn(store.catalog, 'read');
  const call = { ...CALL, connection: { id: 1 } };
  return {
    shard,
    readBytes: () => reads.mock.calls.reduce((sum, [, from, to]) => sum + to - from, 0),
    pull: (offset: number, more = {}, peer?: object) =>
      pulls.pull(
        { ...NAMES, queueId: 0, offset, maxCount: 32, maxBytes: 2 ** 18, ...more } as never,
        { ...call, peer } as never,
      ),
    pop: (filter, maxCount = 32) =>
      pops.pop({ ...NAMES, maxCount, invisibleMs: 60_000, filter } as never, call as never),
  };
}

async function drain(pull: (offset: number) => Promise<{ nextOffset: number }>) {
  const found: number[] = [];
  for (let offset = 0; offset < COUNT;) {
    const pulled = await pull(offset);
    found.push(...numbersIn(pulled));
    offset = pulled.nextOffset;
  }
  return found;
}

function newReader() {
  const watch = new PageCacheWatch();
  // A busy machine would make it pause.
  watch.noteRead = () => undefined;
  const reader = new CachedReader('Written', 2 ** 20, watch);
  onTestFinished(() => reader.close());
  return reader;
}

describe.each(['log', 'sorted'])('from a %s file', (kind) => {
  describe.each([
    PAID,
    { language: 'Tag', expression: 'refunded || paid' },
    { language: 'Sql', expression: "TAGS IN ('paid', 'refunded') AND missing IS NULL" },
  ])('the filter $expression', (filter) => {
    test('has a pull read only what it delivers', async () => {
      const { pull, readBytes } = await setUp(kind);

      expect(await drain((offset) => pull(offset, { filter }))).toEqual(numbers(8));
      expect(readBytes() / (COUNT / 8)).toSatisfy((bytes) => bytes > 1024 && bytes < 1200);
    });

    test('has a pop read only what it delivers', async () => {
      const { pop, readBytes } = await setUp(kind);

      const found: number[] = [];
      // These are small, since a pop must not read more messages than it has room for.
      while (found.length < COUNT / 8) found.push(...numbersIn(await pop(filter, 4)));

      expect(found).toEqual(numbers(8));
      expect(readBytes() / (COUNT / 8)).toSatisfy((bytes) => bytes > 1024 && bytes < 1200);
    });
  });

  test('a filter that can match without its tag is given every message', async () => {
    const { pull } = await setUp(kind);
    const filter = { language: 'Sql', expression: "TAGS = 'paid' OR missing IS NULL" };

    expect(await drain((offset) => pull(offset, { filter }))).toEqual(numbers(1));
  });

  test('a tag with the same hash is not delivered, by the core or by an IO thread', async () => {
    const { pull, pop } = await setUp(kind, (number) => (number % 2 === 0 ? 'paid' : LOOKALIKE));

    expect(await drain((offset) => pull(offset, { filter: PAID }))).toEqual(numbers(2));
    expect(numbersIn(await pop(PAID)).slice(0, 4)).toEqual([0, 2, 4, 6]);
    const { located } = await pull(0, { filter: PAID, offer: 'Written' });
    expect(newReader().read('orders', located!)).toBeUndefined();
  });

  test.each([
    { filter: undefined, step: 1 },
    { filter: PAID, step: 8 },
  ])('an IO thread reads 1 in $step messages, and the core reads none', async ({ filter, step }) => {
    const { pull, readBytes } = await setUp(kind);
    const reader = newReader();

    const found = await drain(async (offset) => {
      const pulled = await pull(offset, { filter, offer: 'Written' });
      return { ...pulled, ...(pulled.located && reader.read('orders', pulled.located)) };
    });

    expect(found).toEqual(numbers(step));
    expect(readBytes()).toBe(0);
  });

  test('the core reads for a forwarded pull, and for a filter that an IO thread cannot check', async () => {
    const { pull } = await setUp(kind);
    const filter = { language: 'Sql', expression: "TAGS = 'paid'" };

    expect(numbersIn(await pull(0, { offer: 'Written' }, {}))).toHaveLength(32);
    expect(numbersIn(await pull(0, { offer: 'Written', filter }))).toHaveLength(32);
  });

  test('an IO thread gives up on a damaged record, which the core then reports', async () => {
    const { shard, pull } = await setUp(kind);
    const { located } = await pull(0, { offer: 'Written' });
    const { path, positions } = located!.files[0]!;
    await using file = await open(path, 'r+');
    await file.write('rot', HEADER_BYTES + positions[5]! + 500);

    expect(newReader().read('orders', located!)).toBeUndefined();
    expect(numbersIn(await pull(0))).toEqual([0, 1, 2, 3, 4]);
    await expect(pull(5)).rejects.toThrow('is damaged');
    expect(shard.store.damage).toContain(path);
  });

  test('a filtered pull goes up to a damaged match, and fails only there', async () => {
    const { pull } = await setUp(kind);
    const { located } = await pull(1, { filter: PAID, offer: 'Written' });
    const { path, positions } = located!.files[0]!;
    await using file = await open(path, 'r+');
    await file.write('rot', HEADER_BYTES + positions[0]! + 500);

    expect(await pull(1, { filter: PAID })).toMatchObject({ status: 'NoneMatched', nextOffset: 8 });
    await expect(pull(8, { filter: PAID })).rejects.toThrow('is damaged');
  });
});

test("an IO thread gives up on a file that has gone, and on another queue's messages", async () => {
  const { shard, pull } = await setUp('log');
  const { located } = await pull(0, { offer: 'Written' });

  expect(newReader().read('orders', { ...located!, queueId: 1 })).toBeUndefined();
  await shard.reclaim();
  expect(newReader().read('orders', located!)).toBeUndefined();
});

test('an IO thread does not keep the space of a deleted file', async () => {
  const { shard, pull } = await setUp('log');
  const { located } = await pull(0, { offer: 'Written' });
  const openPaths = async () =>
    Promise.all(
      (await readdir('/proc/self/fd')).map((fd) => readlink(`/proc/self/fd/${fd}`).catch(() => '')),
    );
  expect(newReader().read('orders', located!)).toBeDefined();

  await shard.reclaim();

  await expect.poll(openPaths).not.toContain(`${located!.files[0]!.path} (deleted)`);
});

test('an IO thread gives up on messages that were cut, even if others of their queue and size took their places', async () => {
  await using shard = await openShard(await newFolder());
  const { store } = shard;
  const locate = async () => {
    const queue = shard.queueOf('orders');
    const entries = await store.reader.entries(queue, 0, 2);
    return store.reader.locate(queue, [{ from: 0, entries, indexes: [0, 1].slice(0, entries.length) }]);
  };
  shard.addTopic('orders');
  await shard.apply();
  const cutAt = store.log.end;
  const sendAs = async (epoch: number, number: number) => {
    store.log.startEpoch(epoch, 'run');
    const placement = { topicId: shard.queueOf('orders').topicId, queueId: 0, storedAtMs: 0 };
    const message = { ...messageWith(String(number)), ...placement, queueOffset: epoch === 4 ? 1 : 0 };
    const record = toRecord(message, 'orders');
    store.log.append(RecordType.message, record.length - ENVELOPE_BYTES, (into) => into.set(record));
    await shard.apply();
  };
  await sendAs(2, 7);
  const before = (await locate())!;
  expect(numbersIn(newReader().read('orders', before))).toEqual([7]);

  store.truncate(cutAt);
  await shard.apply();
  await sendAs(3, 8);

  const after = (await locate())!;
  expect(after.files).toMatchObject([{ path: before.files[0]!.path, positions: before.files[0]!.positions }]);
  expect(newReader().read('orders', before)).toBeUndefined();
  expect(numbersIn(newReader().read('orders', after))).toEqual([8]);
  // Messages of two epochs are left to the core.
  await sendAs(4, 9);
  expect(await locate()).toBeUndefined();
});

test("a reader of a backlog gets several pages of a file's index with each read", async () => {
  const count = 8192;
  await using shard = await openShard(await newFolder(), 256 * 2 ** 20);
  shard.addTopic('orders', 2);
  for (let sent = 0; sent < count; sent++) shard.send('orders', 0, 'small');
  for (let sent = 0; sent < 5; sent++) shard.send('orders', 1, 'x'.repeat(2 ** 20));
  await shard.apply();
  await expect.poll(() => shard.store.indexes.bytes).toBeGreaterThan(32 * PAGE_BYTES);
  const reads = vi.spyOn(OpenFiles.prototype, 'read');
  onTestFinished(() => reads.mockRestore());

  for (let from = 0; from < count; from += 32)
    expect((await shard.store.reader.entries(shard.queueOf('orders'), from, 32)).size(31)).toBeGreaterThan(0);

  // The queue's entries fill 32 pages.
  expect(reads.mock.calls.length).toSatisfy((calls) => calls >= 4 && calls <= 8);
});
