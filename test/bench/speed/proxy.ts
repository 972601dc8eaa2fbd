import { join } from 'node:path';
import { fetchRocketMq } from '../../support/rocketmq.ts';
import { runOnLoopback } from '../own-network.ts';
import type { Schedule, Verdict } from '../schedule.ts';

export const title =
  "Beside RocketMQ's proxy, in its broker's process, with the proxy's own settings at their defaults: 1 KiB, one replica, flush Async, unsigned";

export async function* run(schedule: Schedule) {
  await fetchRocketMq(true);
  const script = join(import.meta.dirname, 'proxy-rounds.ts');
  yield* (await runOnLoopback(script, JSON.stringify(schedule))) as Verdict[];
}
