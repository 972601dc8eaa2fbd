// Consumer groups as RocketMQ 5's SDK and subscribed methods meet them, and what the operator says of them.
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, test } from 'vitest';
import { RequestCode } from '../../runtime/broker/remoting/codes.ts';
import { type ConsumerOptions, type Driver, startDriver } from '../clients/driver.ts';
import { call } from '../support/call-load.ts';
import { type Dev, sluice, startDev } from '../support/dev.ts';
import { RemotingClient } from '../support/remoting-client.ts';
import { brokerCluster, consumerGroup, rpcCluster, topic } from '../support/resources.ts';

const clusterRef = { name: 'events' };
const inline = `const seen = [];
export const note = (params) => void seen.push(params);
export const list = () => seen;`;

let folder: string;
let dev: Dev;
let driver: Driver;
const cli = (...args: string[]) => sluice([...args, '--data-dir', dev.dataDir]);
const consume = (name: string, options: Partial<ConsumerOptions> = {}) =>
  driver.consumer({ topic: name, group: name, ...options });
const conditionOf = async (name: string, type: string) =>
  (await dev.status(name)).conditions?.find((it) => it.type === type);
const conflictOf = async (group: string) =>
  (await dev.status('events')).conflicts?.find((it) => it.group === group)?.message;

async function send(name: string, drafts: { body: string; tag?: string; messageGroup?: string }[]) {
  const producer = await driver.producer({ group: name, topic: name });
  for (const draft of drafts) await producer.send(name, draft);
}

const sendTags = (name: string, bodies: string[]) =>
  send(
    name,
    bodies.map((body) => ({ body, tag: body[0] })),
  );

function declare({ shards = 1, tags = 'a' } = {}) {
  const manifests = [
    brokerCluster('events', { shards, replicasPerShard: 1 }),
    topic('spreading', { clusterRef, queues: 1 }),
    consumerGroup('mixed-push', { clusterRef }),
    consumerGroup('unordered', { clusterRef, ordered: false }),
    rpcCluster('service', {
      broker: clusterRef,
      module: { inline },
      methods: { note: { subscribe: { topic: 'notes', group: 'notes', tags } } },
      workers: { min: 1, max: 1 },
    }),
  ];
  return writeFile(join(folder, 'all.yaml'), manifests.map((it) => JSON.stringify(it)).join('\n---\n'));
}

beforeAll(async () => {
  folder = await mkdtemp(join(tmpdir(), 'sluice-groups-'));
  await declare();
  dev = await startDev({ files: [join(folder, 'all.yaml')] });
  const command = async () => [process.execPath, join(import.meta.dirname, '../clients/sdk/node-driver.ts')];
  const [{ grpc }, keys] = [await dev.endpoints('events'), await dev.credentials('events')];
  driver = await startDriver('group members', command, { nameServer: grpc, keys });
});
afterAll(async () => {
  await driver?.stop();
  await dev?.stop();
  await rm(folder, { recursive: true });
});

