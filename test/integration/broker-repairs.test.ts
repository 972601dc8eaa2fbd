// Members that have been away, wiped or damaged get what they lack from their peers.
import { readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { bodyOf, firstOffset, numbers, sendMany } from '../support/filling.ts';
import { inParallel } from '../support/in-parallel.ts';
import { Shard } from '../support/shard.ts';

const MIB = 2 ** 20;
const filesOf = async (shard, name) =>
  (await readdir(join(shard.dataDir(name), 'log'))).map((file) => join(shard.dataDir(name), 'log', file));
const readNumbers = async (client, topic = 'orders') => (await client.readQueue(topic, 0)).map(Number);

/** Changes a message's first byte, and as many before it. */
async function rot(shard, name, index, before = 0) {
  for (const path of await filesOf(shard, name)) {
    const bytes = await readFile(path);
    const at = bytes.indexOf(bodyOf(index));
    if (at >= 0) return writeFile(path, bytes.fill('?', at - before, at + 1));
  }
  throw new Error(`${name} has no message ${index}`);
}

async function wipe(shard, name) {
  await shard.pods.get(name).stop();
  await rm(shard.dataDir(name), { recursive: true });
}

async function rejoin(shard, name) {
  const pod = await shard.startMember(name);
  await expect.poll(() => shard.record.inSync).toContainEqual({ name, diskId: pod.replica?.diskId });
  await pod.until(() => pod.report.ready && !pod.replica.logDefect);
  return pod;
}

test('a replica that was away and one that was wiped get the old messages of a volume that has turned over', async () => {
  await using shard = await Shard.start({
    settings: { storage: { sizeBytes: 8 * MIB, whenFull: 'DropOldest' } },
  });
  using client = await shard.connect();
  const [wiped, away] = shard.followers.map(({ name }) => name);
  await sendMany(client, 50, 'ledger');
  await shard.pods.get(away).stop();
  await inParallel(50, 1, (index) => client.send('ledger', 0, bodyOf(50 + index)));
  await sendMany(client, 6000);

  expect((await rejoin(shard, away)).output).toContain('from a snapshot');
  await wipe(shard, wiped);
  await rejoin(shard, wiped);
  // The first master goes for good, and each of the others serves from what it has copied.
  await rm(shard.dataDir(await shard.killMaster()), { recursive: true });
  for (let turn = 0; turn < 2; turn++) {
    using after = await shard.connect();
    const first = await firstOffset(after);
    expect(first).toBeGreaterThan(4000);
    expect(await readNumbers(after)).toEqual(numbers(6000 - first, first));
    expect(await readNumbers(after, 'ledger')).toEqual(numbers(100));
    if (turn > 0) break;
    const { master, record } = shard;
    await master.stop('SIGTERM');
    await shard.startMember(master.name);
    await shard.awaitMasterAfter(record.epoch);
  }
});

test('each replica has damage somewhere else, and each ends up whole', async () => {
  await using shard = await Shard.start({ settings: { storage: { sizeBytes: 16 * MIB } } });
  using before = await shard.connect();
  await sendMany(before, 400);
  const { endOffset } = await shard.master
    .until(() => shard.master.replica.endOffset > 400 * 4000)
    .then(() => shard.master.replica);
  for (const pod of shard.pods.values()) await pod.until(() => pod.report.broker.logOffset >= endOffset);
  const [first, second, third] = shard.members;

  await shard.restartAll(async () => {
    await Promise.all([rot(shard, first, 2), rot(shard, second, 100, 40), rot(shard, third, 390, 40)]);
    await rm((await filesOf(shard, first))[3]);
  });

  using after = await shard.connect();
  await expect.poll(() => readNumbers(after)).toEqual(numbers(400));
  for (const name of shard.members) {
    const held = async () =>
      Buffer.concat(await Promise.all((await filesOf(shard, name)).map((path) => readFile(path))));
    await expect
      .poll(async () => held().then((bytes) => numbers(400).filter((at) => !bytes.includes(bodyOf(at)))))
      .toEqual([]);
    const pod = shard.pods.get(name);
    await pod.until(() => !pod.report.problem && pod.output.includes('StorageRepaired'));
  }
});

test.each([
  { part: 'body', before: 0 },
  { part: 'head', before: 40 },
])(
  'a message whose $part no member has stops its queue, and a new disk is filled all the same',
  async ({ before }) => {
    await using shard = await Shard.start({ replicas: 2 });
    using client = await shard.connect();
    await sendMany(client, 10);
    await client.send('other', 0, '1');
    // This pushes the first messages out of the master's memory.
    await inParallel(24, 2, () => client.send('bulk', 0, Buffer.alloc(2 * MIB)));
    const [{ name }] = shard.followers;
    await wipe(shard, name);
    await rot(shard, shard.master.name, 3, before);

    await rejoin(shard, name);

    await expect.poll(async () => (await client.send('other', 0, '2')).code).toBe(0);
    expect(await readNumbers(client, 'other')).toEqual([1, 2]);
    await expect.poll(() => readNumbers(client).catch(String)).toContain('no replica has a sound copy');
    await shard.master.until(() => shard.master.report.problem?.reason === 'StorageDamaged');
  },
);

test('a file that no replica has stops neither sends nor retention', async () => {
  await using shard = await Shard.start({
    replicas: 1,
    settings: { storage: { sizeBytes: 4 * MIB, whenFull: 'DropOldest' } },
  });
  using before = await shard.connect();
  await sendMany(before, 500);

  await shard.restartAll(async () => rm((await filesOf(shard, 'broker-0'))[2]));
  await shard.master.until(() => shard.master.report.problem?.reason === 'StorageDamaged');
  using after = await shard.connect();
  // So small a volume can fill between two rounds of retention, and then refuses sends for a moment.
  await inParallel(1000, 16, (index) =>
    expect.poll(async () => (await after.send('orders', 0, bodyOf(index))).remark).toBeUndefined(),
  );

  await expect.poll(() => firstOffset(after)).toBeGreaterThan(500);
});
