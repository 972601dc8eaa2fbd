import { cp, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { RequestCode, ResponseCode } from '../../runtime/broker/remoting/codes.ts';
import { inParallel } from '../support/in-parallel.ts';
import { logOffsetOf, toProperties } from '../support/remoting-client.ts';
import { Shard } from '../support/shard.ts';

const MIB = 2 ** 20;
const bodyOf = (index) => String(index).padEnd(4000);
const numbers = (count, from = 0) => Array.from({ length: count }, (_, at) => from + at);
const segmentsOf = async (shard, name) =>
  (await readdir(join(shard.dataDir(name), 'log'))).map((file) => join(shard.dataDir(name), 'log', file));
const digestOf = async (shard, name) =>
  Buffer.concat(await Promise.all((await segmentsOf(shard, name)).map((path) => readFile(path)))).toString(
    'base64',
  );
const rot = async (path) => writeFile(path, (await readFile(path)).fill(7, 9000, 9100));
const firstOffset = (client, topic = 'orders') => client.offset(RequestCode.minOffset, topic, 0);

function sendMany(client, count, topic = 'orders') {
  return inParallel(count, 16, async (index) =>
    expect((await client.send(topic, 0, bodyOf(index))).remark).toBeUndefined(),
  );
}

/** Returns how many were taken, and the refusal. */
async function fillUp(client, topic = 'orders', values = {}) {
  for (let count = 0; ; count++) {
    const { code, remark } = await client.send(topic, 0, bodyOf(count), values);
    if (code !== 0) return { count, refusal: `${code} ${remark}` };
  }
}

test('old messages go from every replica, while what is pending outlives its segment and a lost checkpoint', async () => {
  await using shard = await Shard.start({
    settings: { storage: { sizeBytes: 16 * MIB } },
  });
  using before = await shard.connect();
  await before.send('orders', 1, 'timer', { i: toProperties({ TIMER_DELAY_MS: 9000 }) });
  const half = await before.send('orders', 2, 'half', {
    i: toProperties({ TRAN_MSG: true, PGROUP: 'tills' }),
  });
  await sendMany(before, 200);
  await before.commit('slow', 'orders', 0, 10);
  await before.commit('done', 'orders', 0, 200);

  shard.configure({ storage: { retentionMs: 1000 } });

  await expect.poll(() => firstOffset(before)).toBe(200);
  for (const name of shard.members)
    await expect.poll(async () => (await digestOf(shard, name)).length).toBeLessThan(20_000);
  await shard.restartAll(() =>
    Promise.all(shard.members.map((name) => rm(join(shard.dataDir(name), 'checkpoint')))),
  );
  shard.configure({ storage: { retentionMs: 3_600_000 } });

  using after = await shard.connect();
  await after.request(RequestCode.endTransaction, {
    producerGroup: 'tills',
    commitLogOffset: logOffsetOf(half),
    commitOrRollback: 8,
  });
  expect(await after.readQueue('orders', 2)).toEqual(['half']);
  await expect.poll(() => after.readQueue('orders', 1)).toEqual(['timer']);
  expect(await after.pull('orders', 0, 10)).toMatchObject({
    code: ResponseCode.pullOffsetMoved,
    nextOffset: 200,
  });
  expect((await after.send('orders', 0, 'next')).fields.queueOffset).toBe('200');
  expect((await shard.master.probe('/metrics')).text.match(/^sluice_expired_unread.*/gm)).toEqual([
    'sluice_expired_unread_messages_total{group="slow"} 190',
  ]);
});

test('a full log names who holds it, goes on with reads and offsets, and resumes once they have consumed', async () => {
  await using shard = await Shard.start({ settings: { storage: { sizeBytes: 2 * MIB } } });
  using client = await shard.connect();
  const holder = () => shard.master.report.broker.holder;
  const { count, refusal } = await fillUp(client);
  expect(refusal).toMatch(/^14 the disk is full.*spec.storage.size/);
  await expect.poll(holder).toContain('topic orders has no consumer group');
  await shard.master.until(() => shard.master.report.problem?.reason === 'StorageFull');

  await client.commit('slow', 'orders', 0, 0);
  await client.commit('fast', 'orders', 0, count);
  await expect.poll(holder).toMatch(/because group slow has not consumed topic orders$/);
  expect((await client.readQueue('orders', 0)).map(Number)).toEqual(numbers(count));
  await client.commit('slow', 'orders', 0, 50);

  await expect.poll(async () => (await client.send('orders', 0, bodyOf(0))).code).toBe(0);
  expect(await firstOffset(client)).toBeLessThanOrEqual(50);
  await shard.master.until(() => !shard.master.report.problem);
});

test('a broadcast group counts as unread', async () => {
  await using shard = await Shard.start({ replicas: 1, settings: { storage: { sizeBytes: MIB } } });
  using client = await shard.connect();
  await client.heartbeat('one', 'everyone', [{ topic: 'orders' }], 'BROADCASTING');

  await client.commit('everyone', 'orders', 0, (await fillUp(client)).count);

  await expect
    .poll(() => shard.master.report.broker.holder)
    .toContain('group everyone broadcasts topic orders');
  expect(await firstOffset(client)).toBe(0);
});

test('a log that is full of timers delivers them all, as a consumer makes room', async () => {
  await using shard = await Shard.start({ replicas: 1, settings: { storage: { sizeBytes: 2 * MIB } } });
  using client = await shard.connect();
  const { count } = await fillUp(client, 'orders', { i: toProperties({ TIMER_DELAY_MS: 3000 }) });
  const received = [];

  while (received.length < count) {
    const values = { sysFlag: 3, commitOffset: received.length, suspendTimeoutMillis: 20_000 };
    received.push(
      ...(await client.pull('orders', 0, received.length, values)).messages.map(({ body }) => Number(body)),
    );
  }

  expect(received).toEqual(numbers(count));
});

test('DropOldest takes many times the size of its volume, and a wiped replica is rebuilt from what is left', async () => {
  await using shard = await Shard.start({
    settings: { storage: { sizeBytes: 8 * MIB, whenFull: 'DropOldest' } },
  });
  using client = await shard.connect();
  const [wiped, behind] = shard.followers.map(({ name }) => name);
  await shard.pods.get(behind).stop();
  await sendMany(client, 6000);
  await shard.startMember(behind);
  await expect.poll(() => shard.record.inSync).toHaveLength(3);
  await shard.pods.get(wiped).stop();
  await rm(shard.dataDir(wiped), { recursive: true });

  const rebuilt = await shard.startMember(wiped);
  await expect
    .poll(() => shard.record.inSync)
    .toContainEqual({ name: wiped, diskId: rebuilt.replica?.diskId });
  await expect
    .poll(async () => new Set(await Promise.all(shard.members.map((name) => digestOf(shard, name)))).size)
    .toBe(1);
  await shard.killMaster();

  using after = await shard.connect();
  const first = await firstOffset(after);
  expect(first).toBeGreaterThan(4000);
  expect((await after.readQueue('orders', 0)).map(Number)).toEqual(numbers(6000 - first, first));
});

test('each replica has damage somewhere else, and all end up whole without a wrong message served', async () => {
  await using shard = await Shard.start({ settings: { storage: { sizeBytes: 16 * MIB } } });
  using before = await shard.connect();
  await sendMany(before, 400);
  await expect
    .poll(
      async () =>
        (await readFile(join(shard.dataDir(shard.members[2]), 'checkpoint'), 'utf8')).split('"seal"').length,
    )
    .toBe(7);

  await shard.restartAll(async () => {
    const [first, second, third] = await Promise.all(shard.members.map((name) => segmentsOf(shard, name)));
    await Promise.all([rot(first[0]), rm(first[3]), rot(second[1]), rot(third.at(-1))]);
  });

  using after = await shard.connect();
  await expect.poll(async () => (await after.readQueue('orders', 0)).map(Number)).toEqual(numbers(400));
  await expect
    .poll(async () => new Set(await Promise.all(shard.members.map((name) => digestOf(shard, name)))).size)
    .toBe(1);
  for (const pod of shard.pods.values())
    await pod.until(() => !pod.report.problem && pod.output.includes('StorageRepaired'));
});

test('a lone member whose log is damaged near its end says where, and changes nothing', async () => {
  await using shard = await Shard.start({ replicas: 1 });
  using client = await shard.connect();
  await sendMany(client, 10);
  const { name } = shard.master;
  await shard.master.stop();
  const [path] = await segmentsOf(shard, name);
  await rot(path);
  const damaged = await digestOf(shard, name);

  const pod = await shard.startMember(name);
  await pod.until(() => pod.replica.role === 'Fenced');

  expect(pod.report).toMatchObject({
    ready: false,
    problem: { reason: 'StorageDamaged', message: expect.stringContaining(path) },
  });
  expect(shard.record.master).toBeUndefined();
  expect(await digestOf(shard, name)).toBe(damaged);
});

test.each([true, false])(
  'a volume of format version 1 opens whole (with what derives from its log: %s)',
  async (isWhole) => {
    const filter = (path) => isWhole || !/index|checkpoint/.test(path.slice(import.meta.dirname.length));
    const prepare = (shard) =>
      cp(join(import.meta.dirname, 'fixtures/volume-v1'), shard.dataDir('broker-0'), {
        recursive: true,
        filter,
      });
    await using shard = await Shard.start({
      replicas: 1,
      prepare,
      settings: { storage: { retentionMs: 2 ** 52 } },
    });
    using client = await shard.connect();
    const { half } = JSON.parse(await readFile(join(import.meta.dirname, 'fixtures/volume-v1.json'), 'utf8'));
    await client.request(RequestCode.endTransaction, {
      producerGroup: 'tills',
      commitLogOffset: half,
      commitOrRollback: 8,
    });
    const byKey = { topic: 'orders', key: 'k', maxNum: 1, beginTimestamp: 0, endTimestamp: Date.now() * 2 };

    expect(await client.readMessages('orders', 0)).toMatchObject([
      { queueOffset: 1, body: Buffer.from('kept'), properties: toProperties({ KEYS: 'k' }) },
    ]);
    expect(await client.readQueue('orders', 2)).toEqual(['committed', 'open']);
    expect(await client.readQueue('%DLQ%billing', 0)).toEqual(['kept']);
    expect((await client.request(RequestCode.queryByKey, byKey)).code).toBe(0);
    expect(await client.offset(RequestCode.queryOffset, 'orders', 0, { consumerGroup: 'billing' })).toBe(2);
    expect(await client.lock('second', 'billing', 'orders', [0, 1])).toEqual([1]);
    await expect.poll(() => client.readQueue('orders', 1)).toEqual(['released', 'pending']);
  },
);

test('a commit that finds no room is kept, and takes effect once there is', async () => {
  await using shard = await Shard.start({ replicas: 1, settings: { storage: { sizeBytes: 8 * MIB } } });
  using client = await shard.connect();
  const half = await client.send('orders', 1, Buffer.alloc(MIB), {
    i: toProperties({ TRAN_MSG: true, PGROUP: 'tills' }),
  });
  await fillUp(client);
  const end = (commitOrRollback) =>
    client.request(RequestCode.endTransaction, {
      producerGroup: 'tills',
      commitLogOffset: logOffsetOf(half),
      commitOrRollback,
    });

  expect([(await end(8)).code, (await end(12)).code, await client.readQueue('orders', 1)]).toEqual([
    0,
    0,
    [],
  ]);
  shard.configure({ storage: { sizeBytes: 16 * MIB } });

  await expect.poll(() => client.offset(RequestCode.maxOffset, 'orders', 1)).toBe(1);
});

test('a log that is far over its size still takes offsets, and a group that has left a topic holds none of it', async () => {
  await using shard = await Shard.start({ replicas: 1, settings: { storage: { sizeBytes: 4 * MIB } } });
  using client = await shard.connect();
  await client.heartbeat('one', 'fickle', [{ topic: 'orders' }]);
  await sendMany(client, 500);
  shard.configure({ storage: { sizeBytes: MIB } });
  await shard.master.until(() => shard.master.report.problem);

  expect((await client.commit('steady', 'orders', 0, 500)).code).toBe(0);
  await client.heartbeat('one', 'fickle', [{ topic: 'other' }]);

  await expect.poll(async () => (await client.send('orders', 0, bodyOf(0))).code).toBe(0);
});

test('a segment that no replica has does not stop retention', async () => {
  await using shard = await Shard.start({
    replicas: 1,
    settings: { storage: { sizeBytes: 4 * MIB, whenFull: 'DropOldest' } },
  });
  using before = await shard.connect();
  await sendMany(before, 500);

  await shard.restartAll(async () => rm((await segmentsOf(shard, 'broker-0'))[2]));
  using after = await shard.connect();
  // So small a volume can fill between two rounds of retention, and then refuses sends for a moment.
  await inParallel(1000, 16, (index) =>
    expect.poll(async () => (await after.send('orders', 0, bodyOf(index))).remark).toBeUndefined(),
  );

  await expect.poll(() => firstOffset(after)).toBeGreaterThan(500);
  await shard.master.until(() => !shard.master.report.problem);
});

test('subscriptions past what a shard can hold are refused, and it starts again', async () => {
  await using shard = await Shard.start({ replicas: 1 });
  using client = await shard.connect();
  const subscriptions = numbers(200).map((at) => ({
    topic: `t${at}`,
    expressionType: 'SQL92',
    subString: `a = '${'x'.repeat(4000)}'`,
  }));
  let remark;

  for (let group = 0; !remark; group++)
    ({ remark } = await client.heartbeat('one', `g${group}`, subscriptions));
  await shard.master.until(() => shard.master.report.problem?.reason === 'StateFull');
  await shard.restartAll();

  expect(remark).toContain('bytes that a shard has for them');
});
