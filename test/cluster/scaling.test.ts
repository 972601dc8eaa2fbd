import { beforeAll, expect, test } from 'vitest';
import { RemotingClient } from '../support/remoting-client.ts';
import { brokerCluster, topic } from '../support/resources.ts';
import { readBack, SendLoad } from '../support/send-load.ts';
import { eventually, useNamespace } from './namespace.ts';

const here = useNamespace('scaling');
const EVENTS = 'brokercluster/events';
const claims = async () =>
  (await here.get('pvc')).items.map(({ spec }) => spec.resources.requests.storage) as string[];
const colocation = async () =>
  (await here.status(EVENTS)).conditions.find(({ type }) => type === 'Colocated');

beforeAll(async () => {
  const podTemplate = { spec: { nodeSelector: { 'kubernetes.io/hostname': 'node3' } } };
  await here.apply(
    brokerCluster('events', { replicasPerShard: 1, podTemplate }),
    topic('orders', { clusterRef: { name: 'events' }, queues: 2 }),
  );
  await here.ready(`${EVENTS} topic/orders`);
});

test('replicas go up and down under load, on one node, though the master is among those that go', async () => {
  const orders = await here.target();
  await using load = await SendLoad.start(orders, 1);
  await load.acknowledgeMore(100);

  await here.patchSpec(EVENTS, { replicasPerShard: 3 });
  await here.ready(EVENTS);
  expect([(await here.shard()).inSync.length, load.failures]).toEqual([3, 0]);
  await eventually(async () => (await here.status(EVENTS)).minInSync).toBe(2);
  expect(await colocation()).toMatchObject({
    status: 'True',
    message: expect.stringContaining('share the node node3'),
  });
  expect(await here.sluice('switchover', 'events', '--to', 'events-broker-0-2')).toMatchObject({ code: 0 });
  await here.patchSpec(EVENTS, { replicasPerShard: 1 });
  await here.ready(EVENTS);

  await load.acknowledgeMore(100);
  await load.stop();
  expect(await here.shard()).toMatchObject({ master: 'events-broker-0-0', inSync: ['events-broker-0-0'] });
  await eventually(() => here.names('pods')).toEqual(['pod/events-broker-0-0']);
  await eventually(colocation).toMatchObject({ status: 'False' });
  expect((await readBack(orders, load.acknowledged)).lost).toEqual([]);
});

test('the claims of running members grow with no restart, and shrinking is refused', async () => {
  const runs = await here.podRuns('events');

  await here.patchSpec(EVENTS, { storage: { size: '20Gi' } });

  await eventually(claims).toEqual(['20Gi', '10Gi', '10Gi']);
  await here.ready(EVENTS);
  await expect(here.patchSpec(EVENTS, { storage: { size: '10Gi' } })).rejects.toThrow('cannot be lowered');
  expect(await here.podRuns('events')).toEqual(runs);
});

test('a growth that is refused is Stalled, and can be taken back', async () => {
  await here.kubectl('create quota storage --hard requests.storage=50Gi');
  await eventually(async () => (await here.status('quota/storage')).used).toBeDefined();

  await here.patchSpec(EVENTS, { storage: { size: '90Gi' } });

  await eventually(() => here.verdict(EVENTS)).toMatchObject({ type: 'Stalled', reason: 'VolumeNotResized' });
  await here.patchSpec(EVENTS, { storage: { size: '20Gi' } });
  await here.ready(EVENTS);
  await here.kubectl('delete quota storage');
});

test('a new shard gets the topics, and a removed one goes only when its messages and timers have', async () => {
  await here.patchSpec(EVENTS, { shards: 2 });
  await here.ready(`${EVENTS} topic/orders`);
  const { credentials } = await here.target();
  using second = await RemotingClient.connect((await here.shard('events', 1)).address, { credentials });
  await eventually(() => second.send('orders', 0, 'plain')).toMatchObject({ code: 0 });
  using first = await RemotingClient.connect((await here.shard()).address, { credentials });
  await first.commit('audit', 'orders', 0, 1);
  const delayed = await second.send('orders', 0, 'late', { i: 'TIMER_DELAY_MS\u000115000\u0002' });
  const permissions = async () =>
    JSON.parse(
      (await second.request(105, { topic: 'orders', acceptStandardJsonOnly: true })).body.toString(),
    ).queueDatas.map(({ perm }) => perm);

  await here.patchSpec(EVENTS, { shards: 1 });

  await eventually(async () => (await here.shard('events', 1)).draining).toMatchObject({
    unreadMessages: 1,
    pendingTimers: 1,
  });
  expect([delayed.code, await permissions()]).toEqual([0, [6, 4]]);
  await eventually(() => here.verdict(EVENTS)).toMatchObject({
    reason: 'Draining',
    message: expect.stringMatching(/2 unread messages, 0 timers/),
  });
  expect(await second.send('orders', 0, 'refused')).toMatchObject({
    code: 14,
    remark: expect.stringContaining('being removed'),
  });
  expect(await second.readQueue('orders', 0)).toEqual(['plain', 'late']);
  await second.commit('billing', 'orders', 0, 2);
  await eventually(() => here.verdict(EVENTS)).toMatchObject({
    message: expect.stringMatching(/: group audit has not consumed topic orders$/),
  });
  await second.commit('audit', 'orders', 0, 2);
  await here.ready(EVENTS);
  await eventually(() => here.names('statefulsets,services,pdb')).toEqual([
    'poddisruptionbudget.policy/events-broker-0',
    'service/events-broker',
    'service/events-broker-0',
    'statefulset.apps/events-broker-0',
  ]);
});

test('hibernating keeps the messages and the address, and the claims follow the deletion policy meanwhile', async () => {
  const orders = await here.target();
  await using load = await SendLoad.start(orders, 1);
  await load.acknowledgeMore(50);
  await load.stop();

  await here.patchSpec(EVENTS, { hibernated: true, storage: { deletionPolicy: 'Delete' } });
  await eventually(() => here.verdict(EVENTS)).toMatchObject({ reason: 'Hibernated' });
  await eventually(() => here.names('pods')).toEqual([]);
  const owners = () => here.kubectl('get pvc -o jsonpath={.items[*].metadata.ownerReferences[*].kind}');
  expect(await owners()).toMatch(/^(BrokerCluster ?){4}$/);
  await here.patchSpec(EVENTS, { storage: { deletionPolicy: 'Retain' } });
  await eventually(owners).toBe('');
  await here.patchSpec(EVENTS, { hibernated: null });
  await here.ready(EVENTS);

  expect((await readBack(orders, load.acknowledged)).lost).toEqual([]);
});

test('a topic that was deleted meanwhile does not come back with the removed shard', async () => {
  const { credentials } = await here.target();
  const removal = async () => (await here.get('brokershard/events-broker-1')).spec.removal;
  expect(await removal()).toBeDefined();
  await here.patchSpec('topic/orders', { deletionPolicy: 'Delete' });
  await here.kubectl('delete topic/orders');
  using first = await RemotingClient.connect((await here.shard()).address, { credentials });
  await eventually(() => first.request(105, { topic: 'orders' })).toMatchObject({ code: 17 });
  await here.apply(topic('orders', { clusterRef: { name: 'events' } }));
  await here.ready('topic/orders');

  await here.patchSpec(EVENTS, { shards: 2 });

  await eventually(removal).toBeUndefined();
  await here.ready(`${EVENTS} topic/orders`);
  using second = await RemotingClient.connect((await here.shard('events', 1)).address, { credentials });
  await eventually(() => second.readQueue('orders', 0)).toEqual([]);
});
