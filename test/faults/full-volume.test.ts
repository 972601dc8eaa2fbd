// Each member has a tmpfs that is exactly as large as `storage.size`, as a volume on Kubernetes is.
import { mkdtemp, readdir, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'vitest';
import { BrokerClient } from '../../dist/runtime/rpc/messaging/broker-client.js';
import { RequestCode } from '../../runtime/broker/remoting/codes.ts';
import { startDev } from '../support/dev.ts';
import { inParallel } from '../support/in-parallel.ts';
import { RemotingClient, logOffsetOf, toProperties } from '../support/remoting-client.ts';
import { brokerCluster, topic } from '../support/resources.ts';
import { Shard } from '../support/shard.ts';
import { mountTmpfs, usedShare } from '../support/tmpfs.ts';
import { until } from '../support/until.ts';
import { wrongClocks } from '../support/wrong-clock.ts';

const VOLUME_BYTES = 4 * 2 ** 20;
const LIMIT_MS = 60_000;
const padded = (text, bytes = 4000) => String(text).padEnd(bytes);
const delayed = (ms) => ({ i: toProperties({ TIMER_DELAY_MS: ms }) });

async function startOnVolumes({ maxRetries = 16, ...options } = {}) {
  const mounts = new DisposableStack();
  const shard = await Shard.start({
    ...options,
    settings: {
      storage: { sizeBytes: VOLUME_BYTES },
      auth: { mode: 'None' },
      topics: [{ name: 'orders', queues: 1 }],
      groups: [{ name: 'workers', isOrdered: false, maxRetries }],
    },
    async prepare(starting) {
      for (const name of starting.members) mounts.use(mountTmpfs(starting.dataDir(name), VOLUME_BYTES));
    },
  });
  const grpc = new BrokerClient(() => ({
    address: `127.0.0.1:${shard.master.ports.messaging}`,
    accessKey: '',
    secretKey: '',
  }));
  const names = { group: { name: 'workers' }, topic: { name: 'orders' } };
  const call = (method, request) =>
    grpc.call(method, { ...names, ...request }, { clientId: 'worker', timeoutMs: 30_000 });
  return {
    shard,
    mostUsed: () => Math.max(...shard.members.map((name) => usedShare(shard.dataDir(name)))),
    async receive(seconds) {
      const waits = { invisibleDuration: { seconds }, longPollingTimeout: { seconds: 1 } };
      const answers = await call('ReceiveMessage', {
        messageQueue: { topic: names.topic },
        batchSize: 32,
        ...waits,
      });
      return answers.flatMap(({ message }) =>
        message ? { text: String(message.body).trim(), ...message.systemProperties } : [],
      );
    },
    ack: (messages) =>
      messages.length > 0 &&
      call('AckMessage', { entries: messages.map(({ receiptHandle }) => ({ receiptHandle })) }),
    async [Symbol.asyncDispose]() {
      grpc.close();
      await Promise.all([...shard.pods.values()].map((pod) => pod.stop()));
      mounts.dispose();
      await shard.stop();
    },
  };
}

/** Sends until the broker says that the disk is full, and returns the bodies that it took. */
async function fill(client, name, { bytes = 4000, values = {} } = {}) {
  const taken = new Set<string>();
  for (let next = 0, isFull = false; !isFull;)
    await inParallel(16, 16, async () => {
      const text = `${name} ${next++}`;
      const { code, remark } = await client.send(name, 0, padded(text, bytes), values);
      if (code === 0) taken.add(text);
      else if (remark.includes('the disk is full')) isFull = true;
      else throw new Error(remark);
    });
  return taken;
}

const sendTo = (client, name) => async () => (await client.send(name, 0, padded('later'))).remark;

/** Acknowledges all but the message `failing` until `unread` is empty, and returns that message's deliveries. */
async function drain({ receive, ack }, unread, leaseSeconds) {
  const failed = [];
  await until(async () => {
    for (let messages; unread.size > 0 && (messages = await receive(leaseSeconds)).length > 0;) {
      failed.push(...messages.filter(({ text }) => text === 'failing'));
      await ack(messages.filter(({ text }) => text !== 'failing'));
      for (const { text } of messages) unread.delete(text);
    }
    return unread.size === 0;
  }, LIMIT_MS);
  return failed;
}

test('a backlog that fills the volume drains while its first message is still being tried', async ({
  expect,
}) => {
  await using volumes = await startOnVolumes();
  using client = await volumes.shard.connect();
  await client.send('orders', 0, 'failing');
  const unread = await fill(client, 'orders', { bytes: 200 });
  expect(volumes.mostUsed()).toBeGreaterThan(0.85);

  const failed = await drain(volumes, unread, 600);

  expect(failed).toHaveLength(1);
  expect(await client.offset(RequestCode.minOffset, 'orders', 0)).toBe(0);
  await volumes.ack(failed);
  await expect.poll(sendTo(client, 'orders')).toBeUndefined();
});

test('a message that never succeeds becomes a dead letter on a volume that due timers have filled', async ({
  expect,
}) => {
  await using volumes = await startOnVolumes({ maxRetries: 0 });
  using client = await volumes.shard.connect();
  await client.send('orders', 0, padded('failing'));
  await inParallel(100, 16, (at) => client.send('orders', 0, padded(`timer ${at}`), delayed(4000)));
  const unread = await fill(client, 'orders');
  const sent = unread.size + 1;
  for (let at = 0; at < 100; at++) unread.add(`timer ${at}`);
  await expect.poll(() => client.offset(RequestCode.maxOffset, 'orders', 0)).toBeGreaterThan(sent);

  await drain(volumes, unread, 3);

  await expect
    .poll(async () => (await volumes.receive(3), client.readQueue('%DLQ%workers', 0)))
    .toContain(padded('failing'));
  await expect.poll(sendTo(client, 'orders')).toBeUndefined();
});

test('a dead letter, a timer and an unread topic outlast three volumes of other messages, and keep none', async ({
  expect,
}) => {
  await using volumes = await startOnVolumes();
  using client = await volumes.shard.connect();
  const offset = logOffsetOf(await client.send('orders', 0, 'dead'));
  await client.request(RequestCode.sendBack, { group: 'workers', offset, delayLevel: -1 });
  await client.send('orders', 0, 'tomorrow', delayed(86_400_000));
  await client.send('audit', 0, 'unread');

  for (let sent = 0; sent < 3000; sent += 50) {
    await inParallel(50, 16, () => expect.poll(sendTo(client, 'orders')).toBeUndefined());
    await client.commit('workers', 'orders', 0, sent + 51);
  }
  await volumes.shard.killMaster();

  using after = await volumes.shard.connect();
  expect([await after.readQueue('%DLQ%workers', 0), await after.readQueue('audit', 0)]).toEqual([
    ['dead'],
    ['unread'],
  ]);
  await expect.poll(() => volumes.shard.master.report.broker.pendingTimers).toBe(1);
});

test('a full shard restarts, takes sends to small topics, and is freed by deleting a topic with its timers', async ({
  expect,
}) => {
  await using volumes = await startOnVolumes();
  const { shard } = volumes;
  using before = await shard.connect();
  await fill(before, 'reminders', { values: delayed(86_400_000) });

  await shard.restartAll();
  using client = await shard.connect();
  await expect.poll(() => shard.master.report.broker.holder).toContain('topic reminders has pending timers');
  expect((await client.send('orders', 0, 'small')).remark).toBeUndefined();
  expect((await client.request(RequestCode.deleteTopic, { topic: 'reminders' })).remark).toBeUndefined();

  await expect.poll(volumes.mostUsed).toBeLessThan(0.2);
  await expect.poll(() => shard.master.report).toMatchObject({ broker: { pendingTimers: 0 } });
  expect(await client.readQueue('orders', 0)).toEqual(['small']);
});

test('a volume that is full of dead letters is redriven and consumed', async ({ expect }) => {
  await using volumes = await startOnVolumes({ replicas: 1 });
  const { shard } = volumes;
  using client = await shard.connect();
  const isHeldByDeadLetters = () => shard.master.report.broker.holder?.includes('has dead letters');
  let count = 0;
  for (
    let sent;
    (sent = await client.send('orders', 0, padded(count, 16_000))).code === 0 || !isHeldByDeadLetters();
  ) {
    if (sent.code !== 0) continue;
    const sendBack = { group: 'workers', offset: logOffsetOf(sent), delayLevel: -1 };
    await expect
      .poll(async () => (await client.request(RequestCode.sendBack, sendBack)).remark)
      .toBeUndefined();
    await client.commit('workers', 'orders', 0, ++count);
  }

  const redriven = [];
  await until(async () => {
    await shard.master.command({ name: 'redrive', group: 'workers', maxCount: 1000 }).catch(() => undefined);
    const { messages } = await client.pull('%RETRY%workers', 0, redriven.length, {
      consumerGroup: 'workers',
      maxMsgNums: 1024,
    });
    redriven.push(...messages.map(({ body }) => Number(body)));
    await client.commit('workers', '%RETRY%workers', 0, redriven.length);
    return redriven.length >= count;
  }, LIMIT_MS);

  expect(redriven).toEqual(Array.from({ length: count }, (_, at) => at));
  await expect.poll(sendTo(client, 'orders')).toBeUndefined();
});

test('a member starts, serves and frees a volume of which something else has taken the last byte', async ({
  expect,
}) => {
  await using volumes = await startOnVolumes({ replicas: 1 });
  const { shard } = volumes;
  using before = await shard.connect();
  const { size } = await fill(before, 'orders');

  await shard.restartAll(() =>
    expect(
      writeFile(join(shard.dataDir('broker-0'), 'stranger'), Buffer.alloc(VOLUME_BYTES)),
    ).rejects.toThrow('ENOSPC'),
  );

  using client = await shard.connect();
  expect(await client.readQueue('orders', 0)).toHaveLength(size);
  await expect.poll(async () => (await client.commit('workers', 'orders', 0, size)).remark).toBeUndefined();
  await expect.poll(sendTo(client, 'orders')).toBeUndefined();
});

test('status says which topics are refused and who holds the space, until that is consumed', async ({
  expect,
}) => {
  await using cleanUp = new AsyncDisposableStack();
  const dataDir = cleanUp.adopt(await mkdtemp(join(tmpdir(), 'sluice-full-')), (path) =>
    rm(path, { recursive: true }),
  );
  cleanUp.use(mountTmpfs(join(dataDir, 'default/volumes/bar-broker-0-0'), VOLUME_BYTES));
  const manifests = [
    brokerCluster('bar', { replicasPerShard: 1, storage: { size: VOLUME_BYTES }, auth: { mode: 'None' } }),
    ...['ledger', 'orders'].map((name) => topic(name, { clusterRef: { name: 'bar' }, queues: 1 })),
  ];
  const dev = cleanUp.use(await startDev({ dataDir, manifests }));
  using client = await RemotingClient.connect((await dev.endpoints('bar')).nameServer);
  const readiness = () =>
    Promise.all(
      ['bar', 'ledger', 'orders'].map(async (name) => (await dev.status(name)).conditions[0].reason),
    );
  await client.commit('auditors', 'ledger', 0, 0);

  // A refusal can come a segment early while the log is being written, and status then has nothing to report.
  let size = 0;
  const fillUp = async () => ((size += (await fill(client, 'ledger', { bytes: 30_000 })).size), readiness());

  await expect.poll(fillUp).toEqual(['StorageFull', 'ShardNotWritable', 'Created']);
  expect((await client.send('orders', 0, padded('small topic'))).remark).toBeUndefined();
  await expect
    .poll(async () => (await dev.status('bar')).conditions[0].message)
    .toMatch(
      /sends are refused for the topics that hold most.*group auditors has not consumed topic ledger$/,
    );

  await client.commit('auditors', 'ledger', 0, size);
  await expect.poll(readiness).toEqual(['Serving', 'Created', 'Created']);
});

test("while the master's clock is four days ahead, nothing expires and a lease keeps its length", async ({
  expect,
  onTestFinished,
}) => {
  const { execArgv, setError, remove } = await wrongClocks();
  onTestFinished(remove);
  await using volumes = await startOnVolumes({ execArgv });
  const { master } = volumes.shard;
  volumes.shard.configure({
    topics: [
      { name: 'orders', queues: 1 },
      { name: 'clicks', queues: 1, retentionMs: 3_600_000 },
    ],
  });
  using client = await volumes.shard.connect();
  await client.send('orders', 0, 'job');
  await inParallel(100, 16, () => client.send('clicks', 0, padded('unread', 16_000)));

  await setError(4 * 86_400_000, master.process.pid);
  const first = await volumes.receive(1);
  await master.until(() => master.warnings.some(({ reason }) => reason === 'ClockNotBelieved'));
  // Another period makes the master look at the topic's ages at once. The second topic shows that it has.
  volumes.shard.configure({
    topics: [
      { name: 'clicks', queues: 1, retentionMs: 7_200_000 },
      { name: 'brief', queues: 1, retentionMs: 1000 },
    ],
  });
  await client.send('brief', 0, 'x');
  await expect.poll(() => client.offset(RequestCode.minOffset, 'brief', 0)).toBe(1);
  await setError(0);

  expect(first).toMatchObject([{ text: 'job', deliveryAttempt: 1 }]);
  await expect.poll(() => volumes.receive(30)).toMatchObject([{ text: 'job', deliveryAttempt: 2 }]);
  expect(await client.readQueue('clicks', 0)).toHaveLength(100);
});

test('a replica that was frozen while a full volume turned over catches up', async ({ expect }) => {
  await using volumes = await startOnVolumes();
  const { shard } = volumes;
  using client = await shard.connect();
  const [frozen, other] = shard.followers;
  await fill(client, 'orders');
  frozen.process.kill('SIGSTOP');
  shard.unreachable.add(frozen.name);
  await client.commit('workers', 'orders', 0, await client.offset(RequestCode.maxOffset, 'orders', 0));
  await expect.poll(sendTo(client, 'orders')).toBeUndefined();
  const taken = await fill(client, 'ledger');
  await expect.poll(() => shard.record.inSync).toHaveLength(2);

  frozen.process.kill('SIGCONT');
  shard.unreachable.clear();

  await expect.poll(() => shard.record.inSync).toHaveLength(3);
  // With the other replica out of the set, only the one that was frozen can follow the master.
  await other.stop();
  await expect.poll(() => shard.record.inSync).toHaveLength(2);
  const { epoch } = shard.record;
  await shard.master.stop();
  await shard.startMember(other.name);
  await shard.awaitMasterAfter(epoch);
  expect(shard.master).toBe(frozen);
  using after = await shard.connect();
  expect(new Set((await after.readQueue('ledger', 0)).map((body) => body.trim()))).toEqual(taken);
});

test('a new disk with no room for a full shard says so, and catches up once it has as much as the master', async ({
  expect,
}) => {
  await using volumes = await startOnVolumes();
  const { shard } = volumes;
  using client = await shard.connect();
  await inParallel(50, 16, () => client.send('scratch', 0, padded('freed')));
  await client.request(RequestCode.deleteTopic, { topic: 'scratch' });
  // The smaller the messages are, the more a sorted copy of them would outgrow the master's segments.
  await fill(client, 'orders', { bytes: 0 });
  const [{ name }] = shard.followers;
  const folder = shard.dataDir(name);
  await shard.pods.get(name).stop();
  for (const entry of await readdir(folder)) await rm(join(folder, entry), { recursive: true });
  await writeFile(join(folder, 'ballast'), Buffer.alloc(VOLUME_BYTES / 2));

  const pod = await shard.startMember(name);

  await pod.until(() => pod.report.problem?.message.includes('cannot catch up'));
  await rm(join(folder, 'ballast'));
  await expect.poll(() => shard.record.inSync).toContainEqual({ name, diskId: pod.replica.diskId });
  await pod.until(() => !pod.report.problem);
});
