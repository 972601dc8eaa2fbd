import { expect, test } from 'vitest';
import { toProperties } from '../support/remoting-client.ts';
import { Shard } from '../support/shard.ts';
import type { Pod } from '../support/pod.ts';

const ORDERS = [{ topic: 'orders', subString: '*' }];

/** The series of topics, groups, users and tenants, without the prefix and the quotes. */
async function scrape(pod: Pod): Promise<Record<string, number>> {
  const { text } = await pod.probe('/metrics');
  const series = text.matchAll(/^sluice_((?:topic|group|user|tenant)_\S+) (\S+)$/gm);
  return Object.fromEntries(series.map(([, name, value]) => [name!.replaceAll('"', ''), Number(value)]));
}

test('the master serves its topics, groups, users and quotas, and the next master takes over', async () => {
  const grants = { publish: ['*'], subscribe: ['*'], administer: [] };
  const users = [
    { name: 'client', ...grants, tenant: 'shop', groups: ['*'], quota: { publishBytesPerSecond: 5e6 } },
  ];
  const shop = { name: 'shop', topics: ['orders'], groups: ['shop-*'], publish: [], subscribe: [] };
  const tenants = [{ ...shop, quota: { consumeBytesPerSecond: 7e6 }, storageBytes: 9e8 }];
  await using shard = await Shard.start({ settings: { auth: { users, tenants } } });
  using client = await shard.connect();
  await client.heartbeat('a', 'shop-pulling', ORDERS);
  await client.heartbeat('b', 'shop-new', ORDERS);
  await client.heartbeat('c', 'shop-all', ORDERS, 'BROADCASTING');
  const sentAt = Date.now();
  for (let sent = 0; sent < 5; sent++) await client.send('orders', 0, Buffer.alloc(1000));
  for (const consumerGroup of ['shop-pulling', 'shop-all'])
    await client.pull('orders', 0, 0, { consumerGroup });
  await client.commit('shop-pulling', 'orders', 0, 3);
  const retry = (reconsumeTimes: number) =>
    client.send('%RETRY%shop-pulling', 0, 'again', {
      j: reconsumeTimes,
      i: toProperties({ RETRY_TOPIC: 'orders' }),
    });
  expect([await retry(1), await retry(99)]).toMatchObject([{ code: 0 }, { code: 0 }]);

  const ofShard = {
    'topic_stored_messages{topic=orders,tenant=shop}': 5,
    'group_lag_messages{group=shop-pulling,topic=orders,tenant=shop}': 2,
    'group_lag_messages{group=shop-pulling,topic=%RETRY%shop-pulling,tenant=shop}': 1,
    'group_lag_messages{group=shop-new,topic=orders,tenant=shop}': 5,
    'group_dead_letters{group=shop-pulling,tenant=shop}': 1,
    'group_dead_letters{group=shop-new,tenant=shop}': 0,
    'user_publish_quota_bytes_per_second{user=client,tenant=shop}': 5e6,
    'tenant_consume_quota_bytes_per_second{tenant=shop}': 7e6,
    'tenant_storage_quota_bytes{tenant=shop}': 9e8,
  };
  const first = shard.master;
  await expect
    .poll(() => scrape(first))
    .toMatchObject({
      ...ofShard,
      'topic_published_messages_total{topic=orders,tenant=shop}': 5,
      'group_delivered_messages_total{group=shop-pulling,topic=orders,tenant=shop}': 5,
      'group_delivered_messages_total{group=shop-all,topic=orders,tenant=shop}': 5,
      'group_consumers{group=shop-pulling,tenant=shop}': 1,
      'user_refused_sends_total{user=client,tenant=shop}': 0,
    });
  const series = await scrape(first);
  const age = 'group_oldest_message_age_seconds{group=shop-new,topic=orders,tenant=shop}';
  expect(series[age]).toBeLessThan((Date.now() - sentAt) / 1000 + 1);
  expect(series['topic_published_bytes_total{topic=orders,tenant=shop}']).toBeGreaterThan(5000);
  expect(series['user_consumed_bytes_total{user=client,tenant=shop}']).toBeGreaterThan(10_000);
  expect(Object.keys(series).filter((it) => /lag.*shop-all/.test(it))).toEqual([]);
  await expect.poll(async () => (await scrape(first))[age]).toBeGreaterThan(series[age]!);
  expect(await Promise.all(shard.followers.map(scrape))).toEqual([{}, {}]);

  const handOver = async (to: Pod) => {
    const { epoch } = shard.record!;
    await shard.master.command({ name: 'stepDown', to: to.name, isLeaving: false });
    await shard.awaitMasterAfter(epoch);
  };
  await handOver(shard.followers[0]!);
  await expect.poll(() => scrape(shard.master)).toMatchObject(ofShard);
  await expect.poll(() => scrape(first)).toEqual({});

  await handOver(first);
  await client.send('orders', 0, 'one more');
  await expect
    .poll(() => scrape(first))
    .toMatchObject({ 'topic_published_messages_total{topic=orders,tenant=shop}': 6 });
});

test("only a group's own member is told its lag, and a master with no quorum says nothing", async () => {
  await using shard = await Shard.start({ replicas: 2 });
  using client = await shard.connect();
  await client.heartbeat('mine', 'billing', ORDERS);
  await client.heartbeat('theirs', 'audit', ORDERS);
  for (const queueId of [0, 0, 1]) await client.send('orders', queueId, 'x');
  await client.commit('billing', 'orders', 0, 1);
  const consumers = ['billing', 'audit', 'none'].map((group) => ({
    group,
    topic: 'orders',
    clientId: 'mine',
  }));

  expect(await shard.master.command({ name: 'lags', consumers })).toEqual([
    { arrived: 3, unconsumed: 2, waiting: 2 },
    null,
    null,
  ]);
  expect(await scrape(shard.master)).not.toEqual({});

  shard.operatorAway = true;
  await shard.followers[0]!.stop();
  await expect.poll(() => scrape(shard.master)).toEqual({});
  expect(await shard.master.command({ name: 'lags', consumers })).toBeUndefined();
});
