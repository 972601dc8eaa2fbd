import { join } from 'node:path';
import { fetchRocketMq } from '../../support/rocketmq.ts';
import { linesOnLoopback } from '../own-network.ts';
import type { Schedule, Verdict } from '../schedule.ts';
import { fetchJavaProducer } from './java-load.ts';

export const title =
  'Beside RocketMQ: messages of 1 KiB on 8 queues, a master and one synchronous replica; signed, except over gRPC';

export async function* run(schedule: Schedule): AsyncGenerator<Verdict> {
  for (const hasProxy of [true, false]) await fetchRocketMq(hasProxy);
  await fetchJavaProducer();
  yield* linesOnLoopback(join(import.meta.dirname, 'rocketmq-rounds.ts'), JSON.stringify(schedule));
}
