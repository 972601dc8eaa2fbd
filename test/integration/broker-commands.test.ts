import { spawn } from 'node:child_process';
import { deflateSync } from 'node:zlib';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { RequestCode } from '../../runtime/broker/remoting/codes.ts';
import { CLI, type Dev, sluice, startDev } from '../support/dev.ts';
import { RemotingClient, logOffsetOf } from '../support/remoting-client.ts';

const secret = (name, accessKey) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name },
  stringData: { accessKey, secretKey: 'kept from before\n' },
});
const cluster = (spec) => ({
  apiVersion: 'sluice.dev/v1alpha1',
  kind: 'BrokerCluster',
  metadata: { name: 'events' },
  spec: { replicasPerShard: 1, ...spec },
});
let dev: Dev;

beforeAll(async () => {
  const users = [{ secretName: 'shop', publish: ['shop-*'] }];
  dev = await startDev({
    manifests: [secret('shop', 'RocketMQ\n'), cluster({ shards: 2, auth: { users } })],
  });
});
afterAll(() => dev.stop());

const run = (args, input?) => sluice([...args, '--data-dir', dev.dataDir], input);
const tail = async (topic, ...more) => {
  const { stdout } = await run([
    'tail',
    'events',
    topic,
    '--from',
    'first',
    '--no-follow',
    '-o',
    'json',
    ...more,
  ]);
  return stdout
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));
};
const connect = async (shard, credentials?) =>
  RemotingClient.connect((await dev.status('events')).shards[shard].address, {
    credentials: credentials ?? (await dev.credentials('events')),
  });
const brokersOf = async (client, topic) => {
  const { body } = await client.request(RequestCode.route, { topic, acceptStandardJsonOnly: true });
  return JSON.parse(body.toString()).queueDatas.map(({ brokerName }) => brokerName);
};

test('a user keeps the key that it had, with the rights of the manifest', async () => {
  using shop = await connect(0, { accessKey: 'RocketMQ', secretKey: 'kept from before' });

  expect([(await shop.send('shop-eu', 0, '')).code, (await shop.send('bank', 0, '')).code]).toEqual([0, 16]);
});

test('each shard has the routes of the other, at once and while it is frozen', async () => {
  using first = await connect(0);
  using second = await connect(1);
  // Lookups do not wait for a shard that was silent while it started, until it has answered once.
  await second.send('greeting', 0, '');
  await expect.poll(() => brokersOf(first, 'greeting')).toEqual(['events-broker-1']);
  await second.send('lopsided', 0, '');
  expect(await brokersOf(first, 'lopsided')).toEqual(['events-broker-1']);
  const { pid } = (await dev.ps()).find(({ name }) => name === 'events-broker-1-0');

  process.kill(pid, 'SIGSTOP');
  onTestFinished(() => void process.kill(pid, 'SIGCONT'));
  await first.send('lopsided', 0, '');

  expect(await brokersOf(first, 'lopsided')).toEqual(['events-broker-0', 'events-broker-1']);
});

test('send takes a body, a file, or lines as an editor saves them, and tail gives them back from every shard', async () => {
  await run([
    'send',
    'events',
    'notes',
    'größe',
    '--shard',
    '0',
    '--tag',
    'a',
    '--key',
    'k',
    '-p',
    'by=me=you',
  ]);
  await run(['send', 'events', 'notes', '--shard', '1'], 'two\nlines\n');
  const { stdout } = await run(
    ['send', 'events', 'notes', '--lines', '--queue', '1'],
    '\ufeffone\r\n\r\ntwo',
  );

  expect(stdout).toMatch(/^(\w{32} events-broker-\d queue 1 offset \d\n){2}$/);
  expect((await tail('notes')).map(({ body }) => String(body)).sort()).toEqual([
    'größe',
    'one',
    'two',
    'two\nlines\n',
  ]);
  expect(await tail('notes', '--tags', 'a')).toMatchObject([
    { properties: { TAGS: 'a', KEYS: 'k', by: 'me=you' } },
  ]);
});

test('tail inflates bodies, and keeps bytes and escape codes off the terminal', async () => {
  using client = await connect(0);
  await client.send('odd', 0, deflateSync('packed'), { f: 1 });
  await client.send('odd', 0, Buffer.from([0xff, 0]));
  await client.send('odd', 0, '\u001b[2Jclear');

  const { stdout } = await run(['tail', 'events', 'odd', '--from', '1h', '--count', '3']);

  expect(stdout.replaceAll(/^\S+ \S+ /gm, '')).toBe('packed\n(2 bytes that are not text)\n\\u001b[2Jclear\n');
});