describe.concurrent('on one shard', () => {
  test.for(['push', 'simple'] as const)(
    '%s consumers with different filters each get their own messages, and are named',
    async (kind, { expect }) => {
      const name = `mixed-${kind}`;
      const byTag = await consume(name, { kind, tags: 'a' });
      const bySql = await consume(name, { kind, sql: "TAGS = 'b'" });

      await sendTags(name, ['a1', 'b1', 'c1', 'b2', 'a2', 'a3', 'b3']);

      await expect.poll(byTag.bodies).toEqual(['a1', 'a2', 'a3']);
      await expect.poll(bySql.bodies).toEqual(['b1', 'b2', 'b3']);
      const both =
        /^"\S+" subscribes to \S+ with the tags "a", but "\S+" subscribes to \S+ with the SQL "TAGS = 'b'"$/;
      await expect.poll(() => conflictOf(name)).toMatch(both);
      const cause = expect.stringContaining((await conflictOf(name))!);
      expect(await conditionOf('events', 'MixedSubscriptions')).toMatchObject({
        status: 'True',
        message: cause,
      });
      expect(await conditionOf('events', 'Ready')).toMatchObject({ status: 'True' });
      expect(dev.output()).toMatch(new RegExp(`SubscriptionConflict.*in the group ${name},`));
      expect((await cli('explain', 'events')).stdout.replaceAll(/\s+/g, ' ')).toEqual(cause);
      if (kind === 'push')
        await expect
          .poll(() => conditionOf(name, 'Ready'))
          .toMatchObject({ status: 'False', reason: 'SubscriptionConflict', message: cause });
    },
  );

  test('members on different topics are named, and filters that are spelled differently are not', async ({
    expect,
  }) => {
    for (const tags of ['a||b', 'b || a']) await consume('spelled', { tags });
    for (const name of ['left', 'right']) await consume(name, { group: 'split' });

    await expect.poll(() => conflictOf('split')).toMatch(/to left with .* to right with .* and not to left$/);
    expect(await conflictOf('spelled')).toBeUndefined();
  });

  test('a subscribed method keeps what was held for its next filter, and stays Ready', async ({ expect }) => {
    const seen = async () => (await call((await dev.endpoints('service')).http, 'list')).toSorted();
    await sendTags('notes', ['a1']);
    await expect.poll(seen).toEqual(['a1']);
    const [{ shards }, credentials] = [await dev.status('events'), await dev.credentials('events')];
    using other = await RemotingClient.connect(shards![0]!.address, { credentials });
    await other.heartbeat('other', 'notes', [{ topic: 'notes', subString: 'b' }]);

    await sendTags('notes', ['b1', 'b2', 'a2']);
    await expect.poll(seen).toEqual(['a1', 'a2']);
    await expect.poll(() => conflictOf('notes')).toContain('"other"');
    expect(await conditionOf('service', 'Ready')).toMatchObject({ status: 'True' });

    await declare({ tags: 'b' });
    await expect.poll(seen).toEqual(['a1', 'a2', 'b1', 'b2']);
    await expect.poll(() => conflictOf('notes')).toMatch(/has left lately, and subscribed .* the tags "a"/);
    await expect.poll(() => conflictOf('notes'), { timeout: 70_000 }).toBeUndefined();
    await expect.poll(dev.output).toMatch(/FilterDropped.*the group notes now skips/);
  });

  test.for([
    ['push', 'undeclared-push', false],
    ['simple', 'undeclared-simple', false],
    ['push', 'unordered', true],
  ] as const)(
    'a %s consumer of the group %s passes a failed message of its message group: %s',
    async ([kind, name, passes], { expect }) => {
      const grouped = ['fail a1', 'a2', 'b1', 'b2'].map((body) => ({ body, messageGroup: body.at(-2) }));
      const plain = ['fail', ...Array.from({ length: 8 }, (_, at) => `plain ${at}`)].map((body) => ({
        body,
      }));
      await send(name, [...grouped, ...plain]);

      const { bodies } = await consume(name, { kind });

      const expected = [...grouped, ...plain]
        .map(({ body }) => body)
        .filter((body) => passes || body !== 'a2');
      await expect.poll(() => [...new Set(bodies())]).toEqual(expected.toSorted());
    },
  );
});

test("an offline group starts a new shard's queues from their first messages, and a later group does not", async ({
  expect,
}) => {
  const credentials = await dev.credentials('events', 'adminCredentials');
  const connect = async (shard: number) =>
    RemotingClient.connect((await dev.status('events')).shards![shard]!.address, { credentials });
  using old = await connect(0);
  await old.commit('offline', 'spreading', 0, 0);

  await declare({ shards: 2, tags: 'b' });
  await expect.poll(async () => (await dev.status('events')).shards![1]?.master).toBeDefined();

  using added = await connect(1);
  await expect.poll(async () => (await added.send('spreading', 0, 'first')).code).toBe(0);
  const start = (consumerGroup: string) =>
    added.offset(RequestCode.queryOffset, 'spreading', 0, { consumerGroup, setZeroIfNotFound: false });
  expect(await start('offline')).toBe(0);
  await expect.poll(() => start('later')).toBeNaN();
  expect(await start('offline')).toBe(0);
  const { body } = await added.request(RequestCode.groupsOfTopic, { topic: 'spreading' });
  expect(JSON.parse(String(body)).groupList).toEqual(['offline']);
  await expect.poll((await consume('spreading', { group: 'offline' })).bodies).toEqual(['first']);
});
