// Filters, starting points and retry limits of consumer groups, as remoting consumers meet them.
import { once } from 'node:events';
import { afterAll, beforeAll, describe, expect as expectHere, test } from 'vitest';
import { RequestCode, ResponseCode } from '../../runtime/broker/remoting/codes.ts';
import { type RemotingClient, logOffsetOf, toProperties } from '../support/remoting-client.ts';
import { Shard } from '../support/shard.ts';

const sendTags = async (client: RemotingClient, topic: string, tags: string) => {
  for (const tag of tags) await client.send(topic, 0, tag, { i: toProperties({ TAGS: tag }) });
};
const tags = (topic: string, subString: string) => ({ topic, subString, subVersion: 1 });
/** The bodies that one pull gives, and the offset that it moves its consumer to. */
async function pull(client: RemotingClient, group: string, offset: number, values = {}, topic = group) {
  const { messages, nextOffset } = await client.pull(topic, 0, offset, { consumerGroup: group, ...values });
  return [messages.map(({ body }) => String(body)).join(''), nextOffset];
}

describe.concurrent('on one master', () => {
  let shard: Shard;
  beforeAll(async () => {
    const declared = { isOrdered: false, overridesClients: true };
    const groups = [
      { name: 'few', maxRetries: 1, ...declared },
      { name: 'many', maxRetries: 20, ...declared },
      { name: 'orderly', maxRetries: 3, ...declared },
      { name: 'unsaid', maxRetries: 16, isOrdered: false },
    ];
    shard = await Shard.start({ replicas: 1, settings: { groups } });
  });
  afterAll(() => shard?.stop());

  test.for([
    ['tags', { subString: 'b' }],
    ['sql', { subString: "TAGS = 'b'", expressionType: 'SQL92' }],
  ] as const)(
    "a pull stops at what another member's %s wants, until that member changes its filter",
    async ([name, filter], { expect }) => {
      using first = await shard.connect();
      using second = await shard.connect();
      await sendTags(first, name, 'acbab');
      await first.heartbeat('first', name, [tags(name, 'a')]);
      await second.heartbeat('second', name, [{ topic: name, ...filter }]);

      expect(await pull(first, name, 0)).toEqual(['a', 2]);
      expect(await pull(first, name, 2)).toEqual(['', 2]);
      expect(await pull(first, name, 2, { subVersion: 2 })).toEqual(['', 2]);
      expect(await pull(first, name, 2, { sysFlag: 4, subscription: 'a' })).toEqual(['', 2]);
      expect(await pull(second, name, 2)).toEqual(['b', 3]);

      await first.heartbeat('first', name, [{ topic: name, ...filter }]);
      expect(await pull(second, name, 2)).toEqual(['bb', 5]);
    },
  );

  test('messages wait for a member that restarts', async ({ expect }) => {
    using first = await shard.connect();
    using second = await shard.connect();
    await sendTags(first, 'restarting', 'bab');
    await first.heartbeat('first', 'restarting', [tags('restarting', 'a')]);
    await second.heartbeat('second', 'restarting', [tags('restarting', 'b')]);

    first.socket.destroy();
    await expect.poll(() => second.members('restarting')).toEqual(['second']);

    expect(await pull(second, 'restarting', 0)).toEqual(['b', 1]);
    using restarted = await shard.connect();
    await restarted.heartbeat('restarted', 'restarting', [tags('restarting', 'a')]);
    expect(await pull(restarted, 'restarting', 1)).toEqual(['a', 2]);
  });

  test.for([
    ['b', 'all-away'],
    ['*', 'all-away-wide'],
  ] as const)(
    'when all members restart, the first one back leaves the messages of one with the tags %s',
    async ([other, name], { expect }) => {
      using first = await shard.connect();
      using second = await shard.connect();
      await sendTags(first, name, 'aba');
      await first.heartbeat('first', name, [tags(name, 'a')]);
      await second.heartbeat('second', name, [tags(name, other)]);
      await first.request(RequestCode.unregister, { clientID: 'first', consumerGroup: name });
      await second.request(RequestCode.unregister, { clientID: 'second', consumerGroup: name });
      // The master forgets an empty group at its next tick, which comes before two more reports.
      for (const _ of [1, 2]) await once(shard.master, 'report');

      await first.heartbeat('restarted', name, [tags(name, 'a')]);

      expect(await pull(first, name, 0)).toEqual(['a', 1]);
    },
  );

  test('a pull that was waiting heeds a member that has joined since', async ({ expect }) => {
    using first = await shard.connect();
    using second = await shard.connect();
    await sendTags(first, 'waiting', 'a');
    await first.heartbeat('first', 'waiting', [tags('waiting', 'a')]);
    const waiting = pull(first, 'waiting', 1, { sysFlag: 2, suspendTimeoutMillis: 20_000 });
    await first.members('waiting');

    await second.heartbeat('second', 'waiting', [tags('waiting', 'b')]);
    await sendTags(second, 'waiting', 'b');

    expect(await waiting).toEqual(['', 1]);
  });

  test.for([
    ['spelled', 'CLUSTERING', ' c || a'],
    ['broadcast', 'BROADCASTING', 'b'],
  ] as const)('nothing is held between %s filters', async ([name, model, other], { expect }) => {
    using first = await shard.connect();
    using second = await shard.connect();
    await sendTags(first, name, 'abc');
    await first.heartbeat('first', name, [tags(name, 'a||c')], model);
    await second.heartbeat('second', name, [tags(name, other)], model);

    expect(await pull(first, name, 0)).toEqual(['ac', 3]);
  });

  test('pull consumers that list `*` go by the filters of their pulls', async ({ expect }) => {
    using first = await shard.connect();
    using second = await shard.connect();
    await sendTags(first, 'manual', 'aba');
    const subscriptionDataSet = [{ topic: 'manual', subString: '*', subVersion: 0 }];
    const consumerDataSet = [{ groupName: 'manual', consumeType: 'CONSUME_ACTIVELY', subscriptionDataSet }];
    for (const [clientID, client] of Object.entries({ first, second }))
      await client.request(RequestCode.heartbeat, {}, JSON.stringify({ clientID, consumerDataSet }));
    const asking = (subscription: string) => ({ sysFlag: 4, subscription });

    expect(await pull(first, 'manual', 0, asking('a'))).toEqual(['aa', 3]);
    expect(await pull(second, 'manual', 1, asking('b'))).toEqual(['b', 2]);
  });

  test('a retry waits for a member that subscribes to its topic', async ({ expect }) => {
    using first = await shard.connect();
    using second = await shard.connect();
    await first.heartbeat('first', 'split', [tags('left', '*'), tags('%RETRY%split', '*')]);
    await second.heartbeat('second', 'split', [tags('right', '*'), tags('%RETRY%split', '*')]);
    await first.send('%RETRY%split', 0, 'again', { i: toProperties({ RETRY_TOPIC: 'left' }) });

    expect(await pull(second, 'split', 0, {}, '%RETRY%split')).toEqual(['', 0]);
    expect(await pull(first, 'split', 0, {}, '%RETRY%split')).toEqual(['again', 1]);
  });

  test('the groups on a topic start an added queue from its first message, and later ones do not', async ({
    expect,
  }) => {
    using admin = await shard.connectAdmin();
    const resize = (queues: number) =>
      admin.request(RequestCode.updateTopic, {
        topic: 'growing',
        readQueueNums: queues,
        writeQueueNums: queues,
        perm: 6,
      });
    const start = (consumerGroup: string, queueId: number) =>
      admin.offset(RequestCode.queryOffset, 'growing', queueId, { consumerGroup, setZeroIfNotFound: false });
    await resize(1);
    await admin.commit('committing', 'growing', 0, 0);
    await admin.heartbeat('gone', 'subscribed', [tags('growing', '*')]);
    await admin.request(RequestCode.unregister, { clientID: 'gone', consumerGroup: 'subscribed' });

    await resize(3);
    await admin.send('growing', 2, 'first');
    await admin.commit('later', 'growing', 0, 0);

    expect([await start('committing', 2), await start('subscribed', 2)]).toEqual([0, 0]);
    expect([await start('subscribed', 0), await start('later', 2)]).toEqual([NaN, NaN]);
  });

  test.for([
    ['few', 16, 1],
    ['many', 16, 20],
    ['many', 2, 20],
    ['unsaid', 2, 2],
    ['undeclared', 30, 30],
  ] as const)(
    'the group %s, whose client names %d retries, has %d',
    async ([group, asked, limit], { expect }) => {
      using client = await shard.connect();
      const topic = `failing-${group}-${asked}`;
      await client.heartbeat(topic, group);
      for (const retries of [limit - 1, limit]) {
        const offset = logOffsetOf(await client.send(topic, 0, `${topic} back ${retries}`, { j: retries }));
        await client.request(RequestCode.sendBack, {
          group,
          offset,
          delayLevel: 18,
          maxReconsumeTimes: asked,
        });
        await client.send(`%RETRY%${group}`, 0, `${topic} sent ${retries}`, { j: retries + 1, l: asked });
      }

      const dead = (await client.readQueue(`%DLQ%${group}`, 0)).filter((it) => it.startsWith(`${topic} `));
      expect(dead).toEqual([`${topic} back ${limit}`, `${topic} sent ${limit}`]);
    },
  );

  test('an orderly consumer that gives up early is told to try again', async ({ expect }) => {
    using client = await shard.connect();
    await client.lock('one', 'orderly', 'orders', [0]);
    const giveUp = async (tries: number) =>
      (await client.send('%RETRY%orderly', 0, `after ${tries}`, { j: tries, l: 1 })).code;

    expect([await giveUp(3), await giveUp(4)]).toEqual([ResponseCode.invalidParameter, 0]);
    expect(await client.readQueue('%DLQ%orderly', 0)).toEqual(['after 4']);
  });

  test('only groups that share a topic have backlogs, and the redrive group is not listed', async ({
    expect,
  }) => {
    using admin = await shard.connectAdmin();
    const bury = async () => {
      const offset = logOffsetOf(await admin.send('buried', 0, 'poison'));
      await admin.request(RequestCode.sendBack, { group: 'burying', offset, delayLevel: -1 });
    };
    await bury();
    await shard.master.command({ name: 'redrive', group: 'burying', maxCount: 10 });
    await bury();
    for (const group of ['burying', 'TOOLS_CONSUMER', 'moved', 'casting'])
      await admin.commit(group, 'buried', 0, 0);
    await admin.heartbeat('one', 'casting', [tags('buried', '*')], 'BROADCASTING');
    for (const topic of ['buried', 'elsewhere']) await admin.heartbeat('one', 'moved', [tags(topic, '*')]);

    const backlogs = (await shard.master.command({ name: 'backlogs' })) as { group: string; topic: string }[];

    expect(backlogs.filter(({ topic }) => /^buried|^%DLQ%burying/.test(topic))).toMatchObject([
      { group: 'burying' },
    ]);
    const listed = await admin.request(RequestCode.allGroupConfigs);
    expect(String(listed.body)).toContain('burying');
    const ofTopic = await admin.request(RequestCode.groupsOfTopic, { topic: '%DLQ%burying' });
    expect(String(listed.body) + String(ofTopic.body)).not.toContain('SLUICE_REDRIVE');
    expect((await admin.commit('SLUICE_REDRIVE', '%DLQ%burying', 0, 2)).remark).toContain('is reserved');
  });
});

