// Input past each limit, from several clients at once, at a pod in a memory cgroup.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { request } from 'node:http';
import { connect as connectHttp2 } from 'node:http2';
import type { Socket } from 'node:net';
import { WebSocket } from 'ws';
import { RequestCode } from '../../runtime/broker/remoting/codes.ts';
import { createCgroup } from '../support/cgroup.ts';
import { inParallel } from '../support/in-parallel.ts';
import type { Pod } from '../support/pod.ts';
import { dial, toProperties } from '../support/remoting-client.ts';
import { Shard } from '../support/shard.ts';
import { until } from '../support/until.ts';
import { startService } from './speed/rpc.ts';

const MIB = 2 ** 20;
const LIMIT_BYTES = 256 * MIB;
const MAX_CONNECTIONS = LIMIT_BYTES / (128 * 1024);
const CLIENTS = 16;
const QUICK_MS = 2000;
const HUGE = Buffer.alloc(64 * MIB, ' ');

/** Its name, an attempt that resolves to the answer, and what that must be. */
type Excess = [name: string, attempt: () => Promise<unknown>, refusal: RegExp];

export const title = `Input past each limit, from ${CLIENTS} clients at once, under a 256 MiB memory limit`;

function serviceExcesses({ ports }: Pod): Excess[] {
  const post = async (body: string | Buffer, headers = {}) => {
    const sending = request({ host: '127.0.0.1', port: ports.http, method: 'POST', headers, agent: false });
    const [response] = await once(sending.end(body), 'response');
    sending.on('error', () => undefined);
    return `${response.statusCode} ${(await response.toArray()).join('')}`;
  };
  const overWebSocket = async () => {
    const socket = new WebSocket(`ws://127.0.0.1:${ports.http}`).on('error', () => undefined);
    await once(socket, 'open');
    socket.send(HUGE.subarray(0, 8 * MIB));
    return (await once(socket, 'close'))[0];
  };
  return [
    ['an HTTP body of 64 MiB', () => post(HUGE), /^413/],
    ['HTTP headers of 32 KiB', () => post('', { padding: 'x'.repeat(32 * 1024) }), /^431/],
    ['a WebSocket message of 8 MiB', overWebSocket, /^1009$/],
    ['nesting of a million', () => post('['.repeat(1e6) + ']'.repeat(1e6)), /-32600/],
    ['a million objects', () => post(`[${'{},'.repeat(1e6)}{}]`), /-32600.*over 500000 objects/],
    ['a batch of 499,000', () => post(`[${'{},'.repeat(499_000)}{}]`), /-32600.*at most 1000/],
    ['a gRPC message of 1 GiB', () => promiseGigabyte(ports.grpc!, '/bench.Maths/Add'), /^8$/],
  ];
}

/** Resolves to the gRPC status. */
async function promiseGigabyte(port: number, path: string) {
  const session = connectHttp2(`http://127.0.0.1:${port}`);
  const stream = session.request({ ':method': 'POST', ':path': path, 'content-type': 'application/grpc' });
  stream.write(Buffer.concat([Buffer.of(0, 64, 0, 0, 0), HUGE.subarray(0, MIB)]));
  const [headers] = await once(stream, 'response');
  session.destroy();
  return headers['grpc-status'];
}

function brokerExcesses(shard: Shard): Excess[] {
  const ask =
    (use: (client: Awaited<ReturnType<Shard['connect']>>) => Promise<{ remark?: string }>) => async () => {
      using client = await shard.connectAdmin();
      return (await use(client)).remark;
    };
  const send = (body: string | Buffer, values = {}) =>
    ask((client) => client.send('orders', 0, body, values));
  const filter = (subscription: string) =>
    ask((client) => client.pull('orders', 0, 0, { sysFlag: 4, expressionType: 'SQL92', subscription }));
  const create = (topic: string, queues: number) =>
    ask((client) =>
      client.request(RequestCode.updateTopic, {
        topic,
        readQueueNums: queues,
        writeQueueNums: queues,
        perm: 6,
      }),
    );
  const promiseFrame = async () => {
    const socket = await dial(`127.0.0.1:${shard.master.ports.remoting}`, 5000);
    socket.resume().write(Buffer.of(64, 0, 0, 0, 0));
    return new Promise((resolve) => socket.on('error', () => undefined).on('close', () => resolve('closed')));
  };
  return [
    ['a frame of 1 GiB', promiseFrame, /closed/],
    ['a body of 15 MiB', send(HUGE.subarray(0, 15 * MIB)), /over the limit/],
    ['properties of 100 KB', send('x', { i: toProperties({ a: 'x'.repeat(100_000) }) }), /over the limit/],
    ['a batch of 100,000', send(Buffer.alloc(22 * 100_000), { m: true }), /at most 10000/],
    ['a timer of 31 days', send('x', { i: toProperties({ TIMER_DELAY_SEC: 31 * 86_400 }) }), /30 days/],
    ['a topic name of 128', create('t'.repeat(128), 1), /1 to 127/],
    ['a million queues', create('wide', 1e6), /1 to 1024 queues/],
    ['a filter of 100 KB', filter('a = 1 OR '.repeat(11_000)), /at most 4096/],
    ['a filter nested 1,000 deep', filter(`${'('.repeat(1000)}a = 1${')'.repeat(1000)}`), /32/],
  ];
}

async function tryAll(pod: Pod, port: number, excesses: Excess[]) {
  const lines = [];
  let met = true;
  for (const [name, attempt, refusal] of excesses) {
    const startMs = performance.now();
    const answers = await Promise.all(Array.from({ length: CLIENTS }, () => attempt().catch(String)));
    const elapsedMs = performance.now() - startMs;
    const wrong = answers.filter((answer) => !refusal.test(String(answer)));
    lines.push(
      `${name}: ${wrong.length > 0 ? `MISSED, ${wrong.length} got ${String(wrong[0])}` : 'refused'} in ${elapsedMs.toFixed(0)} ms`,
    );
    met &&= wrong.length === 0 && elapsedMs < QUICK_MS;
  }
  const held = await crowd(port);
  const peakKib = /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pod.process.pid}/status`, 'utf8'))![1];
  lines.push(
    `${2 * MAX_CONNECTIONS} connections: ${held} kept; peak resident memory ${Math.round(Number(peakKib) / 1024)} MiB`,
  );
  return { lines, met: met && (await pod.probe('/readyz')).status === 200 };
}

async function crowd(port: number) {
  const sockets: Socket[] = [];
  await inParallel(2 * MAX_CONNECTIONS, 256, async () => {
    sockets.push((await dial(`127.0.0.1:${port}`, 5000)).on('error', () => undefined).resume());
  });
  const countOpen = () => sockets.filter(({ destroyed }) => !destroyed).length;
  await until(() => countOpen() <= MAX_CONNECTIONS, QUICK_MS);
  const held = countOpen();
  for (const socket of sockets) socket.destroy();
  return held;
}

export async function* run() {
  using cgroup = createCgroup('memory');
  cgroup.limitMemory(LIMIT_BYTES);
  const execArgv = [cgroup.joinAtStart];
  {
    await using service = await startService('http', { execArgv, isPinned: true });
    yield await tryAll(service.pod, service.port, serviceExcesses(service.pod));
  }
  await using shard = await Shard.start({ replicas: 1, execArgv });
  yield await tryAll(shard.master, shard.master.ports.remoting!, brokerExcesses(shard));
}
