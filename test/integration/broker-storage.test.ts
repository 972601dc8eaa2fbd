import { cp, readdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { RequestCode } from '../../runtime/broker/remoting/codes.ts';
import { numbers, sendMany } from '../support/filling.ts';
import { toProperties } from '../support/remoting-client.ts';
import { Shard } from '../support/shard.ts';

const segmentsOf = async (shard, name) =>
  (await readdir(join(shard.dataDir(name), 'log'))).map((file) => join(shard.dataDir(name), 'log', file));
const digestOf = async (shard, name) =>
  Buffer.concat(await Promise.all((await segmentsOf(shard, name)).map((path) => readFile(path)))).toString(
    'base64',
  );
const rot = async (path) => writeFile(path, (await readFile(path)).fill(7, 9000, 14_000));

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
