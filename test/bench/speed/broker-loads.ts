// Loads on the remoting protocol. Each has a topic of its own, and checks what the broker then holds or gave.
import { RequestCode } from '../../../runtime/broker/remoting/codes.ts';
import { inParallel } from '../../support/in-parallel.ts';
import { toProperties } from '../../support/remoting-client.ts';
import { until } from '../../support/until.ts';
import type { Headers } from '../load-frames.ts';
import { openProducer, sendFor, type SendPlan } from '../send-load.ts';
import { repeatFor, type Tally } from '../tally.ts';
import { type Broker, QUEUES } from './brokers.ts';
import type { Load } from './compare.ts';
import { type Cursor, openPuller } from './puller.ts';

const HOLD_MS = 10_000;
const STORED_WITHIN_MS = 120_000;
export const LABELS = 8;

type Plan = SendPlan & { topic: string };

/** Gives each queue's messages the tags `t0` to `t7` in turn, and the same number as the property `n`. */
export function labelled(serial: number) {
  const n = Math.floor(serial / QUEUES) % LABELS;
  return toProperties({ TAGS: `t${n}`, n });
}

let topics = 0;

export async function newTopic(broker: Broker, queues = QUEUES) {
  const topic = `load-${topics++}`;
  await broker.addTopic(topic, queues);
  return topic;
}

async function planOn(broker: Broker, plan: Partial<Plan>): Promise<Plan> {
  const { address, credentials } = broker;
  const topic = plan.topic ?? (await newTopic(broker, plan.queues));
  return { address, credentials, topic, queues: QUEUES, bodyBytes: 1024, inFlight: 1024, ...plan };
}

/** Sluice would sort a round's messages later, while another side has its round. So they are deleted at once. */
export function cleaningUp(broker: Broker, topic: string, close?: () => void) {
  return {
    isSingleUse: broker.dropTopic !== undefined,
    async [Symbol.asyncDispose]() {
      close?.();
      await broker.dropTopic?.(topic);
    },
  };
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
    }, STORED_WITHIN_MS);
  };
}

export async function sending(broker: Broker, options: Partial<Plan> = {}): Promise<Load> {
  const plan = await planOn(broker, options);
  const producer = await openProducer(plan);
  return {
    run: (durationMs, tally) => producer.run(durationMs, tally),
    check: storedCheck(broker, plan.topic, plan.queues),
    ...cleaningUp(broker, plan.topic, producer[Symbol.dispose]),
  };
}

/** Resolves to the topic. */
export async function fill(broker: Broker, options: Partial<Plan> & { count: number }) {
  const plan = await planOn(broker, options);
  const count = await sendFor(plan, Infinity);
  if (!options.topic) await storedCheck(broker, plan.topic, plan.queues)(count);
  return plan.topic;
}

export interface DrainPlan extends Pick<Cursor, 'values' | 'passesOneIn'> {
  /** A round ends at the end of the backlog, and does not start over. */
  readonly isOnce?: boolean;
  readonly headers?: Headers;
}

/** One pull is open on each queue. */
export async function draining(
  broker: Broker,
  topic: string,
  { isOnce = false, headers, ...filter }: DrainPlan = {},
): Promise<Load> {
  const client = await openPuller(broker, headers);
  return {
    run(durationMs, tally) {
      const cursors = Array.from({ length: QUEUES }, (_, queueId) => ({
        topic,
        queueId,
        offset: 0,
        ...filter,
      }));
      return repeatFor(durationMs, QUEUES, tally, async (lane) => {
        const count = await client.pull(cursors[lane]!);
        return count ?? (isOnce ? undefined : (cursors[lane]!.offset = 0));
      });
    },
    [Symbol.asyncDispose]: async () => client.close(),
  };
}

/** Each group keeps a pull open on every queue. It counts deliveries, and times the sends and the gaps in delivery. */
export async function sendingToConsumers(
  broker: Broker,
  groups: number,
  inFlight: number,
  headers?: Headers,
): Promise<Load> {
  const plan = await planOn(broker, { inFlight, headers });
  const [producer, client] = [await openProducer(plan), await openPuller(broker, headers)];
  const cursors = Array.from({ length: groups * QUEUES }, (_, at) => ({
    topic: plan.topic,
    queueId: at % QUEUES,
    offset: 0,
    holdMs: HOLD_MS,
    values: { consumerGroup: `readers-${Math.floor(at / QUEUES)}` },
  }));
  let [wanted, delivered, deliveredAtMs, isOver] = [0, 0, 0, false];
  let round: Tally | undefined;
  const noteGap = () => {
    const nowMs = performance.now();
    if (round) round.longestGapMs = Math.max(round.longestGapMs, nowMs - deliveredAtMs);
    deliveredAtMs = nowMs;
  };
  const consume = async (cursor: Cursor) => {
    while (!isOver) {
      const count = (await client.pull(cursor)) ?? 0;
      delivered += count;
      if (count > 0) noteGap();
    }
  };
  const consuming = Promise.all(cursors.map(consume));
  // The next check throws a failure. After the last one, closing the connection is the only cause.
  consuming.catch(() => undefined);
  return {
    async run(durationMs, tally) {
      const before = delivered;
      [round, deliveredAtMs] = [tally, performance.now()];
      wanted += groups * (await producer.run(durationMs, tally));
      noteGap();
      round = undefined;
      tally.count = delivered - before;
    },
    check: () => Promise.race([consuming, until(() => delivered === wanted, STORED_WITHIN_MS)]),
    ...cleaningUp(broker, plan.topic, () => {
      isOver = true;
      client.close();
      producer[Symbol.dispose]();
    }),
  };
}
