import { expect, test } from 'vitest';
import { RequestCode } from '../../runtime/broker/remoting/codes.ts';
import { bodyOf, fillUp, firstOffset, numbers, sendMany } from '../support/filling.ts';
import { logOffsetOf, toProperties } from '../support/remoting-client.ts';
import { Shard } from '../support/shard.ts';

const MIB = 2 ** 20;
const losses = (shard) => shard.master.warnings.filter(({ reason }) => reason === 'UnreadMessagesDeleted');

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

test('a commit that finds no room is kept, and takes effect once there is', async () => {
  await using shard = await Shard.start({ replicas: 1, settings: { storage: { sizeBytes: 8 * MIB } } });
  using client = await shard.connect();
  const half = await client.send('orders', 1, Buffer.alloc(MIB), {
    i: toProperties({ TRAN_MSG: true, PGROUP: 'tills' }),
  });
  await sendMany(client, 100);
  shard.configure({ storage: { sizeBytes: 2 * MIB } });
  await shard.master.until(() => shard.master.report.broker.capacityBytes === 2 * MIB);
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

test('a second topic with no consumer cannot take the room that the first has left', async () => {
  await using shard = await Shard.start({ replicas: 1, settings: { storage: { sizeBytes: 4 * MIB } } });
  using client = await shard.connect();
  await fillUp(client);

  const second = await fillUp(client, 'clicks');

  expect(second.count).toBeGreaterThan(10);
  expect(second.refusal).toContain('the disk is full');
  expect((await client.send('audit', 0, 'small')).remark).toBeUndefined();
});

test('DropOldest takes from the largest topic alone, and counts what it drops', async () => {
  const storage = { sizeBytes: 8 * MIB, whenFull: 'DropOldest' };
  await using shard = await Shard.start({ replicas: 1, settings: { storage } });
  using client = await shard.connect();
  await sendMany(client, 20, 'audit');
  await client.commit('slow', 'orders', 0, 0);

  await sendMany(client, 4000);

  expect(await client.readQueue('audit', 0)).toHaveLength(20);
  await expect
    .poll(async () => [shard.master.report.broker.expired, await firstOffset(client)])
    .toSatisfy(([[lost], first]) => first > 2000 && lost?.group === 'slow' && lost.messages === first);
  expect(losses(shard)[0].message).toMatch(/of topic orders \(group slow\), by whenFull: DropOldest$/);
});

test('a topic at its maxSize is refused alone, until its group consumes', async () => {
  const topics = [{ name: 'orders', queues: 1, maxBytes: 100_000 }];
  await using shard = await Shard.start({ replicas: 1, settings: { topics } });
  using client = await shard.connect();
  await client.commit('slow', 'orders', 0, 0);

  const { count, refusal } = await fillUp(client);

  expect(refusal).toBe(
    '14 the topic orders is full: it has reached its maxSize (100000 bytes); group slow has not consumed topic orders',
  );
  expect(count).toBeOneOf([24, 25]);
  expect((await client.send('audit', 0, bodyOf(0))).code).toBe(0);
  await expect.poll(() => shard.master.report.broker.declared.topics[0].room.limit).toBe('MaxSize');
  expect(shard.master.report.problem).toBeUndefined();

  await client.commit('slow', 'orders', 0, 10);
  await expect.poll(async () => (await client.send('orders', 0, bodyOf(0))).code).toBe(0);
  expect(await firstOffset(client)).toBeLessThanOrEqual(10);
  expect((await client.send('orders', 0, Buffer.alloc(100_001))).remark).toContain(
    'more than the maxSize of the topic orders',
  );
  expect(losses(shard)).toEqual([]);
});

test('a topic whose group keeps up is never refused for its maxSize', async () => {
  const topics = [{ name: 'orders', queues: 1, maxBytes: MIB }];
  await using shard = await Shard.start({ replicas: 1, settings: { topics } });
  using client = await shard.connect();

  for (let sent = 0; sent < 1000; sent += 10) {
    await client.commit('fast', 'orders', 0, sent);
    await sendMany(client, 10);
  }

  expect(await firstOffset(client)).toBeGreaterThan(700);
});

test('with DropOldest, a topic at its maxSize loses its oldest messages', async () => {
  const topics = [{ name: 'orders', queues: 1, maxBytes: 100_000 }];
  await using shard = await Shard.start({
    replicas: 1,
    settings: { topics, storage: { whenFull: 'DropOldest' } },
  });
  using client = await shard.connect();

  await sendMany(client, 200);

  await expect.poll(() => firstOffset(client)).toBeGreaterThanOrEqual(176);
  expect((await client.readQueue('orders', 0)).slice(-20).map(Number)).toEqual(numbers(20, 180));
});

test('consumed messages make way for a send that is large for its volume', async () => {
  await using shard = await Shard.start({ replicas: 1, settings: { storage: { sizeBytes: 4 * MIB } } });
  using client = await shard.connect();
  const sendLarge = async () => (await client.send('orders', 0, Buffer.alloc(700_000))).remark;
  await sendMany(client, 500);
  await client.commit('fast', 'orders', 0, 500);

  await expect.poll(sendLarge).toBeUndefined();
  expect(losses(shard)).toEqual([]);
});

test('with DropOldest, sends that outrun the sweeps wait for them, and keep their order', async () => {
  const storage = { sizeBytes: 2 * MIB, whenFull: 'DropOldest' };
  await using shard = await Shard.start({ replicas: 1, settings: { storage } });
  using client = await shard.connect();

  // These are a little more than fits, so one sweep makes room for the rest.
  const answers = await Promise.all(numbers(490).map((index) => client.send('orders', 0, bodyOf(index))));

  expect(answers.map(({ remark, fields }) => remark ?? Number(fields.queueOffset))).toEqual(numbers(490));
});
