import { setTimeout } from 'node:timers/promises';
import { RequestCode } from '../../runtime/broker/remoting/codes.ts';
import { encodeCommand } from '../../runtime/broker/remoting/frame.ts';
import { FrameSplitter } from '../../runtime/io/frame-splitter.ts';
import { createCgroup } from '../support/cgroup.ts';
import { startDev } from '../support/dev.ts';
import { dial, sendValues, signedFields } from '../support/remoting-client.ts';
import { brokerCluster, topic } from '../support/resources.ts';
import type { Schedule } from './schedule.ts';
import { sendFor } from './send-load.ts';

const CONNECTIONS = 16;
const TICK_MS = 20;
const MAX_UNSENT_BYTES = 1024 * 1024;
/** Where the code is in a frame with a binary header. */
const CODE_AT = 8;

export const title = 'No false failover: three times what a master takes, under a limit of half a core';

export async function run({ steadyMs }: Schedule) {
  using cgroup = createCgroup('cpu');
  const spec = { storage: { size: '1Gi', whenFull: 'DropOldest' } };
  await using dev = await startDev({
    manifests: [brokerCluster('events', spec), topic('orders', { clusterRef: { name: 'events' } })],
  });
  const shard = async () => (await dev.status('events')).shards![0]!;
  const [{ address, epoch }, credentials] = [await shard(), await dev.credentials('events')];
  cgroup.limitCores(0.5);
  cgroup.add((await dev.ps()).find(({ role }) => role === 'master')!.pid!);
  const plan = {
    address,
    credentials,
    topic: 'orders',
    queues: 8,
    bodyBytes: 1024,
    inFlight: 1024,
    refused() {},
  };
  await sendFor(plan, 3000);
  const capacity = (await sendFor(plan, 5000)) / 5;

  const body = Buffer.alloc(plan.bodyBytes);
  const request = encodeCommand(true, 0, 0, {
    code: RequestCode.sendCompact,
    fields: signedFields(sendValues('orders', -1), body, credentials),
    body,
  });
  const perWrite = Math.ceil((3 * capacity * TICK_MS) / 1000 / CONNECTIONS);
  const burst = Buffer.concat(Array<Buffer>(perWrite).fill(request));
  const counts = { acknowledged: 0, refused: 0, heldBack: 0 };
  const sockets = await Promise.all(Array.from({ length: CONNECTIONS }, () => dial(address, 5000)));
  for (const socket of sockets) {
    const splitter = new FrameSplitter(
      2 ** 20,
      (frame) => counts[frame.readInt16BE(CODE_AT) === 0 ? 'acknowledged' : 'refused']++,
    );
    socket.on('data', (chunk: Buffer) => splitter.push(chunk)).on('error', () => undefined);
  }
  const [startMs, durationMs] = [performance.now(), 2 * steadyMs];
  for (
    let tick = 0;
    tick * TICK_MS < durationMs;
    await setTimeout(Math.max(0, startMs + ++tick * TICK_MS - performance.now()))
  ) {
    for (const socket of sockets) {
      if (socket.writableLength < MAX_UNSENT_BYTES && socket.writable) socket.write(burst);
      else counts.heldBack += perWrite;
    }
  }
  const elections = (await shard()).epoch - epoch;
  for (const socket of sockets) socket.destroy();
  const perSecond = (count: number) => Math.round((count * 1000) / durationMs);
  const lines = [
    `${elections} elections in ${durationMs / 1000} s, with ${Math.round(3 * capacity)} sends/s offered to a master that takes ${Math.round(capacity)}`,
    `a second: ${perSecond(counts.acknowledged)} acknowledged, ${perSecond(counts.refused)} refused, ${perSecond(counts.heldBack)} held back by TCP`,
  ];
  if (elections > 0) lines.push(...dev.output().trimEnd().split('\n').slice(-40));
  return { lines, met: elections === 0 && counts.acknowledged > 0 };
}
