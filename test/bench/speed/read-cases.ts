import { inParallel } from '../../support/in-parallel.ts';
import { BOTH_HEADERS } from '../load-frames.ts';
import { sendFor } from '../send-load.ts';
import { repeatFor, Tally } from '../tally.ts';
import { draining, type DrainPlan, fill, labelled, LABELS, newTopic, storedCheck } from './broker-loads.ts';
import type { Broker } from './brokers.ts';
import type { Load } from './compare.ts';
import { diskReadBytes } from './processes.ts';
import { openPuller } from './puller.ts';
import { untilQuiet } from './quiet.ts';
import type { Case, Stage } from './rocketmq-case.ts';

const BODY_BYTES = 1024;
const BACKLOG = 500_000;
/** A log's end is in a broker's own memory, so this many messages follow those that are read. */
const AFTER_BACKLOG = 70_000;
const WIDE = { topics: 10, queues: 1000, length: 64 };
/** Each round reads a queue this far from the last one's, so that they share no block that a broker keeps. */
const QUEUE_STEP = 2357;
const DRAIN_RATIOS = [
  { of: 'rate', target: 1.3 },
  { of: 'CPU', target: 2 },
] as const;
const TWICE = [{ of: 'rate', target: 2 }, { of: 'CPU' }] as const;
const unit = 'message';

/** They share one backlog on each broker. */
export function readCases(): Case[] {
  const backlogs = new Map<Broker, Promise<string>>();
  const drain = async (broker: Broker, plan: DrainPlan) =>
    draining(broker, await backlogs.getOrInsertComputed(broker, fillBacklog), plan);
  return [
    ...BOTH_HEADERS.map((headers): Case => ({
      name: `Draining a cached backlog, ${headers} headers`,
      setUp: () => ({ unit, load: (it) => drain(it, { headers }), ratios: DRAIN_RATIOS, warmUpShare: 1 / 5 }),
    })),
    {
      name: `A tag that 1 in ${LABELS} has`,
      setUp: () => ({
        unit,
        load: (broker) => drain(broker, { values: { subscription: 't3' }, passesOneIn: LABELS }),
        ratios: TWICE,
        warmUpShare: 1 / 10,
      }),
    },
    {
      name: 'Draining a cold backlog',
      setUp: (stage) => ({
        unit,
        load: async (broker) => cold(stage, broker, await drain(broker, { isOnce: true })),
        ratios: DRAIN_RATIOS,
      }),
    },
  ];
}

export const WIDE_CASES: Case[] = [
  {
    name: 'One cold queue among 10,000',
    setUp: (stage) => ({
      unit,
      load: async (broker) => cold(stage, broker, await readingOneQueue(broker)),
      ratios: [{ of: 'rate', target: 2 }],
      roundsFactor: 3,
    }),
  },
];

async function fillBacklog(broker: Broker) {
  const topic = await fill(broker, { count: BACKLOG, properties: labelled });
  await endBacklog(broker);
  return topic;
}

async function endBacklog(broker: Broker) {
  await fill(broker, { count: AFTER_BACKLOG });
  await untilQuiet(broker.pids);
}

/** Empties the page cache before each round, and checks that the round's bytes then came from the disk. */
function cold({ dropCache }: Stage, broker: Broker, load: Load): Load {
  let bytesBefore = 0;
  return {
    ...load,
    async prepare() {
      await dropCache(broker);
      bytesBefore = diskReadBytes(broker.pids);
    },
    async check(count) {
      const bytes = diskReadBytes(broker.pids) - bytesBefore;
      if (bytes < count * BODY_BYTES * 0.9)
        throw new Error(`${count} messages took only ${bytes} bytes from the disk`);
    },
  };
}

/** The queues are written in turn, so each one's messages are 10,000 apart. A round reads a queue that none has read. */
async function readingOneQueue(broker: Broker): Promise<Load> {
  const { address, credentials } = broker;
  const { queues, length } = WIDE;
  const topics: string[] = [];
  while (topics.length < WIDE.topics) topics.push(await newTopic(broker, queues));
  const count = topics.length * queues * length;
  await sendFor(
    { address, credentials, topic: topics, queues, bodyBytes: BODY_BYTES, inFlight: 1024, count },
    Infinity,
  );
  await inParallel(topics.length, 1, (at) => storedCheck(broker, topics[at]!, queues)(queues * length));
  await endBacklog(broker);
  const client = await openPuller(broker);
  let reads = 0;
  const readNext = async (tally: Tally) => {
    const at = (reads++ * QUEUE_STEP) % (topics.length * queues);
    const cursor = { topic: topics[Math.floor(at / queues)]!, queueId: at % queues, offset: 0 };
    await repeatFor(Infinity, 1, tally, async () =>
      cursor.offset < length ? client.pull(cursor) : undefined,
    );
    if (cursor.offset !== length) throw new Error(`a queue gave ${cursor.offset} of its ${length} messages`);
  };
  // A round is too short to warm up the code that reads.
  for (let warmUps = 0; warmUps < 200; warmUps++) await readNext(new Tally());
  return { run: (_, tally) => readNext(tally), [Symbol.asyncDispose]: async () => client.close() };
}
