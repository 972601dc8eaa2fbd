import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import type { Schedule } from '../schedule.ts';
import { sending } from './broker-loads.ts';
import { startSluice } from './brokers.ts';
import { compare } from './compare.ts';

const PLAN = { copies: 2, flush: 'Sync', isSigned: true } as const;
const ASYNC = { settings: { replication: { mode: 'Async' } } } as const;

export const title =
  'Pipelined synchronous replication: sends of 1 KiB, a master and one replica that both flush';

/** Every side replicates through the proxy, so that only its delay differs. */
async function startBehindProxy(delayMs: number, options: Parameters<typeof startSluice>[1]) {
  const proxy = fork(join(import.meta.dirname, 'delay-proxy.ts'), [String(delayMs)]);
  const [port] = (await once(proxy, 'message')) as [number];
  const broker = await startSluice(PLAN, {
    ...options,
    replicationPortOf(pod) {
      if (pod.name === 'broker-0') proxy.send(pod.ports.replication!);
      return port;
    },
  });
  return {
    ...broker,
    [Symbol.asyncDispose]: () => broker[Symbol.asyncDispose]().finally(() => proxy.kill()),
  };
}

export async function* run(schedule: Schedule) {
  for (const delayMs of [0, 2]) {
    await using pipelined = await startBehindProxy(delayMs, { label: 'Sync' });
    await using unsafe = await startBehindProxy(delayMs, { label: 'Async mode', ...ASYNC });
    yield await compare(
      {
        name: `1024 in flight, ${delayMs} ms each way`,
        unit: 'send',
        servers: [pipelined, unsafe],
        load: sending,
        ratios: [{ of: 'rate', target: 0.9 }],
      },
      schedule,
    );
  }
  await using far = await startBehindProxy(2, { label: '2 ms' });
  await using near = await startBehindProxy(0, { label: 'no delay' });
  yield await compare(
    {
      name: '4096 in flight, 2 ms each way',
      unit: 'send',
      servers: [far, near],
      load: (broker) => sending(broker, { inFlight: 4096 }),
      ratios: [{ of: 'rate', target: 0.8 }],
    },
    schedule,
  );
}
