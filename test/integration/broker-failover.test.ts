import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { sluice, startDev } from '../support/dev.ts';
import { RemotingClient } from '../support/remoting-client.ts';
import { brokerCluster, topic } from '../support/resources.ts';
import { SendLoad, readBack } from '../support/send-load.ts';
import { Shard } from '../support/shard.ts';

const EVENTS = (spec = {}) => [
  brokerCluster('events', spec),
  topic('orders', { clusterRef: { name: 'events' } }),
];

async function start(options) {
  const dev = await startDev(options);
  return {
    ...dev,
    run: (...args) => sluice([...args, '--data-dir', dev.dataDir]),
    shard: async () => (await dev.status('events')).shards?.[0],
    reason: async () => (await dev.status('events')).conditions?.find(({ type }) => type === 'Ready').reason,
    target: async () => ({
      ...(await dev.endpoints('events')),
      credentials: await dev.credentials('events'),
      topic: 'orders',
    }),
  };
}

test.each(['Sync', 'Async'])(
  'switchovers under load in %s mode fail no send, lose none and store none twice',
  async (mode) => {
    await using dev = await start({ manifests: EVENTS({ replication: { mode } }) });
    await using load = await SendLoad.start(await dev.target());

    for (const to of ['events-broker-0-2', 'events-broker-0-1', 'events-broker-0-0']) {
      await load.acknowledgeMore(200);
      expect((await dev.run('switchover', 'events', '--to', to)).stdout).toContain(`${to} is the master`);
    }
    await load.acknowledgeMore(200);
    await load.stop();

    expect(load.failures).toBe(0);
    expect(await readBack(await dev.target(), load.acknowledged)).toMatchObject({ lost: [], duplicates: 0 });
    expect((await dev.run('switchover', 'events', '--to', 'events-broker-0-7')).stderr).toContain(
      'can take over are',
    );
    expect((await dev.run('promote', 'events', '--accept-data-loss')).stderr).toContain('sluice switchover');
  },
);

test('in Async mode a master keeps its role while its replicas lack what it has acknowledged', async () => {
  await using shard = await Shard.start({ settings: { replication: { mode: 'Async' } } });
  const { master, followers, record } = shard;
  using client = await shard.connect();
  for (const pod of followers) pod.process.kill('SIGSTOP');
  const { code } = await client.send('orders', 0, 'only here');

  const outcome = await master.command({ name: 'stepDown', isLeaving: false }).catch(String);

  for (const pod of followers) pod.process.kill('SIGCONT');
  expect([code, outcome, shard.record.epoch]).toEqual([
    0,
    expect.stringContaining('the master stays'),
    record.epoch,
  ]);
});

test('replace asks first, spares the master, and rebuilds a member on an empty volume', async () => {
  await using dev = await start({ manifests: EVENTS() });
  await using load = await SendLoad.start(await dev.target(), 2);
  await load.acknowledgeMore(100);
  const member = 'events-broker-0-2';
  expect((await dev.run('replace', 'events', member)).stderr).toContain('--yes');
  expect((await dev.run('replace', 'events', 'events-broker-0-0', '--yes')).stderr).toContain(
    'is the master',
  );

  expect(await dev.run('replace', 'events', member, '--yes')).toMatchObject({ code: 0 });

  await expect.poll(dev.reason).toBe('Serving');
  expect(await dev.run('switchover', 'events', '--to', member)).toMatchObject({ code: 0 });
  await load.stop();
  expect((await readBack(await dev.target(), load.acknowledged)).lost).toEqual([]);
});

test('a drill asks first, and then reports the outage and no loss', async () => {
  await using dev = await start({ manifests: EVENTS() });
  const { master } = await dev.shard();
  expect((await dev.run('drill', 'events')).stderr).toContain('--yes');

  const { stdout, stderr } = await dev.run('drill', 'events', '--yes', '-o', 'json');

  expect(stderr).toMatch(/^sending to .*, and crashing events-broker-0-\d\n(waiting.*\n)*$/);
  expect(JSON.parse(stdout)).toMatchObject({
    removed: master,
    lost: 0,
    reordered: 0,
    outageMs: expect.toSatisfy((ms) => ms > 0),
  });
  await expect.poll(dev.reason).toBe('Serving');
  using admin = await RemotingClient.connect((await dev.shard()).address, {
    credentials: await dev.credentials('events', 'adminCredentials'),
  });
  expect(JSON.parse(String((await admin.request(206)).body)).topicList).toEqual(['orders']);
  expect(JSON.parse(String((await admin.request(304)).body))).toEqual({ topicList: [] });
});

test('with every in-sync disk wiped the shard stays down, until a person accepts the loss, which is recorded', async () => {
  await using first = await start({ manifests: EVENTS() });
  await first.run('send', 'events', 'orders', 'kept');
  const { pid } = (await first.ps()).find(({ name }) => name.endsWith('2'));
  process.kill(pid, 'SIGSTOP');
  await first.run('send', 'events', 'orders', 'given up');
  process.kill(first.pid, 'SIGSTOP');
  process.kill(pid, 'SIGKILL');
  await first.kill();
  for (const member of [0, 1])
    await rm(join(first.dataDir, `default/volumes/events-broker-0-${member}`), {
      recursive: true,
      maxRetries: 9,
    });

  await using dev = await start({ manifests: EVENTS(), dataDir: first.dataDir, waitForReady: false });
  await expect
    .poll(async () => [await dev.reason(), (await dev.ps()).filter((it) => it.pid).length])
    .toEqual(['NoSafeCandidate', 3]);
  const shown = await dev.run('promote', 'events');
  expect(shown).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/promoting events-broker-0-2 .*--accept-data-loss/),
  });
  expect((await dev.shard()).master).toBeUndefined();

  expect((await dev.run('promote', 'events', '--accept-data-loss')).stdout).toContain('by force');

  await expect.poll(dev.reason).toBe('Serving');
  expect((await dev.run('tail', 'events', 'orders', '--from', 'first', '--no-follow')).stdout).toMatch(
    /^\S+ \S+ kept\n$/,
  );
  await dev.run('switchover', 'events');
  expect((await dev.shard()).forcedPromotion).toMatchObject({ member: 'events-broker-0-2' });
  expect(dev.output()).toContain('is promoted by force');
});

test('a master that is cut off from all but its clients hands out nothing, and sends them away', async () => {
  await using shard = await Shard.start({ settings: { replication: { timeoutMs: 500 } } });
  const { master: old, followers, record } = shard;
  using client = await shard.connect();
  shard.operatorAway = true;
  shard.unreachable.add(old.name);
  old.process.kill('SIGSTOP');
  await Promise.all(followers.map((pod) => pod.until(() => pod.replica.masterLost)));
  shard.operatorAway = false;
  await shard.awaitMasterAfter(record.epoch);
  using other = await shard.connect();
  expect(await other.lock('new', 'ordered', 'orders', [0])).toEqual([0]);

  old.process.kill('SIGCONT');

  expect(await client.lock('old', 'ordered', 'orders', [0])).toBeUndefined();
  expect(await client.offset(30, 'orders', 0)).toBeNaN();
  await expect.poll(() => client.send('orders', 0, '').catch(String)).toContain('the connection closed');
  expect(await other.readQueue('orders', 0)).toEqual([]);
});
