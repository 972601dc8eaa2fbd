// IO threads read the log's files themselves, while the core changes those files.
import { readdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { test } from 'vitest';
import { RequestCode } from '../../runtime/broker/remoting/codes.ts';
import { bodyOf, numbers } from '../support/filling.ts';
import { Shard } from '../support/shard.ts';

const COUNT = 200;

/** Most of each file is of the topic `dropped`. Connections are dealt out in turn, so each thread has a reader. */
async function setUp(held: AsyncDisposableStack) {
  const settings = { storage: { sizeBytes: 32 * 2 ** 20 } };
  const shard = held.use(await Shard.start({ replicas: 1, sizes: { ioThreads: 2 }, settings }));
  await shard.master.until(() => shard.master.report?.load.ioThreads.length === 2);
  const readers = [held.use(await shard.connect()), held.use(await shard.connect())];
  for (const number of numbers(COUNT))
    await Promise.all([
      readers[0].send('orders', 0, bodyOf(number)),
      readers[0].send('dropped', 0, Buffer.alloc(12_000)),
    ]);
  const folder = join(shard.dataDir(shard.master.name), 'log');
  return {
    shard,
    firstFile: async () => join(folder, (await readdir(folder)).sort()[0]),
    readOnEachThread: () =>
      Promise.all(readers.map(async (reader) => (await reader.readQueue('orders', 0)).map(Number))),
  };
}

test.concurrent('pulls get every message while the files are rewritten', async ({ expect }) => {
  await using held = new AsyncDisposableStack();
  const { shard, firstFile, readOnEachThread } = await setUp(held);
  using admin = await shard.connectAdmin();

  await admin.request(RequestCode.deleteTopic, { topic: 'dropped' });

  for (let isRewritten = false; !isRewritten;) {
    isRewritten = (await firstFile()).endsWith('.sorted');
    expect(await readOnEachThread()).toEqual([numbers(COUNT), numbers(COUNT)]);
  }
});

test.concurrent(
  'pulls that meet damage go to the core, keep no credit and count once',
  async ({ expect }) => {
    await using held = new AsyncDisposableStack();
    const { shard, firstFile, readOnEachThread } = await setUp(held);
    const path = await firstFile();
    const bytes = await readFile(path);

    // The core still has the sound record in memory.
    await writeFile(path, bytes.fill('9', bytes.indexOf(bodyOf(3)), bytes.indexOf(bodyOf(3)) + 1), {
      flag: 'r+',
    });

    // These would use up a connection's credit, if the answers that were not sent kept theirs.
    for (let round = 0; round < 40; round++)
      expect(await readOnEachThread()).toEqual([numbers(COUNT), numbers(COUNT)]);

    using admin = await shard.connectAdmin();
    const { table } = JSON.parse(String((await admin.request(RequestCode.runtimeInfo)).body));
    expect(Number(table.msgGetTotalTodayNow)).toBe(40 * 2 * COUNT);
  },
);
