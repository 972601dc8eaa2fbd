import { cp, readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { test } from 'vitest';
import { RequestCode, ResponseCode } from '../../runtime/broker/remoting/codes.ts';
import { sluice, startDev } from '../support/dev.ts';
import { fillUp, firstOffset, sendMany } from '../support/filling.ts';
import { RemotingClient, logOffsetOf, toProperties } from '../support/remoting-client.ts';
import { brokerCluster, topic } from '../support/resources.ts';
import { Shard } from '../support/shard.ts';
import { folderBytes } from '../support/stored-shard.ts';

const MIB = 2 ** 20;
/** A file may go while the folder is measured. */
const logBytes = (shard, name) => folderBytes(join(shard.dataDir(name), 'log')).catch(() => Infinity);
const lossMetrics = async (shard) =>
  (await shard.master.probe('/metrics')).text.match(/^sluice_expired_unread.*/gm);

test.concurrent(
  'old messages go from every replica, while what is pending outlives its file and a lost checkpoint',
  async ({ expect }) => {
    await using shard = await Shard.start({
      settings: { storage: { sizeBytes: 16 * MIB } },
    });
    using before = await shard.connect();
    await before.send('reminders', 1, 'timer', { i: toProperties({ TIMER_DELAY_MS: 9000 }) });
    const half = await before.send('orders', 2, 'half', {
      i: toProperties({ TRAN_MSG: true, PGROUP: 'tills' }),
    });
    await sendMany(before, 200);
    await before.commit('slow', 'orders', 0, 10);
    await before.commit('done', 'orders', 0, 200);

    shard.configure({ topics: [{ name: 'orders', queues: 8, retentionMs: 1000 }] });

    await expect.poll(() => firstOffset(before)).toBe(200);
    for (const name of shard.members) await expect.poll(() => logBytes(shard, name)).toBeLessThan(20_000);
    shard.configure({ topics: [{ name: 'orders', queues: 8 }] });
    await shard.restartAll(() =>
      Promise.all(shard.members.map((name) => rm(join(shard.dataDir(name), 'checkpoint')))),
    );

    using after = await shard.connect();
    await after.request(RequestCode.endTransaction, {
      producerGroup: 'tills',
      commitLogOffset: logOffsetOf(half),
      commitOrRollback: 8,
    });
    expect(await after.readQueue('orders', 2)).toEqual(['half']);
    await expect.poll(() => after.readQueue('reminders', 1)).toEqual(['timer']);
    expect(await after.pull('orders', 0, 10)).toMatchObject({
      code: ResponseCode.pullOffsetMoved,
      nextOffset: 200,
    });
    expect((await after.send('orders', 0, 'next')).fields.queueOffset).toBe('200');
    expect(await lossMetrics(shard)).toEqual(['sluice_expired_unread_messages_total{group="slow"} 190']);
  },
);

test.concurrent(
  "the cluster's retention spares dead letters and the groups that are declared or connected, and counts the rest",
  async ({ expect }) => {
    const names = ['declared', 'connected', 'gone', 'nobody'];
    const settings = {
      topics: [...names, 'orders'].map((name) => ({ name, queues: 1 })),
      groups: [{ name: 'declared', isOrdered: false, maxRetries: 16 }],
    };
    await using shard = await Shard.start({ replicas: 1, settings });
    using client = await shard.connect();
    const firsts = (via) => Promise.all([...names, '%DLQ%gone'].map((name) => firstOffset(via, name)));
    using consumer = await shard.connect();
    await consumer.heartbeat('one', 'connected', [{ topic: 'connected' }]);
    const offset = logOffsetOf(await client.send('gone', 0, 'dead'));
    await client.request(RequestCode.sendBack, { group: 'gone', offset, delayLevel: -1 });
    for (const name of names) await sendMany(client, 5, name);
    for (const name of names.slice(0, 3)) await client.commit(name, name, 0, 2);

    shard.configure({ storage: { retentionMs: 1000 } });

    await expect.poll(() => firsts(client)).toEqual([2, 2, 6, 5, 0]);
    await expect
      .poll(() => lossMetrics(shard))
      .toEqual([
        'sluice_expired_unread_messages_total{group="(none)"} 5',
        'sluice_expired_unread_messages_total{group="gone"} 4',
      ]);
    await expect
      .poll(() => shard.master.warnings.map(({ message }) => message).join())
      .toSatisfy(
        (text) =>
          text.includes('5 of topic nobody (no group)') && text.includes('4 of topic gone (group gone)'),
      );

    consumer.socket.destroy();
    await expect.poll(() => client.members('connected')).toEqual([]);
    await shard.restartAll();
    using after = await shard.connect();
    await expect.poll(() => firsts(after)).toEqual([2, 5, 6, 5, 0]);

    using admin = await shard.connectAdmin();
    await admin.request(RequestCode.deleteTopic, { topic: '%DLQ%gone' });
    expect(await after.readQueue('%DLQ%gone', 0)).toEqual([]);
  },
);

test.concurrent(
  "a Topic's long retention outlasts the cluster's, and its resource too",
  async ({ expect }) => {
    const topics = [{ name: 'orders', queues: 1, retentionMs: 3_600_000 }];
    await using shard = await Shard.start({
      replicas: 1,
      settings: { topics, storage: { retentionMs: 1000 } },
    });
    using client = await shard.connect();
    await client.send('orders', 0, 'kept');

    shard.configure({ topics: [] });
    await shard.restartAll();
    using after = await shard.connect();
    await after.send('later', 0, 'brief');

    await expect.poll(() => firstOffset(after, 'later')).toBe(1);
    expect(await after.readQueue('orders', 0)).toEqual(['kept']);
    shard.configure({ topics: [{ name: 'orders', queues: 1 }] });
    await expect.poll(() => firstOffset(after)).toBe(1);
  },
);

test.concurrent(
  "sluice dev applies a Topic's retention and maxSize, and its status shows them at work",
  async ({ expect }) => {
    const clusterRef = { name: 'bar' };
    await using dev = await startDev({
      manifests: [
        brokerCluster('bar', { replicasPerShard: 1, auth: { mode: 'None' } }),
        topic('clicks', { clusterRef, queues: 1, retention: '1s' }),
        topic('orders', { clusterRef, queues: 1, maxSize: '64Ki' }),
      ],
    });
    using client = await RemotingClient.connect((await dev.endpoints('bar')).nameServer);
    await sendMany(client, 3, 'clicks');
    const { count } = await fillUp(client);

    await expect.poll(() => dev.status('clicks')).toMatchObject({ messages: 0, bytes: 0, expiredUnread: 3 });
    await expect.poll(() => dev.status('orders')).toMatchObject({ messages: count, expiredUnread: 0 });
    expect((await sluice(['status', 'orders', '--data-dir', dev.dataDir])).stdout).toMatch(
      /Stalled, TopicFull\n.*maxSize \(65536 bytes\); topic orders has no consumer group\n.*\n +bytes +6\d{4}\n/,
    );
    expect((await dev.status('bar')).conditions[0].status).toBe('True');
    expect(dev.output()).toMatch(
      /UnreadMessagesDeleted: .* of topic clicks \(no group\), by the Topic's retention/,
    );
  },
);

test.concurrent(
  'the messages of a volume of format 1 are measured, and then count and expire like any others',
  async ({ expect }) => {
    const prepare = (shard) =>
      cp(join(import.meta.dirname, 'fixtures/volume-v1'), shard.dataDir('broker-0'), { recursive: true });
    await using shard = await Shard.start({
      replicas: 1,
      prepare,
      settings: { storage: { retentionMs: 2 ** 52 } },
    });
    using client = await shard.connect();
    const orders = () => shard.master.report.broker.declared.topics[0];
    await expect.poll(() => client.readQueue('orders', 1)).toEqual(['released', 'pending']);
    const { half } = JSON.parse(await readFile(join(import.meta.dirname, 'fixtures/volume-v1.json'), 'utf8'));
    await client.request(RequestCode.endTransaction, {
      producerGroup: 'tills',
      commitLogOffset: half,
      commitOrRollback: 12,
    });
    // A record's fixed fields alone take more than this.
    await expect.poll(orders).toSatisfy(({ messages, bytes }) => messages >= 4 && bytes > 90 * messages);

    shard.configure({ topics: [{ name: 'orders', queues: 8, retentionMs: 1000 }] });

    await expect.poll(orders).toMatchObject({ messages: 0, bytes: 0 });
  },
);
