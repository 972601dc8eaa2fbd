import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { CREDENTIALS, Shard } from '../support/shard.ts';
import { compare, type Contender, type Schedule } from './compare.ts';
import { sendFor } from './send-load.ts';

const LOAD = { credentials: CREDENTIALS, topic: 'orders', queues: 8, bodyBytes: 1024, inFlight: 4096 };

/** Both sides replicate through the proxy, so that only its delay differs. */
async function startShard(delayMs: number): Promise<Contender> {
  const proxy = fork(join(import.meta.dirname, 'delay-proxy.ts'), [String(delayMs)]);
  const [port] = (await once(proxy, 'message')) as [number];
  const shard = await Shard.start({
    settings: { storage: { sizeBytes: 1024 ** 4 } },
    replicationPortOf(pod) {
      if (pod.name === 'broker-0') proxy.send(pod.ports.replication!);
      return port;
    },
  });
  return {
    run: (durationMs) =>
      sendFor({ ...LOAD, address: `127.0.0.1:${shard.master.ports.remoting}` }, durationMs),
    pids: [...shard.pods.values()].map((pod) => pod.process.pid!),
    stop: () => shard.stop().finally(() => proxy.kill()),
  };
}

export const title = `Synchronous sends with 2 ms added each way between replicas: 1 KiB, ${LOAD.inFlight} in flight`;

export const run = (schedule: Schedule) =>
  compare(
    {
      unit: 'send',
      subject: { label: '2 ms', start: () => startShard(2) },
      peer: { label: '0 ms', start: () => startShard(0) },
      targetRatio: 0.8,
    },
    schedule,
  );
