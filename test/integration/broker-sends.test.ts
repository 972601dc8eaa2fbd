// A connection's sends are read, laid out and answered many at a time, in memory that is used again.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { expect, test } from 'vitest';
import { MAX_BODY_BYTES } from '../../runtime/broker/model/message-record.ts';
import { MAX_PROPERTIES_BYTES } from '../../runtime/broker/model/properties.ts';
import { RequestCode, ResponseCode } from '../../runtime/broker/remoting/codes.ts';
import { Flag, encodeCommand } from '../../runtime/broker/remoting/frame.ts';
import { inParallel } from '../support/in-parallel.ts';
import { sendFrame } from '../support/raw-sends.ts';
import { logOffsetOf, sendValues, toProperties } from '../support/remoting-client.ts';
import { Shard } from '../support/shard.ts';

const QUEUES = 3;
const BODY_BYTES = [1, 700, 3000, 5000, 17, 40_000, 1024, 70_000, 9000, 250_000, 300];
const SENDS = 400;
const IN_FLIGHT = 40;
const NO_QUEUE = 99;

function batchOf(bodies: Buffer[]) {
  return Buffer.concat(
    bodies.flatMap((body) => {
      const head = Buffer.alloc(20);
      head.writeInt32BE(head.length + body.length + 2);
      head.writeInt32BE(body.length, 16);
      return [head, body, Buffer.alloc(2)];
    }),
  );
}

function sendNumber(number: number) {
  const isBatch = number % 13 === 0;
  const sizes = isBatch ? Array(90).fill(1500) : [BODY_BYTES[number % BODY_BYTES.length]];
  const bodies = sizes.map((bytes) => randomBytes(bytes));
  const queueId = number % 37 === 5 ? NO_QUEUE : number % QUEUES;
  return { isBatch, queueId, bodies, body: isBatch ? batchOf(bodies) : bodies[0] };
}

test.for([
  { to: "the core's own thread", binary: true, ioThreads: 1, isForwarded: false },
  // With four IO threads, the core's gets no clients.
  { to: 'another IO thread', binary: false, ioThreads: 4, isForwarded: false },
  { to: 'a follower', binary: false, ioThreads: 1, isForwarded: true },
])('sends of many sizes to $to are stored whole, in order and where their answers say', async (way) => {
  const { binary, ioThreads } = way;
  // The segments of this volume end in the middle of many bundles.
  const settings = { storage: { sizeBytes: 64 * 2 ** 20 } };
  await using shard = await Shard.start({
    replicas: way.isForwarded ? 2 : 1,
    sizes: { ioThreads },
    settings,
  });
  await shard.master.until(() => shard.master.report?.load.ioThreads.length === ioThreads);
  using client = await shard.connect(way.isForwarded ? shard.followers[0] : shard.master, { binary });
  const sends = Array.from({ length: SENDS }, (_, number) => sendNumber(number));
  const answers = [];

  await inParallel(SENDS, IN_FLIGHT, async (number) => {
    const { queueId, body, isBatch } = sends[number];
    answers[number] = await client.send('orders', queueId, body, { m: isBatch });
  });

  expect(answers.map(({ code }) => code === ResponseCode.success)).toEqual(
    sends.map(({ queueId }) => queueId !== NO_QUEUE),
  );
  for (let queue = 0; queue < QUEUES; queue++) {
    const stored = await client.readMessages('orders', queue);
    let next = 0;
    for (const [number, { queueId, bodies }] of sends.entries()) {
      if (queueId !== queue) continue;
      const { fields } = answers[number];
      const messages = stored.slice(next, next + bodies.length);
      const ids = fields.msgId.split(',').map((msgId) => logOffsetOf({ fields: { msgId } }));
      expect([Number(fields.queueOffset), ids]).toEqual([next, messages.map((it) => it.logOffset)]);
      expect(messages.filter(({ body }, at) => !body.equals(bodies[at]))).toHaveLength(0);
      next += bodies.length;
    }
    expect(stored).toHaveLength(next);
  }
});

test('a batch of small messages counts against maxQueueBytes with the memory that it takes', async () => {
  const settings = { scheduler: { maxQueueBytes: 256 * 1024 } };
  await using shard = await Shard.start({ replicas: 1, settings });
  using client = await shard.connect();
  const sendBatch = (count: number) =>
    client.send('orders', 0, batchOf(Array(count).fill(Buffer.from('x'))), { m: true });

  // Each message takes 23 bytes of a frame, and 94 as a record.
  const [large, small] = [await sendBatch(8000), await sendBatch(2000)];

  expect(large.remark).toContain('maxQueueBytes');
  expect([small.code, small.fields.queueOffset]).toEqual([ResponseCode.success, '0']);
});

test('a reply has the size limits of a send', async () => {
  await using shard = await Shard.start({ replicas: 1 });
  using asker = await shard.connect();
  using replier = await shard.connect();
  await asker.heartbeat('asker', 'askers');
  asker.on('request', ({ opaque }) =>
    asker.socket.write(encodeCommand(false, opaque, Flag.response, { code: ResponseCode.success })),
  );
  const reply = (bodyBytes: number, padding = '') =>
    replier.request(
      RequestCode.sendReplyCompact,
      { ...sendValues('orders', 0), i: toProperties({ REPLY_TO_CLIENT: 'asker', padding }) },
      Buffer.alloc(bodyBytes),
    );

  const answers = [
    await reply(MAX_BODY_BYTES),
    await reply(MAX_BODY_BYTES + 1),
    await reply(1, 'x'.repeat(MAX_PROPERTIES_BYTES)),
  ];

  expect(answers.map(({ code, remark }) => [code, remark])).toEqual([
    [ResponseCode.success, undefined],
    [ResponseCode.messageIllegal, expect.stringContaining(`limit of ${MAX_BODY_BYTES}`)],
    [ResponseCode.messageIllegal, expect.stringContaining(`limit of ${MAX_PROPERTIES_BYTES}`)],
  ]);
});

test('a one-way send is stored though a malformed frame comes in the same chunk', async () => {
  await using shard = await Shard.start({ replicas: 1 });
  using reader = await shard.connect();
  const malformed = { 'a bad length': 'ffffffff', 'a bad header': '0000000500000001ff' };

  for (const [body, hex] of Object.entries(malformed)) {
    using client = await shard.connect();
    client.socket.write(Buffer.concat([sendFrame(0, body, 'one-way'), Buffer.from(hex, 'hex')]));
    await once(client.socket, 'close');
  }

  await expect.poll(() => reader.readQueue('orders', 0)).toEqual(Object.keys(malformed));
});
