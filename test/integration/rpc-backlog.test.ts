import { afterAll, beforeAll, expect, test } from 'vitest';
import { call } from '../support/call-load.ts';
import { sluice, startDev } from '../support/dev.ts';
import { brokerCluster, brokerUser, consumerGroup, rpcCluster, topic, within } from '../support/resources.ts';

const clusterRef = { name: 'events', namespace: 'messaging' };
const inline = `
  import { setTimeout } from 'node:timers/promises';
  export const fill = ({ count }, { publish }) => Promise.all(Array.from({ length: count }, () => publish('shop-jobs', 1))).then(() => count);
  export const slow = () => setTimeout(200);
  export async function broken() {
    await setTimeout(200);
    throw new Error('as asked');
  }`;
const service = (name: string, method: string) =>
  rpcCluster(name, {
    broker: { ...clusterRef, secretName: 'shop-keys' },
    module: { inline },
    methods: { [method]: { subscribe: { topic: 'shop-jobs', group: `shop-${name}` }, maxConcurrency: 1 } },
    workers: { max: 1 },
  });
let dev;
const tuningOf = (name: string) =>
  expect.poll(async () => (await dev.status(name)).tuning, { timeout: 45_000 });

beforeAll(async () => {
  const tenants = [{ namespace: 'shop', topics: ['shop-*'], groups: ['shop-*'] }];
  const ofShop = [
    brokerUser('shop', { clusterRef, publish: ['shop-*'], subscribe: ['shop-*'], groups: ['shop-*'] }),
    topic('shop-jobs', { clusterRef, queues: 1 }),
    consumerGroup('shop-ordered', { clusterRef, ordered: true }),
    service('plain', 'slow'),
    service('ordered', 'slow'),
    service('failing', 'broken'),
  ];
  dev = await startDev({
    manifests: [
      within('messaging', brokerCluster('events', { shards: 2, replicasPerShard: 1, tenants })),
      ...ofShop.map((it) => within('shop', it)),
    ],
  });
  await call((await dev.endpoints('plain')).http, 'fill', { count: 1150 });
});
afterAll(() => dev?.stop());

test("an undeclared group's backlog on two shards of another namespace calls for more pods, and explain says why", async () => {
  await tuningOf('plain').toMatchObject({ replicasNeeded: 4 });

  const { stdout } = await sluice(['explain', 'plain', '-n', 'shop', '--data-dir', dev.dataDir]);
  expect(stdout).toMatch(
    /^Backlog: The method slow is 1\d{3} messages behind; 0 arrive each second, and 1 pod consumes/m,
  );
});

test('an ordered group calls for no more pods than it has queues', async () => {
  await tuningOf('ordered').toMatchObject({
    replicasNeeded: 2,
    backlog: expect.stringContaining('Its group is ordered'),
  });
});

test('a method that fails calls for no more pods', async () => {
  await tuningOf('failing').toMatchObject({
    replicasNeeded: 1,
    backlog: expect.stringContaining('Most of its tries fail'),
  });
});
