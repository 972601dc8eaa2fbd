import { beforeAll, expect, test } from 'vitest';
import { buildJavaClient } from '../clients/java-client.ts';
import { brokerCluster } from '../support/resources.ts';
import { readBack, SendLoad } from '../support/send-load.ts';
import { eventually, useNamespace } from './namespace.ts';

const here = useNamespace('broker');
const EVENTS = 'brokercluster/events';
const shard = () => here.shard();
const ownedBy = (cluster: string) =>
  here.names(`all,configmaps,secrets,pvc,brokershards -l app.kubernetes.io/instance=${cluster}`);

async function applyExample() {
  await here.kubectl('apply -f examples/events.yaml');
  await here.ready(`${EVENTS} topic/orders`);
}

beforeAll(applyExample);

test('the stock Java producer and push consumer work with the credentials, and not without', async () => {
  const java = await buildJavaClient('5.5.1');
  const signed = {
    ...(await here.target('java')),
    nameServer: (await here.status(EVENTS)).endpoints.nameServer,
    // The first send loads the client's classes, on cores that the whole cluster shares.
    timeoutMs: 30_000,
  };

  await using producer = java({ ...signed, role: 'producer', prefix: 'm', count: 200, threads: 4 });
  const { acknowledged, failed } = await producer.finished();
  await using consumer = java({ ...signed, role: 'push', group: 'billing' });
  await using stranger = java({ ...signed, credentials: undefined, role: 'producer', prefix: 'x', count: 1 });

  expect({ acknowledged: acknowledged.length, failed }).toEqual({ acknowledged: 200, failed: [] });
  expect(await stranger.finished()).toMatchObject({ acknowledged: [], failed: [expect.any(String)] });
  await expect.poll(() => new Set(consumer.received)).toEqual(new Set(acknowledged));
});

test.each([
  { how: 'gracefully', flags: '--wait=false' },
  { how: 'by force', flags: '--force --grace-period=0' },
])('deleting the master pod $how under load loses no acknowledged message', async ({ how, flags }) => {
  const orders = await here.target();
  const before = await shard();
  await using load = await SendLoad.start(orders, 4);
  await load.acknowledgeMore(500);

  await here.kubectl(`delete pod ${before.master} ${flags}`);

  await eventually(shard).toMatchObject({
    epoch: expect.toSatisfy((epoch) => epoch > before.epoch),
    master: expect.toSatisfy((master) => master && master !== before.master),
    address: before.address,
  });
  await load.acknowledgeMore(500);
  await load.stop();
  console.log(
    `master deleted ${how}: longest gap between acknowledgements ${Math.round(load.longestGapMs)} ms`,
  );
  expect((await readBack(orders, load.acknowledged)).lost).toEqual([]);
  await here.ready(EVENTS);
  expect((await shard()).inSync).toHaveLength(3);
});

test('a live setting restarts nothing', async () => {
  const runs = await here.podRuns('events');

  await here.patchSpec(EVENTS, { replication: { timeout: '2s' } });
  await here.ready(EVENTS);

  expect(await here.podRuns('events')).toEqual(runs);
});

test('a bad image stops at one replica; a good spec then rolls every pod, with one election', async () => {
  const orders = await here.target();
  const runs = await here.podRuns('events');
  const before = await shard();
  await using load = await SendLoad.start(orders, 2);

  await here.patchSpec(EVENTS, { image: 'localhost/Not:A:Name' });
  await eventually(() => here.verdict(EVENTS)).toMatchObject({
    type: 'Stalled',
    reason: 'InvalidImageName',
    message: expect.stringContaining('still taking writes'),
  });
  await load.acknowledgeMore(100);
  expect((await here.podRuns('events')).filter((run) => runs.includes(run))).toHaveLength(2);

  await here.patchSpec(EVENTS, { image: null, resources: { requests: { cpu: 0.01 } } });
  await here.ready(EVENTS);
  await load.acknowledgeMore(100);
  await load.stop();

  expect((await here.podRuns('events')).filter((run) => runs.includes(run))).toEqual([]);
  expect((await shard()).epoch).toBe(before.epoch + 1);
  expect((await readBack(orders, load.acknowledged)).lost).toEqual([]);
});

test('a cluster whose internal certificates are deleted gets new ones, and keeps its messages', async () => {
  const orders = await here.target();
  const runs = await here.podRuns('events');
  await using load = await SendLoad.start(orders, 2);
  await load.acknowledgeMore(100);

  await here.kubectl('delete secret events-broker-internal-tls');
  await here.patchSpec(EVENTS, { replication: { timeout: '2100ms' } });

  await eventually(async () => (await here.podRuns('events')).filter((run) => runs.includes(run))).toEqual(
    [],
  );
  await here.ready(EVENTS);
  await load.stop();
  expect((await readBack(orders, load.acknowledged)).lost).toEqual([]);
});

test('deleting the cluster keeps only volumes, record and credentials, and applying it brings the data back', async () => {
  const before = await here.target();
  await using load = await SendLoad.start(before, 16);
  await load.acknowledgeMore(500);
  await load.stop();

  await here.kubectl('delete -f examples/events.yaml');

  await eventually(() => ownedBy('events')).toEqual([
    'brokershard.sluice.dev/events-broker-0',
    'persistentvolumeclaim/data-events-broker-0-0',
    'persistentvolumeclaim/data-events-broker-0-1',
    'persistentvolumeclaim/data-events-broker-0-2',
    'secret/events-broker-admin',
    'secret/events-broker-client',
  ]);
  await applyExample();
  const after = await here.target();
  expect(after.credentials).toEqual(before.credentials);
  expect((await readBack(after, load.acknowledged)).lost).toEqual([]);
});

test('a cluster whose deletionPolicy has become Delete leaves nothing, even with the longest name', async () => {
  const name = 'n'.repeat(40);
  await here.apply(brokerCluster(name, { replicasPerShard: 1 }));
  await here.ready(`brokercluster/${name}`);
  await here.patchSpec(`brokercluster/${name}`, { storage: { deletionPolicy: 'Delete' } });
  await here.ready(`brokercluster/${name}`);
  await eventually(
    async () => (await here.get(`pvc/data-${name}-broker-0-0`)).metadata.ownerReferences,
  ).toHaveLength(1);

  await here.kubectl(`delete brokercluster/${name}`);

  await eventually(() => ownedBy(name)).toEqual([]);
});
