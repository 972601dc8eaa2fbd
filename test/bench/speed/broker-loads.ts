// Loads on the remoting protocol. Each has a topic of its own, and checks what the broker then holds or gave.
import { RequestCode } from '../../../runtime/broker/remoting/codes.ts';
import { inParallel } from '../../support/in-parallel.ts';
import { until } from '../../support/until.ts';
import { openProducer, sendFor, type SendPlan } from '../send-load.ts';
import { repeatFor } from '../tally.ts';
import { type Broker, QUEUES } from './brokers.ts';
import type { Load } from './compare.ts';
import { openPuller } from './puller.ts';

const HOLD_MS = 10_000;

let topics = 0;

export async function newTopic(broker: Broker, queues = QUEUES) {
  const topic = `load-${topics++}`;
  await broker.addTopic(topic, queues);
  return topic;
}

async function planOn(broker: Broker, plan: Partial<SendPlan>): Promise<SendPlan> {
  const { address, credentials } = broker;
  const topic = plan.topic ?? (await newTopic(broker, plan.queues));
  return { address, credentials, topic, queues: QUEUES, bodyBytes: 1024, inFlight: 1024, ...plan };
}

/** Makes a check that the topic has grown by exactly what was acknowledged. */
export function storedCheck(broker: Broker, topic: string, queues = QUEUES) {
  let acknowledged = 0;
  return async (count: number) => {
    acknowledged += count;
    using client = await broker.connect();
    // RocketMQ indexes a message after it has acknowledged it.
    await until(async () => {
      let stored = 0;
      await inParallel(queues, 64, async (queueId) => {
        const length = await client.offset(RequestCode.maxOffset, topic, queueId);
        stored += length;
      });
      return stored === acknowledged;
    });
  };
}

export async function sending(broker: Broker, options: Partial<SendPlan> = {}): Promise<Load> {
  const plan = await planOn(broker, options);
  const producer = await openProducer(plan);
  return {
    run: (durationMs, tally) => producer.run(durationMs, tally),
    check: storedCheck(broker, plan.topic, plan.queues),
    [Symbol.asyncDispose]: async () => producer[Symbol.dispose](),
  };
}

/** Resolves to the topic. */
export async function fill(broker: Broker, options: Partial<SendPlan> & { count: number }) {
  const plan = await planOn(broker, options);
  const count = await sendFor(plan, Infinity);
  if (!options.topic) await storedCheck(broker, plan.topic, plan.queues)(count);
  return plan.topic;
}

/** One pull open on each queue. With `isOnce` a round ends at the end of the backlog, and does not start over. */
export async function draining(
  broker: Broker,
  topic: string,
  { isOnce = false, values = {}, queues = QUEUES } = {},
): Promise<Load> {
  const client = await openPuller(broker);
  return {
    run(durationMs, tally) {
      const cursors = Array.from({ length: queues }, (_, queueId) => ({ topic, queueId, offset: 0, values }));
      return repeatFor(durationMs, queues, tally, async (lane) => {
        const count = await client.pull(cursors[lane]!);
        return count ?? (isOnce ? undefined : (cursors[lane]!.offset = 0));
      });
    },
    [Symbol.asyncDispose]: async () => client.close(),
  };
}

/** Each group keeps a pull open on every queue. It counts deliveries, and times the sends. */
export async function sendingToConsumers(broker: Broker, groups: number, inFlight: number): Promise<Load> {
  const plan = await planOn(broker, { inFlight });
  const client = await openPuller(broker);
  const cursors = Array.from({ length: groups * QUEUES }, (_, at) => ({
    topic: plan.topic,
    queueId: at % QUEUES,
    offset: 0,
    values: { consumerGroup: `readers-${Math.floor(at / QUEUES)}` },
  }));
  let [delivered, isOver] = [0, false];
  const consuming = Promise.all(
    cursors.map(async (cursor) => {
      while (!isOver) {
        const count = await client.pull(cursor, HOLD_MS);
        delivered += count ?? 0;
      }
    }),
  ).catch((error) => {
    if (!isOver) throw error;
  });
  let wanted = 0;
  return {
    async run(durationMs, tally) {
      const before = delivered;
      wanted += groups * (await sendFor(plan, durationMs, tally));
      tally.count = delivered - before;
    },
    check: () => Promise.race([consuming, until(() => delivered === wanted, 120_000)]),
    async [Symbol.asyncDispose]() {
      isOver = true;
      client.close();
    },
  };
}
