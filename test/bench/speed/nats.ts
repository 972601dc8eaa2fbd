// NATS JetStream on three servers, with a light client of its text protocol.
import { spawn } from 'node:child_process';
import { randomBytes, randomInt } from 'node:crypto';
import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { dial } from '../../support/remoting-client.ts';
import { until } from '../../support/until.ts';
import type { Tally } from '../tally.ts';
import type { Load, Server } from './compare.ts';

const SERVERS = 3;
const STREAM = { name: 'orders', subjects: ['orders'], num_replicas: SERVERS, storage: 'file' };
/** An answer's last subject token, and its one line of JSON. */
const ANSWER = /MSG in\.(\d+) \d+ \d+\r\n(.*)\r\n|PING\r\n/g;

async function connect(port: number, take: (id: number, json: string) => void, afterChunk = () => {}) {
  const socket = await dial(`127.0.0.1:${port}`, 5000);
  let text = '';
  socket.setEncoding('latin1').on('data', (chunk: string) => {
    let end = 0;
    for (const match of (text += chunk).matchAll(ANSWER)) {
      if (match[1]) take(Number(match[1]), match[2]!);
      else socket.write('PONG\r\n');
      end = match.index + match[0].length;
    }
    text = text.slice(end);
    afterChunk();
  });
  socket.write('CONNECT {"verbose":false}\r\nSUB in.* 1\r\n');
  return socket;
}

const publication = (subject: string, id: number, body: Buffer) =>
  Buffer.concat([Buffer.from(`PUB ${subject} in.${id} ${body.length}\r\n`), body, Buffer.from('\r\n')]);

async function ask(port: number, action: string, request = '') {
  const { promise, resolve } = Promise.withResolvers<string>();
  const socket = await connect(port, (_, json) => resolve(json));
  socket.write(publication(`$JS.API.STREAM.${action}.orders`, 0, Buffer.from(request)));
  return JSON.parse(await Promise.race([promise, setTimeout(1000, '{}')]).finally(() => socket.destroy()));
}

/** By default JetStream acknowledges before it flushes. */
export async function startNats(flushes: boolean): Promise<Server & { sending(inFlight: number): Load }> {
  const folder = await mkdtemp(join(tmpdir(), 'sluice-nats-'));
  const base = randomInt(12_000, 19_000);
  const ids = [...Array(SERVERS).keys()];
  const children = await Promise.all(
    ids.map(async (id) => {
      const config = {
        server_name: String(id),
        listen: `127.0.0.1:${base + id}`,
        jetstream: { store_dir: join(folder, String(id)), ...(flushes && { sync_interval: 'always' }) },
        cluster: {
          name: 'bench',
          listen: `127.0.0.1:${base + SERVERS + id}`,
          routes: ids.map((other) => `nats://127.0.0.1:${base + SERVERS + other}`),
        },
      };
      await writeFile(join(folder, `${id}.conf`), JSON.stringify(config, null, 1));
      return spawn('nats-server', ['-c', join(folder, `${id}.conf`)], { stdio: 'ignore' });
    }),
  );
  const kill = () => children.forEach((child) => child.kill('SIGKILL'));
  process.once('exit', kill);
  const leader = await until(() =>
    ask(base, 'CREATE', JSON.stringify(STREAM)).then(
      ({ cluster }) => cluster?.leader,
      () => undefined,
    ),
  );
  const port = base + Number(leader);
  let acknowledged = 0;
  return {
    label: flushes ? 'NATS, flushing' : 'NATS, not flushing',
    pids: children.map(({ pid }) => pid!),
    sending: (inFlight) => ({
      run: (durationMs, tally) => publishFor(port, inFlight, durationMs, tally),
      async check(count) {
        acknowledged += count;
        await until(async () => (await ask(port, 'INFO')).state?.messages === acknowledged);
      },
    }),
    async [Symbol.asyncDispose]() {
      kill();
      await Promise.all(children.map((child) => once(child, 'exit')));
      await rm(folder, { recursive: true });
    },
  };
}

async function publishFor(port: number, inFlight: number, durationMs: number, tally: Tally) {
  const requests = Array.from({ length: inFlight }, (_, id) => publication('orders', id, randomBytes(1024)));
  const sentAtMs = new Float64Array(inFlight);
  const freeIds = [...requests.keys()];
  const endMs = performance.now() + durationMs;
  const { promise, resolve, reject } = Promise.withResolvers<void>();
  const take = (id: number, json: string) => {
    if (json.includes('"error"')) reject(new Error(`NATS refused a message: ${json}`));
    tally.add(performance.now() - sentAtMs[id]!);
    freeIds.push(id);
  };
  const fill = () => {
    const nowMs = performance.now();
    if (nowMs >= endMs) return freeIds.length === inFlight ? resolve() : undefined;
    for (const id of freeIds) sentAtMs[id] = nowMs;
    socket.write(Buffer.concat(freeIds.splice(0).map((id) => requests[id]!)));
  };
  const socket = await connect(port, take, fill);
  socket.on('error', reject).on('close', () => reject(new Error('NATS closed the connection')));
  await promise.finally(() => socket.destroy());
}
