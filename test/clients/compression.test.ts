// What a Java producer compresses must reach the readers that have no decompressor of their own.
import { afterAll, beforeAll, test } from 'vitest';
import { call } from '../support/call-load.ts';
import { type Dev, sluice, startDev } from '../support/dev.ts';
import { RemotingClient } from '../support/remoting-client.ts';
import { brokerCluster, rpcCluster, topic as declaredTopic } from '../support/resources.ts';
import { CLIENTS } from './clients.ts';
import { startDriver } from './driver.ts';

const TOPIC = 'packed';
const inline = `
  const seen = [];
  export const list = () => seen;
  export const note = (text) => void seen.push(text);`;
let dev: Dev;

beforeAll(async () => {
  dev = await startDev({
    manifests: [
      brokerCluster('events', { replicasPerShard: 1 }),
      declaredTopic(TOPIC, { clusterRef: { name: 'events' }, queues: 1 }),
      rpcCluster('service', {
        broker: { name: 'events' },
        module: { inline },
        methods: { note: { subscribe: { topic: TOPIC } } },
        workers: { min: 1, max: 1 },
      }),
    ],
  });
});
afterAll(() => dev?.stop());

test.for([
  ['LZ4', '04224d18'],
  ['ZSTD', '28b52ffd'],
  ['ZLIB', '78'],
])('Java 5.5.1: %s reaches a subscribed method and tail decompressed', async ([type, magic], { expect }) => {
  const credentials = await dev.credentials('events');
  const command = async (home: string) =>
    (await CLIENTS['Java 5.5.1'].command(home)).toSpliced(1, 0, `-Drocketmq.message.compressType=${type}`);
  const { nameServer } = await dev.endpoints('events');
  await using driver = await startDriver(`Java ${type}`, command, { nameServer, keys: credentials });
  await using producer = await driver.producer({ group: 'packers' });
  const body = Array.from({ length: 20_000 }, (_, at) => `${type} ü ${(at * 7919) % 1000}`).join(' ');

  const { queueOffset } = await producer.send(TOPIC, { body });

  using client = await RemotingClient.connect((await dev.status('events')).shards![0]!.address, {
    credentials,
  });
  const [stored] = (await client.pull(TOPIC, 0, queueOffset)).messages;
  expect(stored!.body.toString('hex', 0, magic!.length / 2)).toBe(magic);
  const { http } = await dev.endpoints('service');
  await expect.poll(async () => ((await call(http, 'list')) as string[]).includes(body)).toBe(true);
  const { stdout } = await sluice([
    'tail',
    'events',
    TOPIC,
    '--from',
    'first',
    '--count',
    `${queueOffset + 1}`,
    '--data-dir',
    dev.dataDir,
  ]);
  expect(stdout.includes(body)).toBe(true);
});
