import { fork } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { readFile } from 'node:fs/promises';
import { type RpcPodOptions, startRpcPod } from '../../support/pod.ts';
import { attachTuner } from '../../support/tuner.ts';
import { isChosen, type Schedule } from '../schedule.ts';
import { compare } from './compare.ts';
import { overGrpc, overHttp, overWebSockets } from './rpc-load.ts';

const CASES = [
  {
    name: 'WebSocket calls',
    stack: ['ws', 'ws'],
    load: (port: number) => overWebSockets({ port, connections: 4, inFlight: 32 }),
    targets: [4, 2],
  },
  {
    name: 'WebSocket calls with an order of 1 KiB',
    stack: ['ws', 'ws'],
    load: (port: number) => overWebSockets({ port, connections: 4, inFlight: 32, orderLines: 12 }),
    targets: [4, 1],
  },
  {
    name: 'HTTP calls',
    stack: ['fastify', 'Fastify'],
    load: (port: number) => overHttp({ port, connections: 128 }),
    targets: [2.2, 1.2],
  },
  {
    name: 'Unary gRPC calls',
    stack: ['grpc', 'grpc-js'],
    load: (port: number) => overGrpc({ port, connections: 4, inFlight: 32 }),
    targets: [2.5, 1.5],
  },
];

export const title = "Beside Node's usual stacks: a trivial function, 128 calls in flight";

/** An RpcCluster's pod with no settings given, so with the tuner on. */
export async function startService(
  listener: 'http' | 'grpc',
  options: RpcPodOptions & { isPinned?: boolean } = {},
) {
  const read = (name: string) => readFile(join(import.meta.dirname, name), 'utf8');
  const files = { 'rpc.proto': await read('rpc.proto'), ...options.files };
  const pod = await startRpcPod(await read('rpc-module.js'), { ...options, files });
  if (!options.isPinned) attachTuner([pod]);
  return {
    label: 'Sluice',
    pod,
    port: pod.ports[listener]!,
    get pids() {
      const { pid } = pod.process;
      const children = readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').split(' ').filter(Boolean);
      return [pid!, ...children.map(Number)];
    },
    [Symbol.asyncDispose]: () => pod.stop().then(() => undefined),
  };
}

async function startPeer(stack: string, place: string, label: string) {
  const server = fork(new URL('./rpc-peer.ts', import.meta.url), [stack, place]);
  const [port] = await once(server, 'message');
  return {
    label,
    port: port as number,
    pids: [server.pid!],
    async [Symbol.asyncDispose]() {
      server.kill();
      await once(server, 'exit');
    },
  };
}

export async function* run(schedule: Schedule) {
  for (const {
    name,
    stack: [stack, label],
    load,
    targets,
  } of CASES.filter((it) => isChosen(schedule, it.name))) {
    await using sluice = await startService(stack === 'grpc' ? 'grpc' : 'http');
    await using pooled = await startPeer(stack!, 'piscina', `${label} + Piscina`);
    await using inline = await startPeer(stack!, 'inline', `${label} inline`);
    const ratios = targets.map((target, at) => ({ of: 'rate' as const, peer: at + 1, target }));
    const servers = [sluice, pooled, inline];
    yield await compare({ name, unit: 'call', servers, load: ({ port }) => load(port), ratios }, schedule);
  }
}
