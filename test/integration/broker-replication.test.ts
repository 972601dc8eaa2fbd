import { readdir, readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { RequestCode, ResponseCode } from '../../runtime/broker/remoting/codes.ts';
import { MAX_CLIENT_HEADER_BYTES } from '../../runtime/broker/remoting/frame.ts';
import { Shard } from '../support/shard.ts';

const numbered = (count) => Array.from({ length: count }, (_, index) => String(index).padEnd(1000));
const inSync = (shard) => shard.record.inSync.map(({ name }) => name);

async function sendAll(shard, bodies, pod = shard.master) {
  using client = await shard.connect(pod);
  const answers = await Promise.all(bodies.map((body) => client.send('orders', 0, body)));
  expect(answers.filter(({ code }) => code !== 0)).toEqual([]);
}

async function readAll(shard) {
  using client = await shard.connect();
  return await client.readQueue('orders', 0);
}

async function logOf(shard, name) {
  const folder = join(shard.dataDir(name), 'log');
  const files = await Promise.all((await readdir(folder)).map((file) => readFile(join(folder, file))));
  return Buffer.concat(files).toString('base64');
}

test('messages and offsets survive kill -9 of every member at once', async () => {
  await using shard = await Shard.start();
  const offset = { topic: 'orders', queueId: 0, consumerGroup: 'billing', commitOffset: 42 };
  await sendAll(shard, numbered(1000));
  using before = await shard.connect();
  await before.request(RequestCode.commitOffset, offset);

  await shard.restartAll();

  using after = await shard.connect();
  expect(await readAll(shard)).toEqual(numbered(1000));
  expect((await after.request(RequestCode.queryOffset, offset)).fields.offset).toBe('42');
});

test('a follower forwards to the master, and holds a send through an election', async () => {
  await using shard = await Shard.start({ settings: { replication: { timeoutMs: 20_000 } } });
  using client = await shard.connect(shard.followers[1]);
  expect((await client.send('orders', 0, 'before')).code).toBe(0);

  shard.operatorAway = true;
  await shard.master.stop();
  const held = client.send('orders', 0, 'during');
  await client.route('orders');
  shard.operatorAway = false;

  expect((await held).code).toBe(0);
  expect(await client.readQueue('orders', 0)).toEqual(['before', 'during']);
});

const EMPTY_ENTRY = Buffer.from([0, 0, 0, 22, ...Array(18).fill(0)]);
const sendBatch = (client, count) =>
  client.send('orders', 0, Buffer.alloc(count * EMPTY_ENTRY.length, EMPTY_ENTRY), { m: true });

test("a batch whose answer is larger than a request's header may be is forwarded and stored once", async () => {
  await using shard = await Shard.start();
  using client = await shard.connect(shard.followers[0]);

  const { fields } = await sendBatch(client, 33_000);

  expect(fields.msgId.length).toBeGreaterThan(MAX_CLIENT_HEADER_BYTES);
  expect(await readAll(shard)).toHaveLength(33_000);
});

test('the largest batch is stored with an id for each message, and a larger one is refused', async () => {
  await using shard = await Shard.start({ replicas: 1, settings: { replication: { timeoutMs: 30_000 } } });
  using client = await shard.connect();
  const most = 65_536;

  const { fields } = await sendBatch(client, most);

  expect(new Set(fields.msgId.split(',')).size).toBe(most);
  expect((await sendBatch(client, most + 1)).remark).toContain(`at most ${most} messages`);
  expect(await client.offset(RequestCode.maxOffset, 'orders', 0)).toBe(most);
});

test('a pull that outlives its master does not commit its old offset again', async () => {
  await using shard = await Shard.start();
  using client = await shard.connect(shard.followers[1]);
  const queue = { topic: 'orders', queueId: 0, consumerGroup: 'readers' };
  await sendAll(shard, numbered(140));
  const held = client.pull('orders', 0, 140, { sysFlag: 3, commitOffset: 10, suspendTimeoutMillis: 20_000 });
  await client.request(RequestCode.commitOffset, { ...queue, commitOffset: 140 });
  const { epoch } = shard.record!;

  await shard.master.stop();
  await shard.awaitMasterAfter(epoch);

  expect(await held).toMatchObject({ code: ResponseCode.pullRetryImmediately, nextOffset: 140 });
  expect((await client.request(RequestCode.queryOffset, queue)).fields.offset).toBe('140');
});

test.each([1, 2])(
  'a large message that wakes many consumers takes bounded memory, on %d IO threads',
  async (ioThreads) => {
    await using shard = await Shard.start({ sizes: { ioThreads } });
    using clients = new DisposableStack();
    const pulls = [];
    for (let count = 0; count < 200; count++) {
      const client = clients.use(await shard.connect());
      pulls.push(
        client
          .pull('orders', 0, 0, { sysFlag: 2, suspendTimeoutMillis: 25_000 })
          .then(({ messages }) => messages.length),
      );
      await client.route('orders');
    }

    await sendAll(shard, ['x'.repeat(4 * 2 ** 20)]);

    expect(await Promise.all(pulls)).toEqual(Array(200).fill(1));
    const status = await readFile(`/proc/${shard.master.process.pid}/status`, 'utf8');
    expect(Number(/VmHWM:\s*(\d+)/.exec(status)![1]) / 1024).toBeLessThan(700);
    expect(shard.record!.epoch).toBe(1);
  },
);

test('a master that is told to stop hands over first', async () => {
  await using shard = await Shard.start();
  await sendAll(shard, numbered(10));
  const { master } = shard;
  const { epoch } = shard.record!;

  expect(await master.stop('SIGTERM')).toBe(0);

  await shard.awaitMasterAfter(epoch);
  expect(master.output).toMatch(/shutting down[^]*following the master/);
  expect(await readAll(shard)).toEqual(numbered(10));
});

test('a frozen follower is dropped, sends go on, and it rejoins with the same bytes', async () => {
  await using shard = await Shard.start({ settings: { replication: { timeoutMs: 20_000 } } });
  const [frozen] = shard.followers;

  frozen!.process.kill('SIGSTOP');
  await sendAll(shard, numbered(500));
  await expect.poll(() => inSync(shard)).not.toContain(frozen!.name);
  frozen!.process.kill('SIGCONT');

  await expect.poll(() => inSync(shard)).toEqual(shard.members);
  expect((await logOf(shard, frozen!.name)) === (await logOf(shard, shard.master.name))).toBe(true);
});

test('a wiped follower is rebuilt, and can then be the master', async () => {
  await using shard = await Shard.start({ replicas: 2, settings: { replication: { minInSync: 1 } } });
  await sendAll(shard, numbered(40_000));
  const { name } = shard.followers[0]!;
  await shard.followers[0]!.stop();
  await rm(shard.dataDir(name), { recursive: true });

  const rebuilt = await shard.startMember(name);
  await expect.poll(() => shard.record!.inSync).toContainEqual({ name, diskId: rebuilt.replica?.diskId });
  const { epoch } = shard.record!;
  await shard.master.stop();
  await shard.awaitMasterAfter(epoch);

  expect((await readAll(shard)).map(Number)).toEqual([...numbered(40_000).keys()]);
});

test.each([
  { onTimeout: 'Error', late: /^14 FLUSH_SLAVE_TIMEOUT/, alone: /^14 SLAVE_NOT_AVAILABLE.*minInSync/ },
  { onTimeout: 'RocketMQCodes', late: /^12/, alone: /^11/ },
])('with onTimeout $onTimeout an unreplicated send is no success, and is not delivered', async (wanted) => {
  const replication = { timeoutMs: 400, onTimeout: wanted.onTimeout };
  await using shard = await Shard.start({ replicas: 2, settings: { replication } });
  using client = await shard.connect();
  const send = async () => client.send('orders', 0, 'lonely').then(({ code, remark }) => `${code} ${remark}`);

  shard.followers[0]!.process.kill('SIGSTOP');

  expect(await send()).toMatch(wanted.late);
  await expect.poll(send).toMatch(wanted.alone);
  expect(await readAll(shard)).toEqual([]);
});

test('a frozen master is replaced, and the tail that only it had is cut', async () => {
  await using shard = await Shard.start({ settings: { replication: { mode: 'Async', minInSync: 1 } } });
  const { master: old, followers } = shard;
  await sendAll(shard, ['shared']);
  await expect.poll(() => new Set([old, ...followers].map((pod) => pod.replica!.endOffset)).size).toBe(1);
  const { epoch } = shard.record!;
  shard.operatorAway = true;
  await Promise.all(followers.map((pod) => pod.stop()));
  await sendAll(shard, ['only on the old master']);

  old.process.kill('SIGSTOP');
  shard.unreachable.add(old.name);
  const restarted = await Promise.all(followers.map(({ name }) => shard.startMember(name)));
  await Promise.all(restarted.map((pod) => pod.until(() => pod.replica?.masterLost)));
  shard.operatorAway = false;
  await shard.awaitMasterAfter(epoch);
  await sendAll(shard, ['after']);
  await expect.poll(() => inSync(shard)).not.toContain(old.name);
  old.process.kill('SIGCONT');
  shard.unreachable.clear();

  await expect.poll(() => inSync(shard)).toEqual(shard.members);
  expect(await readAll(shard)).toEqual(['shared', 'after']);
  expect(await logOf(shard, old.name)).toBe(await logOf(shard, shard.master.name));
});