test('tail waits for a topic, and goes on through a restart of its master', async () => {
  const child = spawn(process.execPath, [CLI, 'tail', 'events', 'live', '--data-dir', dev.dataDir]);
  onTestFinished(() => void child.kill());
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (output += text));
  await expect.poll(() => output).toContain('waiting for it');
  await run(['send', 'events', 'live', 'before', '--shard', '0', '--delay', '200ms']);
  await expect.poll(() => output).toContain('before');

  await run(['restart', 'events']);
  await run(['send', 'events', 'live', 'after', '--shard', '0']);

  await expect.poll(() => output.match(/ (before|after)$/gm)).toEqual([' before', ' after']);
});

test("redrive gives each dead letter of every shard back to its group's retry topic, once", async () => {
  for (const shard of [0, 1, 1]) {
    using client = await connect(shard);
    const offset = logOffsetOf(await client.send('failing', 0, `from ${shard}`));
    await client.request(RequestCode.sendBack, { group: 'picky', offset, delayLevel: -1 });
  }
  const redrive = async (...more) => (await run(['redrive', 'events', 'picky', ...more])).stdout;

  expect(await redrive('--dry-run')).toMatch(
    /^picky has 3 dead letters to redrive\n( {2}.*\(Requested\)\n){3}$/,
  );
  expect(await redrive('--count', '2')).toBe('redrove 2 dead letters to picky; 1 are left\n');
  expect(await redrive()).toContain('redrove 1 ');
  expect(await redrive()).toContain('redrove 0 ');
  expect(await tail('%RETRY%picky')).toMatchObject(
    Array.from({ length: 3 }, () => ({ reconsumeTimes: 0, properties: { RETRY_TOPIC: 'failing' } })),
  );
});

test.each([
  { args: ['send', 'events', 'a b', 'x'], error: /the topic name "a b" must be/ },
  { args: ['send', 'events', 'notes', 'x', '--delay', '5'], error: /--delay: write a duration/ },
  {
    args: ['send', 'events', 'notes', 'x', '--shard', '7'],
    error: /the shards are events-broker-0, events-broker-1/,
  },
  { args: ['send', 'events', 'notes'], error: /the body is empty/ },
  { args: ['tail', 'events', 'absent', '--no-follow'], error: /"absent" does not exist/ },
  { args: ['tail', 'events', 'notes', '--from', 'yesterday'], error: /--from: write first, end/ },
  { args: ['redrive', 'events', 'nobody'], error: /"nobody" does not exist/ },
])('$args fails with its cause', async ({ args, error }) => {
  expect(await run(args)).toEqual({ code: 1, stdout: '', stderr: expect.stringMatching(error) });
});

test('a missing Secret stalls the cluster by name, and shuts out no other user', async () => {
  await using broken = await startDev({
    manifests: [cluster({ auth: { users: [{ secretName: 'absent' }] } })],
    waitForReady: false,
  });
  const ready = async () => (await broken.status('events')).conditions.find(({ type }) => type === 'Ready');
  await expect.poll(async () => (await broken.status('events')).readyMembers).toBe('1/1');

  using client = await RemotingClient.connect((await broken.endpoints('events')).nameServer, {
    credentials: await broken.credentials('events'),
  });

  expect(await ready()).toMatchObject({
    reason: 'SecretNotFound',
    message: expect.stringContaining('"absent"'),
  });
  expect((await client.send('orders', 0, '')).code).toBe(0);
});

test('a filling volume raises a condition that names its holder', async () => {
  await using small = await startDev({ manifests: [cluster({ storage: { size: '1Mi' } })] });

  await sluice(
    ['send', 'events', 'unread', '--lines', '--data-dir', small.dataDir],
    `${'x'.repeat(8000)}\n`.repeat(90),
  );

  await expect
    .poll(async () => (await small.status('events')).conditions)
    .toContainEqual(
      expect.objectContaining({
        type: 'StoragePressure',
        status: 'True',
        message: expect.stringContaining('topic unread has no consumer group'),
      }),
    );
});
