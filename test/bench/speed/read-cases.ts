import { BOTH_HEADERS } from '../load-frames.ts';
import { repeatFor, Tally } from '../tally.ts';
import { type Backlog, BODY_BYTES, fillDeep, fillWide, WIDE } from './backlogs.ts';
import { draining, type DrainPlan, LABELS } from './broker-loads.ts';
import type { Broker } from './brokers.ts';
import type { Comparison, Load } from './compare.ts';
import { diskReadBytes, watchMemory } from './processes.ts';
import { openPuller } from './puller.ts';
import type { Case, Stage } from './rocketmq-case.ts';

/** Each round reads a queue this far from the last one's, so that they share no block that a broker keeps. */
const QUEUE_STEP = 2357;
/** A round of one queue is too short to warm up the code that reads. */
const WARM_UP_QUEUES = 200;
const DRAIN_RATIOS = [
  { of: 'rate', target: 1.3 },
  { of: 'CPU', target: 2 },
] as const;
const TWICE = [{ of: 'rate', target: 2 }] as const;

interface Reading extends Pick<Comparison<Broker>, 'name' | 'ratios' | 'warmUpShare' | 'roundsFactor'> {
  readonly backlogOf: (broker: Broker) => Promise<Backlog>;
  readonly read: (broker: Broker, backlog: Backlog) => Promise<Load>;
  readonly isCold?: boolean;
}

const deepBacklogOf = oncePerBroker(fillDeep);
const drainingWith = (plan: DrainPlan): Pick<Reading, 'backlogOf' | 'read'> => ({
  backlogOf: deepBacklogOf,
  read: (broker, { topics }) => draining(broker, topics[0]!, plan),
});

export const DRAIN_CASES = [
  ...BOTH_HEADERS.map((headers) =>
    toCase({
      name: `Draining a cached backlog, ${headers} headers`,
      ...drainingWith({ headers }),
      ratios: DRAIN_RATIOS,
      warmUpShare: 1 / 5,
    }),
  ),
  toCase({
    name: `A tag that 1 in ${LABELS} has`,
    ...drainingWith({ values: { subscription: 't3' }, passesOneIn: LABELS }),
    ratios: TWICE,
    warmUpShare: 1 / 10,
  }),
  toCase({
    name: 'Draining a cold backlog',
    ...drainingWith({ isOnce: true }),
    isCold: true,
    ratios: DRAIN_RATIOS,
  }),
];

export const WIDE_CASE = toCase({
  name: 'One cold queue among 10,000',
  backlogOf: oncePerBroker(fillWide),
  read: readingOneQueue,
  isCold: true,
  ratios: TWICE,
  roundsFactor: 3,
});

function oncePerBroker(fill: (broker: Broker) => Promise<Backlog>) {
  const backlogs = new WeakMap<Broker, Promise<Backlog>>();
  return (broker: Broker) => backlogs.getOrInsertComputed(broker, fill);
}

/** If Sluice has sorted the backlog, a third side shows what a reader gets who comes before that. */
function toCase({ name, backlogOf, read, isCold, ratios, ...rest }: Reading): Case {
  return {
    name,
    async setUp(stage) {
      using watch = watchMemory(stage.sluice.pids);
      const { isSorted } = await backlogOf(stage.sluice);
      return {
        ...rest,
        unit: 'message',
        setUpMib: watch.peakMib(),
        servers: [stage.sluice, stage.rocket, ...(isSorted ? [stage.unsorted] : [])],
        ratios: [...ratios, ...(isSorted ? ratios.map(({ of }) => ({ of, own: 2 })) : [])],
        async load(broker) {
          const backlog = await backlogOf(broker);
          return {
            ...(await read(broker, backlog)),
            ...(isCold && cold(stage, broker)),
            note: () => backlog.note,
          };
        },
      };
    },
  };
}

/** Empties the page cache before each round, and checks that the round's bytes then came from the disk. */
function cold({ dropCache }: Stage, broker: Broker): Pick<Load, 'prepare' | 'check'> {
  let bytesBefore = 0;
  return {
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

/** A round reads the whole of a queue that none has read before. */
async function readingOneQueue(broker: Broker, { topics }: Backlog): Promise<Load> {
  const { queues, length } = WIDE;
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
  for (let count = 0; count < WARM_UP_QUEUES; count++) await readNext(new Tally());
  return { run: (_, tally) => readNext(tally), [Symbol.asyncDispose]: async () => client.close() };
}
