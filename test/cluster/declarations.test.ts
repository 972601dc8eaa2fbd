import { beforeAll, expect, test } from 'vitest';
import { RemotingClient } from '../support/remoting-client.ts';
import { brokerCluster, consumerGroup, topic } from '../support/resources.ts';
import { eventually, useNamespace } from './namespace.ts';

const here = useNamespace('owners');
const there = useNamespace('guests');
const clusterRef = { name: 'events', namespace: here.namespace };

async function connect() {
  return RemotingClient.connect((await here.shard()).address, {
    credentials: await here.credentials('events'),
  });
}

beforeAll(async () => {
  await here.apply(brokerCluster('events', { replicasPerShard: 1, autoCreateTopics: false }));
  await here.ready('brokercluster/events');
});

test('RocketMQ names are declared from a namespace that the cluster allows, with counts in status', async () => {
  await there.apply(
    topic('paid', { clusterRef, topicName: 'ORDER_Paid|v2', queues: 1 }),
    consumerGroup('billing', { clusterRef, groupName: 'GID_Billing', maxRetries: 3 }),
  );
  await eventually(() => there.verdict('topic/paid')).toMatchObject({ reason: 'NamespaceNotAllowed' });
  using client = await connect();
  expect((await client.send('ORDER_Paid|v2', 0, 'early')).code).toBe(17);

  await here.patchSpec('brokercluster/events', { allowedNamespaces: [there.namespace] });
  await there.ready('topic/paid consumergroup/billing');
  for (const body of ['a', 'b', 'c']) await client.send('ORDER_Paid|v2', 0, body);
  await client.commit('GID_Billing', 'ORDER_Paid|v2', 0, 1);

  await eventually(() => there.status('topic/paid')).toMatchObject({ name: 'ORDER_Paid|v2', messages: 3 });
  await eventually(() => there.kubectl('get consumergroup billing')).toMatch(
    /billing +True +Created +events +0 +2 +0/,
  );
});

test("a Topic's maxSize stalls it alone, and its retention then frees it and counts the loss", async () => {
  await here.apply(topic('clicks', { clusterRef, queues: 1, maxSize: '16Ki' }));
  await here.ready('topic/clicks');
  using client = await connect();
  let sent = 0;
  while ((await client.send('clicks', 0, Buffer.alloc(4000))).code === 0) sent++;
  await eventually(() => here.verdict('topic/clicks')).toMatchObject({
    type: 'Stalled',
    reason: 'TopicFull',
  });
  expect(await here.verdict('brokercluster/events')).toMatchObject({ type: 'Ready' });

  await here.patchSpec('topic/clicks', { retention: '1s' });

  await eventually(() => here.status('topic/clicks')).toMatchObject({
    messages: 0,
    bytes: 0,
    expiredUnread: sent,
  });
  await here.ready('topic/clicks');
  await eventually(() => here.kubectl('get events')).toContain(`${sent} of topic clicks (no group)`);
});

test('a second claim on a topic is a conflict, and deleting it deletes nothing', async () => {
  await here.apply(
    topic('rival', { clusterRef, topicName: 'ORDER_Paid|v2', queues: 4, deletionPolicy: 'Delete' }),
  );

  await eventually(() => here.verdict('topic/rival')).toMatchObject({
    type: 'Stalled',
    reason: 'Conflict',
    message: expect.stringContaining(`paid in ${there.namespace}`),
  });
  await here.kubectl('delete topic/rival');
  using client = await connect();
  expect(await client.route('ORDER_Paid|v2')).toMatchObject({ writeQueueNums: 1 });
});

test('a deleted resource keeps its data unless its policy is Delete, also when its namespace is what goes', async () => {
  await there.apply(topic('scratch', { clusterRef, deletionPolicy: 'Delete' }));
  await there.patchSpec('consumergroup/billing', { deletionPolicy: 'Delete' });
  await there.ready('topic/scratch consumergroup/billing');
  using client = await connect();
  expect((await client.send('scratch', 0, 'gone soon')).code).toBe(0);
  const committed = () => client.offset(14, 'ORDER_Paid|v2', 0, { consumerGroup: 'GID_Billing' });
  expect(await committed()).toBe(1);

  await there.kubectl(`delete namespace ${there.namespace} --timeout=100s`);

  await eventually(async () => (await client.pull('scratch', 0, 0)).code).toBe(17);
  await eventually(committed).not.toBe(1);
  await eventually(async () => (await here.status('brokercluster/events')).deleting).toBeUndefined();
  expect(await client.readQueue('ORDER_Paid|v2', 0)).toEqual(['a', 'b', 'c']);
});

test('a cluster of the same name in another namespace stays apart, and its credentials open nothing here', async () => {
  await there.kubectl(`create namespace ${there.namespace}`);
  await there.apply(
    brokerCluster('events', { replicasPerShard: 1 }),
    topic('orders', { clusterRef: { name: 'events' } }),
  );
  await there.ready('brokercluster/events topic/orders');
  const { address } = await here.shard();
  using client = await connect();
  using stranger = await RemotingClient.connect(address, { credentials: await there.credentials('events') });
  const script = (port: number) => `
    const [cert, key] = ['tls.crt', 'tls.key'].map((name) => fs.readFileSync('/etc/sluice/tls/' + name));
    const socket = tls.connect({ host: process.argv[1], port: ${port}, cert, key, rejectUnauthorized: false });
    socket.on('error', () => {}).on('close', () => console.log('closed')).on('data', () => console.log('served'));
    socket.write('GET / HTTP/1.1\\r\\nHost: a\\r\\nConnection: close\\r\\n\\r\\n');`;
  const { podIP } = await here.status('pod/events-broker-0-0');
  const knock = (from: typeof here) => from.kubectl('exec events-broker-0-0 -- node -e', script(9465), podIP);

  expect((await client.send('orders', 0, 'x')).code).toBe(17);
  expect((await stranger.send('ORDER_Paid|v2', 0, 'x')).code).toBe(16);
  expect([await knock(here), await knock(there)]).toEqual(['served\nclosed\n', 'closed\n']);
});