test('filters outlive masters, retention and restarts, and heartbeats write no record', async () => {
  const expect = expectHere;
  const settings = {
    replication: { minInSync: 1 },
    topics: [{ name: 'orders', queues: 8, retentionMs: 1000 }],
  };
  await using shard = await Shard.start({ replicas: 2, settings });
  using first = await shard.connect();
  using second = await shard.connect();
  using third = await shard.connect();
  const beat = async (subVersion: number) => {
    await first.heartbeat('first', 'mixed', [{ ...tags('orders', 'a'), subVersion }]);
    await second.heartbeat('second', 'mixed', [{ ...tags('orders', 'a || b'), subVersion }]);
    await third.heartbeat('third', 'alone', [{ ...tags('orders', 'b'), subVersion }]);
  };
  const logEnd = async () =>
    ((await shard.master.command({ name: 'position' })) as { endOffset: number }).endOffset;
  await beat(1);
  await sendTags(first, 'orders', 'x');
  await expect.poll(() => first.offset(RequestCode.minOffset, 'orders', 0)).toBe(1);
  const before = await logEnd();
  await beat(2);
  expect(await logEnd()).toBe(before);
  shard.configure({ topics: [{ name: 'orders', queues: 8 }] });
  await sendTags(first, 'orders', 'acba');

  for (const change of [() => shard.restartAll(), () => shard.killMaster()]) {
    await change();
    using client = await shard.connect();
    expect(await pull(client, 'alone', 1, {}, 'orders')).toEqual(['b', 5]);
    expect(await pull(client, 'mixed', 1, {}, 'orders')).toEqual(['a', 3]);
    // A consumer that has subscribed anew checks the tags itself.
    expect(await pull(client, 'alone', 1, { subVersion: 3 }, 'orders')).toEqual(['acba', 5]);
    await expect.poll(() => shard.record!.inSync.length + shard.pods.size).toBe(2 * shard.pods.size);
  }
});
