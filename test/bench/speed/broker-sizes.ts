import { RequestCode } from '../../../runtime/broker/remoting/codes.ts';
import { serverCertificate } from '../../support/pod.ts';
import { logOffsetOf, toProperties } from '../../support/remoting-client.ts';
import { repeatFor } from '../tally.ts';
import {
  draining,
  fill,
  labelled,
  LABELS,
  newTopic,
  sending,
  sendingToConsumers,
  storedCheck,
} from './broker-loads.ts';
import { QUEUES, type Sluice as Broker, startSluice } from './brokers.ts';
import type { Load } from './compare.ts';
import { bySize, type Family } from './family.ts';
import { receivingOverGrpc, sendingOverGrpc } from './sdk-loads.ts';

const MIB = 2 ** 20;
const BODY_BYTES = [100, 10_240, 102_400, 4 * MIB];
const PLAN = { copies: 2, flush: 'Sync', isSigned: true } as const;
const [PREPARED, COMMIT] = [4, 8];
const QUEUES_PER_TOPIC = 1000;
const certificate = await serverCertificate();

const start = () => startSluice(PLAN);
const bounded = (bodyBytes: number) => ({
  bodyBytes,
  inFlight: Math.min(1024, Math.ceil((16 * MIB) / bodyBytes)),
});
const filtered = (values: object) => async (broker: Broker) =>
  draining(broker, await fill(broker, { count: 100_000, properties: labelled }), {
    values,
    passesOneIn: LABELS,
  });

export const BROKER_FAMILIES: Family<Broker>[] = [
  {
    name: 'Sends, bytes',
    unit: 'send',
    start,
    loads: bySize(BODY_BYTES, (broker, bytes) => sending(broker, bounded(bytes))),
  },
  {
    name: 'Pulls, bytes',
    unit: 'message',
    start,
    loads: bySize(BODY_BYTES, async (broker, bytes) => {
      const count = Math.min(200_000, Math.ceil((256 * MIB) / bytes));
      return draining(broker, await fill(broker, { ...bounded(bytes), count }));
    }),
  },
  {
    name: 'Sends, connections',
    unit: 'send',
    start,
    loads: bySize([1, 100, 1000, 10_000], (broker, connections) =>
      sending(broker, { connections, inFlight: Math.ceil(1000 / connections) }),
    ),
  },
  { name: 'Sends, queues', unit: 'send', start, loads: bySize([8, 1000, 10_000], sendingToQueues) },
  {
    name: 'Live consumers, groups',
    unit: 'message',
    start,
    loads: bySize([1, 10, 100, 1000], (broker, groups) => sendingToConsumers(broker, groups, 256)),
  },
  {
    name: 'Features',
    unit: 'message',
    start: () =>
      startSluice(PLAN, { serverTls: { 'tls.crt': certificate.cert, 'tls.key': certificate.key } }),
    loads: [
      ['sends over TLS', (broker) => sending(broker, { ca: certificate.cert })],
      ['batches of 32', (broker) => sending(broker, { batch: 32, inFlight: 32 })],
      ['a tag that 1 in 8 has', filtered({ subscription: 't3' })],
      ['SQL92 that 1 in 8 meets', filtered({ subscription: 'n > 2 AND n < 4', expressionType: 'SQL92' })],
      [
        'timers of 100 ms',
        (broker) => sending(broker, { properties: toProperties({ TIMER_DELAY_MS: 100 }) }),
      ],
      ['transactions', committing],
    ],
  },
  { name: 'Key queries, messages', unit: 'call', start, loads: bySize([30_000, 300_000], querying) },
  {
    name: 'gRPC',
    unit: 'message',
    start: () => startSluice({ ...PLAN, isSigned: false }),
    loads: [
      ['sends', (broker) => sendingOverGrpc(broker, 64)],
      ['pop and ack', (broker) => receivingOverGrpc(broker)],
      ['pop and ack, FIFO', poppingInOrder],
    ],
  },
];

async function sendingToQueues(broker: Broker, total: number): Promise<Load> {
  const topics = Math.ceil(total / QUEUES_PER_TOPIC);
  const plan = { queues: total / topics, inFlight: Math.ceil(1024 / topics) };
  const loads = await Promise.all(Array.from({ length: topics }, () => sending(broker, plan)));
  let counts: unknown[] = [];
  return {
    run: async (durationMs, tally) =>
      (counts = await Promise.all(loads.map((it) => it.run(durationMs, tally)))),
    check: () => Promise.all(loads.map((load, at) => load.check!(counts[at] as number))),
    [Symbol.asyncDispose]: async () => {
      for (const load of loads) await load[Symbol.asyncDispose]!();
    },
  };
}

async function committing(broker: Broker): Promise<Load> {
  const [topic, client, body] = [await newTopic(broker), await broker.connect(), Buffer.alloc(1024)];
  const half = { f: PREPARED, i: toProperties({ TRAN_MSG: true, PGROUP: 'producers' }) };
  const commit = async (lane: number) => {
    const commitLogOffset = logOffsetOf(await client.send(topic, lane % QUEUES, body, half));
    const end = { producerGroup: 'producers', commitLogOffset, commitOrRollback: COMMIT };
    return Number((await client.request(RequestCode.endTransaction, end)).code === 0);
  };
  return {
    run: (durationMs, tally) => repeatFor(durationMs, 256, tally, commit),
    check: storedCheck(broker, topic),
    [Symbol.asyncDispose]: async () => client[Symbol.dispose](),
  };
}

/** Looks for the oldest message, under all the others. */
async function querying(broker: Broker, count: number): Promise<Load> {
  const [topic, client] = [await newTopic(broker), await broker.connect()];
  await client.send(topic, 0, 'wanted', { i: toProperties({ KEYS: 'needle' }) });
  await fill(broker, { topic, count });
  const query = { topic, key: 'needle', maxNum: 32, beginTimestamp: 0, endTimestamp: 2 ** 50 };
  const find = async () => {
    if (!(await client.request(RequestCode.queryByKey, query)).body.includes('wanted'))
      throw new Error('a query missed its message');
    return 1;
  };
  return {
    run: (durationMs, tally) => repeatFor(durationMs, 8, tally, find),
    [Symbol.asyncDispose]: async () => client[Symbol.dispose](),
  };
}

function poppingInOrder(broker: Broker) {
  broker.shard.configure({ groups: [{ name: 'ordered', maxRetries: 16, isOrdered: true }] });
  return receivingOverGrpc(broker, 'ordered', (serial) => toProperties({ __SHARDINGKEY: serial }));
}
