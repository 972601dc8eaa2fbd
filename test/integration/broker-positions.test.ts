import { afterAll, beforeAll, expect, test } from 'vitest';
import { RequestCode, ResponseCode } from '../../runtime/broker/remoting/codes.ts';
import { Shard } from '../support/shard.ts';

let shard: Shard;
beforeAll(async () => {
  shard = await Shard.start({ replicas: 1 });
});
afterAll(() => shard.stop());

async function fill(topic) {
  const client = await shard.connect();
  for (const body of 'abc') await client.send(topic, 0, body);
  return client;
}

async function movedTo(client, ...pull) {
  const { code, nextOffset } = await client.pull(...pull);
  expect(code).toBe(ResponseCode.pullOffsetMoved);
  return nextOffset;
}

test('a reader outside a queue is sent to its nearer end, as in RocketMQ', async () => {
  using client = await fill('plain');

  for (const offset of [4, 1000, '9223372036854775807'])
    expect(await movedTo(client, 'plain', 0, offset)).toBe(3);
  expect(await movedTo(client, 'plain', 0, -1)).toBe(0);
  expect(await movedTo(client, 'plain', 1, 5)).toBe(0);
});

test("a reader past the end goes on from its group's offset", async () => {
  using client = await fill('committed');
  await client.commit('readers', 'committed', 0, 1);

  expect(await movedTo(client, 'committed', 0, 4)).toBe(1);
});

test.for(['BROADCASTING', 'CLUSTERING'])(
  "a %s push consumer that brings another cluster's offset skips nothing",
  async (model) => {
    using client = await fill(model);
    await client.heartbeat('moved', model, [{ topic: model, subString: '*' }], model);

    expect(await movedTo(client, model, 0, 50_000, { consumerGroup: model })).toBe(0);
    expect(await movedTo(client, model, 0, 4, { consumerGroup: model })).toBe(3);
  },
);

test('a reader past the end of a topic that was made anew skips nothing, whatever restarts lie between', async () => {
  using _old = await fill('remade');
  using admin = await shard.connectAdmin();
  await admin.request(RequestCode.deleteTopic, { topic: 'remade' });
  await shard.restartAll();

  using client = await fill('remade');

  expect(await movedTo(client, 'remade', 0, 4)).toBe(0);
});

test('a pull that is held when its topic is deleted goes to the start, so it skips nothing of a successor', async () => {
  using client = await fill('held');
  using admin = await shard.connectAdmin();
  const pulled = async () => {
    const { body } = await admin.request(RequestCode.consumeStats, {
      consumerGroup: 'readers',
      topic: 'held',
    });
    return Math.max(0, ...[...String(body).matchAll(/"pullOffset":(\d+)/g)].map((match) => Number(match[1])));
  };
  await client.commit('readers', 'held', 0, 1);
  const held = movedTo(client, 'held', 0, 3, { sysFlag: 2, suspendTimeoutMillis: 15_000 });
  await expect.poll(pulled).toBe(3);

  await admin.request(RequestCode.deleteTopic, { topic: 'held' });
  using _successor = await fill('held');

  expect(await held).toBe(0);
  await client.commit('readers', 'held', 0, 1);
  expect(await pulled()).toBe(1);
});
