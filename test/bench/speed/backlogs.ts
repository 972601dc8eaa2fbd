// Fills brokers with backlogs, and lets them finish all their work on those before any is read.
import { sendFor } from '../send-load.ts';
import { fill, labelled, newTopic, storedCheck } from './broker-loads.ts';
import type { Broker } from './brokers.ts';
import { threeDigits } from './figures.ts';
import { bytesIn } from './log-folder.ts';
import { cpuUs } from './processes.ts';
import { untilQuiet } from './quiet.ts';

export const BODY_BYTES = 1024;
export const WIDE = { topics: 10, queues: 1000, length: 64 };
const DEEP_COUNT = 500_000;
/** A log's end is in a broker's own memory, so this many messages follow those that are read. */
const FOLLOWING_COUNT = 70_000;
/** Sluice begins to sort its files within this time of the last write. */
const SORTS_WITHIN_MS = 4000;

export interface Backlog {
  readonly topics: readonly string[];
  /** Most of it lies in files that are sorted by queue. */
  readonly isSorted: boolean;
  /** Says what the broker did after the last send. */
  readonly note: string;
}

/** It has one topic with the usual queues, whose messages are labelled. */
export function fillDeep(broker: Broker) {
  return finishing(broker, DEEP_COUNT, async (count) => [
    await fill(broker, { count, properties: labelled }),
  ]);
}

/** Its 10,000 queues are written in turn, so each one's messages are as far apart as they can be. */
export function fillWide(broker: Broker) {
  const { address, credentials } = broker;
  const { queues, length } = WIDE;
  return finishing(broker, WIDE.topics * queues * length, async (count) => {
    const topics: string[] = [];
    while (topics.length < WIDE.topics) topics.push(await newTopic(broker, queues));
    const plan = {
      address,
      credentials,
      topic: topics,
      queues,
      bodyBytes: BODY_BYTES,
      inFlight: 1024,
      count,
    };
    await sendFor(plan, Infinity);
    for (const topic of topics) await storedCheck(broker, topic, queues)(queues * length);
    return topics;
  });
}

async function finishing(
  broker: Broker,
  count: number,
  send: (count: number) => Promise<string[]>,
): Promise<Backlog> {
  const { pids, logFolder, isJvm } = broker;
  const [bytesBefore, sortedBefore] = [bytesIn(logFolder), bytesIn(logFolder, '.sorted')];
  const topics = await send(count);
  const bytes = bytesIn(logFolder) - bytesBefore;
  await fill(broker, { count: FOLLOWING_COUNT });
  const beforeUs = cpuUs(pids);
  const quiet = await untilQuiet(pids, isJvm ? undefined : SORTS_WITHIN_MS);
  const us = (quiet.cpuUs.reduce((sum, it) => sum + it) - beforeUs) / count;
  const isSorted = !isJvm && bytesIn(logFolder, '.sorted') - sortedBefore > bytes / 2;
  const work = `it worked for ${threeDigits(quiet.afterMs / 1000)} s more after the last send, ${threeDigits(us)} µs a message`;
  const layout = isSorted
    ? 'the backlog was SORTED by queue before it was read'
    : 'the backlog is as it was written';
  return { topics, isSorted, note: `${layout}; ${work}${quiet.isQuiet ? '' : ', and did not fall quiet'}` };
}
