// Clusters under `sluice dev`, each with one planted fault, and what `sluice explain` must say of it.
import { setTimeout } from 'node:timers/promises';
import { RequestCode } from '../../runtime/broker/remoting/codes.ts';
import { createCgroup } from '../support/cgroup.ts';
import { type Dev, startDev } from '../support/dev.ts';
import { RemotingClient } from '../support/remoting-client.ts';
import { brokerCluster, rpcCluster, topic } from '../support/resources.ts';
import { CALL_FAULTS } from './call-faults.ts';
import { overHttp, overWebSocket, type Traffic } from './open-loop.ts';
import { calls, type Fault, keepOffering } from './planting.ts';
import { LARGE_PARAMS, SOURCE } from './workloads.ts';

const MODULE = `${SOURCE}
export const block = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
export const page = () => 'x'.repeat(200_000);
const cache = [];
// It stops short of the limit, so that the kernel does not end the pod before it is asked.
export const remember = () => process.memoryUsage.rss() < 242 * 2 ** 20 && cache.push(Buffer.alloc(2 ** 20, 1));
let querying = 0;
export const query = () => setTimeout(5 * (1 + (++querying / 12) ** 2)).then(() => --querying);`;
/** A disk cannot be slowed from outside without a device of its own. */
const SLOW_DISK = `
import { open } from 'node:fs/promises';
import { setTimeout } from 'node:timers/promises';
const file = await open(process.execPath);
const handles = Object.getPrototypeOf(file);
await file.close();
if (process.env.SLUICE_MEMBER_NAME?.endsWith('-2'))
  for (const name of ['writev', 'datasync']) {
    const real = handles[name];
    handles[name] = function (...values) { return setTimeout(150).then(() => real.apply(this, values)); };
  }`;

const WAITING = calls('wait', 500, { ms: 50 });
const HASHING = calls('hash', 1500, { rounds: 10_000 });
const BACKGROUND = calls('accept', 100);

async function service(running: AsyncDisposableStack, spec: object, ...traffic: Traffic[]) {
  const dev = running.use(
    await startDev({ manifests: [rpcCluster('shop', { replicas: 1, module: { inline: MODULE }, ...spec })] }),
  );
  const { send } = running.use(await overWebSocket((await dev.endpoints('shop')).webSocket));
  keepOffering(running, send, [BACKGROUND, ...traffic]);
  return dev;
}

async function broker(running: AsyncDisposableStack, env?: Record<string, string>) {
  const manifests = [
    brokerCluster('shop', { replicasPerShard: 3 }),
    topic('orders', { clusterRef: { name: 'shop' }, queues: 4 }),
  ];
  const dev = running.use(await startDev({ manifests, env }));
  const client = running.use(
    await RemotingClient.connect((await dev.endpoints('shop')).nameServer, {
      credentials: await dev.credentials('shop'),
    }),
  );
  let sent = 0;
  keepOffering(running, () => void client.send('orders', sent++ % 4, 'an order').catch(() => undefined), [
    calls('send', 400),
  ]);
  return { dev, client };
}

/** Each consumer takes so many messages of its queue every 100 ms. */
async function consume(running: AsyncDisposableStack, paces: number[]) {
  const { dev, client } = await broker(running);
  await client.heartbeat('worker-7', 'billing');
  const follow = async (queueId: number, pace: number) => {
    for (let commitOffset = 0; ; await setTimeout(100)) {
      await client.request(RequestCode.commitOffset, {
        consumerGroup: 'billing',
        topic: 'orders',
        queueId,
        commitOffset,
      });
      const { messages } = await client.pull('orders', queueId, commitOffset, { consumerGroup: 'billing' });
      commitOffset += Math.min(pace, messages.length);
    }
  };
  paces.forEach((pace, queueId) => void follow(queueId, pace).catch(() => undefined));
  return dev;
}

async function confine(running: AsyncDisposableStack, dev: Dev, controller: 'cpu' | 'memory') {
  const cgroup = running.use(createCgroup(controller));
  cgroup.add((await dev.ps('shop'))[0]!.pid!);
  return cgroup;
}

