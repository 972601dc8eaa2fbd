// Both kinds under `sluice dev`, with clients that come and go in every way.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { BrokerClient } from '../../dist/runtime/rpc/messaging/broker-client.js';
import { startDev } from '../support/dev.ts';
import { dial, RemotingClient } from '../support/remoting-client.ts';
import { brokerCluster, configMap, rpcCluster, topic } from '../support/resources.ts';
import { percentile } from './open-loop.ts';
import type { Schedule } from './schedule.ts';
import type { Load } from './speed/compare.ts';
import { ownMemoryMib } from './speed/processes.ts';
import { overGrpc, overHttp, overWebSockets } from './speed/rpc-load.ts';
import { Tally } from './tally.ts';

const PAUSE_MS = 100;
const SAMPLE_MS = 2000;
const PARTS = 6;
/** From the second part, once heaps and caches have filled, to the last. */
const ALLOWED = { memoryShare: 1.15, moreDescriptors: 10 };
const BODY = Buffer.alloc(1024, 'x');

export const title = 'Soak: memory in MiB and open descriptors, as medians of each sixth of the run';

const portOf = (address: string) => Number(/\d+$/.exec(address)![0]);

function manifests() {
  const read = (name: string) => readFileSync(join(import.meta.dirname, 'speed', name), 'utf8');
  return [
    configMap('code', { 'module.js': read('rpc-module.js'), 'rpc.proto': read('rpc.proto') }),
    rpcCluster('maths', { module: { configMap: { name: 'code', key: 'module.js' } } }),
    // Small enough to fill many times over.
    brokerCluster('events', { storage: { size: '128Mi', whenFull: 'DropOldest' } }),
    topic('orders', { clusterRef: { name: 'events' }, queues: 4 }),
  ];
}

async function callBriefly(opening: Promise<Load>) {
  const load = await opening;
  await load.run(2, new Tally()).finally(() => load[Symbol.asyncDispose]!());
}

async function breakOff(address: string, start: string) {
  const socket = await dial(address.replace(/^\w+:\/\//, ''), 5000);
  socket.on('error', () => undefined).write(start, 'latin1');
  await setTimeout(10);
  await once(socket.resetAndDestroy(), 'close');
}

async function visits(dev: Awaited<ReturnType<typeof startDev>>): Promise<(() => Promise<unknown>)[]> {
  const [service, broker] = [await dev.endpoints('maths'), await dev.endpoints('events')];
  const credentials = await dev.credentials('events');
  const calls = { port: portOf(service.http), connections: 1, inFlight: 8 };
  const orders = { name: 'orders' };
  return [
    () => callBriefly(overWebSockets(calls)),
    () => callBriefly(overHttp(calls)),
    () => callBriefly(overGrpc({ ...calls, port: portOf(service.grpc) })),
    () => breakOff(service.http, 'POST / HTTP/1.1\r\nhost: a\r\ncontent-length: 99\r\n\r\n{'),
    () => breakOff(broker.nameServer, '\0\0\x10\0\0'),
    async () => {
      using client = await RemotingClient.connect(broker.nameServer, { credentials });
      await client.heartbeat(randomUUID(), 'readers', [{ topic: 'orders', subString: '*' }]);
      const sent = await Promise.all(
        Array.from({ length: 32 }, (_, at) => client.send('orders', at % 4, BODY)),
      );
      const offset = Number(sent[0]!.fields.queueOffset);
      if (
        sent.some(({ code }) => code !== 0) ||
        (await client.pull('orders', 0, offset)).messages.length === 0
      )
        throw new Error('a send or a pull failed');
      // It leaves with this one held.
      client
        .pull('orders', 0, offset + 8, { sysFlag: 2, suspendTimeoutMillis: 15_000 })
        .catch(() => undefined);
      await client.commit('readers', 'orders', 0, offset);
    },
    async () => {
      const client = new BrokerClient(() => ({ address: broker.grpc, ...credentials }));
      const options = { clientId: randomUUID(), timeoutMs: 10_000 };
      const call = (name: string, request: object) =>
        client.call(name, { group: { name: 'poppers' }, topic: orders, ...request }, options);
      await call('SendMessage', { messages: [{ topic: orders, body: BODY, systemProperties: {} }] });
      const receive = { messageQueue: { topic: orders }, batchSize: 64, invisibleDuration: { seconds: 30 } };
      const entries = (await call('ReceiveMessage', receive)).flatMap(
        (it) => it.message?.systemProperties ?? [],
      );
      await call('AckMessage', { entries }).finally(() => client.close());
    },
  ];
}

export async function run({ soakMs }: Schedule) {
  await using dev = await startDev({ manifests: manifests() });
  const processes = [{ name: 'sluice dev', pid: dev.pid }, ...(await dev.ps())].map(({ name, pid }) => ({
    name,
    pid: pid!,
    memory: [] as number[],
    descriptors: [] as number[],
  }));
  const sampling = setInterval(() => {
    for (const { pid, memory, descriptors } of processes) {
      memory.push(ownMemoryMib(pid));
      descriptors.push(readdirSync(`/proc/${pid}/fd`).length);
    }
  }, SAMPLE_MS);
  const failures = new Map<string, number>();
  const noteFailure = ({ message }: Error) => void failures.set(message, (failures.get(message) ?? 0) + 1);
  const endMs = performance.now() + soakMs;
  let connections = 0;
  await Promise.all(
    (await visits(dev)).map(async (visit) => {
      for (; performance.now() < endMs; connections++)
        await visit()
          .catch(noteFailure)
          .then(() => setTimeout(PAUSE_MS));
    }),
  );
  clearInterval(sampling);

  const lines = [`${connections} connections in ${soakMs / 60_000} minutes`];
  let met = failures.size === 0;
  for (const { name, memory, descriptors } of processes) {
    const [mib, open] = [mediansOf(memory), mediansOf(descriptors)];
    lines.push(`${name}: memory ${mib.join(', ')}; descriptors ${open.join(', ')}`);
    met &&=
      mib.at(-1)! <= mib[1]! * ALLOWED.memoryShare && open.at(-1)! <= open[1]! + ALLOWED.moreDescriptors;
  }
  return {
    lines: [...lines, ...[...failures].map(([message, count]) => `${count} failed: ${message}`)],
    met,
  };
}

function mediansOf(samples: readonly number[]) {
  const size = Math.floor(samples.length / PARTS);
  return Array.from({ length: PARTS }, (_, at) =>
    Math.round(percentile(samples.slice(at * size, (at + 1) * size), 0.5)),
  );
}
