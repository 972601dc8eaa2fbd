// What Sluice does for consumer groups that RocketMQ does not, with the stock remoting clients.
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, test } from 'vitest';
import { type Dev, sluice, startDev } from '../support/dev.ts';
import { RemotingClient, toProperties } from '../support/remoting-client.ts';
import { brokerCluster, consumerGroup, topic } from '../support/resources.ts';
import { CLIENTS } from './clients.ts';
import { type Command, type Driver, startDriver } from './driver.ts';

const clusterRef = { name: 'events' };
const OLD_GO_DRIVER = join(import.meta.dirname, '../../build/go/driver-2.1.1');
const PUSH_CLIENTS = ['Java 4.9.8', 'Java 5.5.1', 'Go'] as const;
/** A client's `retryLimit` of -1 is its default, which it sends as 16. */
const RETRIES = [
  ...PUSH_CLIENTS.flatMap((client) => [
    { client, kind: 'push', retryLimit: -1, maxRetries: 1, retries: 1 } as const,
    { client, kind: 'push', retryLimit: -1, maxRetries: 17, retries: 17 } as const,
    { client, kind: 'push', retryLimit: 2, maxRetries: undefined, retries: 2 } as const,
  ]),
  { client: 'Java 5.5.1', kind: 'ordered', retryLimit: 1, maxRetries: 3, retries: 3 } as const,
  // It leaves the last failure out of the count that it sends.
  { client: 'Java 4.9.8', kind: 'ordered', retryLimit: 1, maxRetries: 3, retries: 4 } as const,
].map((it, at) => ({ ...it, name: `retries-${at}` }));

const oldGo: Command = async () => {
  const cwd = join(import.meta.dirname, 'go-2.1.1');
  await promisify(execFile)('go', ['build', '-o', OLD_GO_DRIVER, '.'], { cwd });
  return [OLD_GO_DRIVER];
};

let dev: Dev;
const drivers = new Map<string, Promise<Driver>>();
const driverOf = (client: keyof typeof CLIENTS | 'Go 2.1.1', cluster = 'events') =>
  drivers.getOrInsertComputed(client, async () =>
    startDriver(`groups ${client}`, client === 'Go 2.1.1' ? oldGo : CLIENTS[client].command, {
      nameServer: (await dev.endpoints(cluster)).nameServer,
      keys: await dev.credentials(cluster),
    }),
  );

/** A body's first letter is its tag. */
async function send(name: string, bodies: string[], cluster = 'events') {
  const [{ shards }, credentials] = [await dev.status(cluster), await dev.credentials(cluster)];
  using client = await RemotingClient.connect(shards![0]!.address, { credentials });
  for (const body of bodies) {
    const { code, remark } = await client.send(name, 0, body, { i: toProperties({ TAGS: body[0]! }) });
    if (code !== 0) throw new Error(remark);
  }
}

beforeAll(async () => {
  dev = await startDev({
    manifests: [
      brokerCluster('events', { replicasPerShard: 1 }),
      brokerCluster('pair', { replicasPerShard: 2, replication: { minInSync: 1 } }),
      topic('deploy', { clusterRef, queues: 1 }),
      topic('failover', { clusterRef: { name: 'pair' }, queues: 1 }),
      ...RETRIES.flatMap(({ name, maxRetries }) => [
        topic(`${name}-topic`, { clusterRef, queues: 1 }),
        consumerGroup(name, { clusterRef, maxRetries }),
      ]),
    ],
  });
});
afterAll(async () => {
  await Promise.allSettled([...drivers.values()].map(async (it) => (await it).stop()));
  await dev?.stop();
});

test.concurrent.for(RETRIES)(
  '$client: a $kind consumer with the limit $retryLimit, where maxRetries is $maxRetries, has $retries retries',
  async ({ client, name, kind, retryLimit, retries }, { expect }) => {
    const options = { group: name, topic: `${name}-topic`, kind, retryLimit, failing: true };
    await using consumer = await (await driverOf(client)).consumer(options);

    await send(options.topic, ['poison']);

    await expect.poll(async () => (await dev.status(name)).deadLetters).toBe(1);
    expect(consumer.received).toHaveLength(1 + retries);
  },
);

test.concurrent(
  'Java 5.5.1: a deploy that changes the tags gets through, and loses nothing of the new ones',
  async ({ expect }) => {
    const driver = await driverOf('Java 5.5.1');
    const consume = (tags: string) => driver.consumer({ group: 'deploying', topic: 'deploy', tags });
    await using old = await consume('a');
    await send('deploy', ['a1']);
    await expect.poll(old.bodies).toEqual(['a1']);
    await using next = await consume('a || b');

    await send('deploy', ['b1', 'c1', 'b2']);
    await expect
      .poll(async () => (await dev.status('events')).conflicts)
      .toMatchObject([{ group: 'deploying' }]);
    await old.stop();

    await expect.poll(() => next.bodies().filter((body) => body !== 'a1')).toEqual(['b1', 'b2']);
    await expect.poll(async () => (await dev.status('events')).conflicts).toBeUndefined();
  },
);

test.concurrent('Go 2.1.1: a consumer gets only its tags from a new master', async ({ expect }) => {
  const { bodies } = await (
    await driverOf('Go 2.1.1', 'pair')
  ).consumer({ group: 'old', topic: 'failover', tags: 'a' });
  await send('failover', ['b1', 'a1'], 'pair');
  await expect.poll(bodies).toEqual(['a1']);

  // After a crash it would wait 30 s for its open pull, and a heartbeat would come first.
  expect(await sluice(['switchover', 'pair', '--data-dir', dev.dataDir])).toMatchObject({ code: 0 });
  await expect.poll(() => send('failover', ['b2', 'a2'], 'pair')).toBeUndefined();

  await expect.poll(bodies).toContain('a2');
  expect(new Set(bodies())).toEqual(new Set(['a1', 'a2']));
});