export const FAULTS: Record<string, Fault> = {
  healthy: { says: /^Nothing is wrong/, plant: (running) => service(running, {}, WAITING) },
  'healthy-broker': {
    says: /^Nothing is wrong/,
    afterMs: 14_000,
    plant: (running) => consume(running, [32, 32, 32, 32]),
  },
  handlers: {
    says: /the 4 handlers .* shop-rpc-0 .* calls of wait .*\nTo do: raise spec.scheduler.handlers/,
    plant: (running) => service(running, { scheduler: { handlers: { max: 4 } } }, WAITING),
  },
  'method-cap': {
    says: /calls of wait .*\nTo do: raise spec.methods.wait.maxConcurrency/,
    plant: (running) => service(running, { methods: { wait: { maxConcurrency: 3 } } }, WAITING),
  },
  workers: {
    says: /the workers of shop-rpc-0 are \d+% busy; the method hash/,
    plant: (running) => service(running, { workers: { max: 1 } }, HASHING),
  },
  blocking: {
    says: /the workers of shop-rpc-0 .* mostly blocked.* the method block/,
    plant: (running) => service(running, { workers: { max: 2 } }, calls('block', 400)),
  },
  dependency: {
    says: /calls of query .* something outside shop-rpc-0/,
    afterMs: 14_000,
    plant: (running) => service(running, {}, calls('query', 2000)),
  },
  bytes: {
    says: /calls of wait fill the byte cap of shop-rpc-0/,
    plant: (running) => service(running, { scheduler: { maxQueueBytes: '1Ki' } }, WAITING),
  },
  'io-thread': {
    says: /IO thread 0 of shop-rpc-0 is \d+% busy/,
    async plant(running) {
      const dev = await service(running, { ioThreads: { max: 1 } });
      const { send } = running.use(overHttp((await dev.endpoints('shop')).http));
      keepOffering(running, send, [{ ...calls('missing', 3000, LARGE_PARAMS), isBatch: true }]);
      return dev;
    },
  },
  quota: {
    says: /shop-rpc-0 uses .* of its 0.3 cores, and its quota stops it.* the method hash/,
    async plant(running) {
      const dev = await service(running, {}, HASHING);
      (await confine(running, dev, 'cpu')).limitCores(0.3);
      return dev;
    },
  },
  memory: {
    says: /shop-rpc-0 holds \d+ MiB of its 256 MiB/,
    async plant(running) {
      const dev = await service(running, {}, calls('remember', 30));
      (await confine(running, dev, 'memory')).limitMemory(256 * 2 ** 20);
      return dev;
    },
  },
  reader: {
    says: /the client at 127.0.0.1:\d+ has not read/,
    async plant(running) {
      const dev = await service(running, {});
      const { send, socket } = running.use(await overWebSocket((await dev.endpoints('shop')).webSocket));
      socket.pause();
      keepOffering(running, send, [calls('page', 200)]);
      return dev;
    },
  },
  disk: {
    says: /the disk of shop-broker-0-2 takes/,
    plant: async (running) =>
      (
        await broker(running, {
          NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(SLOW_DISK)}`,
        })
      ).dev,
  },
  replica: {
    says: /the replica shop-broker-0-\d takes/,
    async plant(running) {
      const { dev } = await broker(running);
      const pid = (await dev.ps('shop')).find(({ role }) => role === 'replica')!.pid!;
      let tick = 0;
      const stutter = setInterval(() => process.kill(pid, tick++ % 4 === 0 ? 'SIGCONT' : 'SIGSTOP'), 100);
      running.defer(() => {
        clearInterval(stutter);
        process.kill(pid, 'SIGCONT');
      });
      return dev;
    },
  },
  'stuck-consumer': {
    says: /the consumer worker-7 of the group billing is stuck on queue 2 of orders, whose oldest message is [\d.]+ s old/,
    afterMs: 12_000,
    plant: (running) => consume(running, [32, 32, 0, 32]),
  },
  'slow-consumer': {
    says: /the consumer worker-7 of the group billing is behind on queue 1 of orders/,
    afterMs: 14_000,
    plant: (running) => consume(running, [32, 1, 32, 32]),
  },
  ...CALL_FAULTS,
};

export function verdictIn(output: string): string {
  return (
    /^((Trouble: .*\n)*Cause: .*\nTo do: .*(\nAlso: .*)*|Trouble: .*(\nTrouble: .*)*|Nothing is wrong\.|Unsure: .*)$/m.exec(
      output,
    )?.[0] ?? output
  );
}
