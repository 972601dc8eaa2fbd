import { isChosen, orFailure, type Schedule } from '../schedule.ts';
import { draining, fill, sending } from './broker-loads.ts';
import { type Sluice, startSluice } from './brokers.ts';
import type { Load } from './compare.ts';
import { measureShare } from './thread-share.ts';

export const title =
  "With the clients on IO thread 1: thread 0's share of the master's CPU (one replica, flush Sync, signed)";

const BACKLOG = 300_000;

/** Each resolves to a function that opens the load. */
const LOADS: Record<string, (broker: Sluice) => Promise<() => Promise<Load>>> = {
  'a send': async (broker) => () => sending(broker),
  'a pulled message': async (broker) => {
    const topic = await fill(broker, { count: BACKLOG });
    return () => draining(broker, topic);
  },
};

export async function* run(schedule: Schedule) {
  for (const [what, prepare] of Object.entries(LOADS)) {
    const name = `IO thread 0, for ${what}`;
    if (!isChosen(schedule, name)) continue;
    const plan = { copies: 2, flush: 'Sync', isSigned: true } as const;
    await using broker = await startSluice(plan, { isPinned: true, sizes: { ioThreads: 2 } });
    await broker.shard.master.until(() => broker.shard.master.report?.load.ioThreads.length === 2);
    const master = { ...broker, pid: broker.shard.master.process.pid!, role: 'master' };
    yield await orFailure(name, measureShare(name, master, await prepare(broker), schedule));
  }
}
