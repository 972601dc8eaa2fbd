// A light producer. It signs one request for each queue beforehand, so that the cores are left to the broker.
import { randomBytes } from 'node:crypto';
import type { Socket } from 'node:net';
import { connect as connectTls } from 'node:tls';
import { crc32 } from 'node:zlib';
import { FrameSplitter } from '../../runtime/io/frame-splitter.ts';
import { RequestCode } from '../../runtime/broker/remoting/codes.ts';
import { MAX_FRAME_BYTES, NO_BODY, decodeCommand } from '../../runtime/broker/remoting/frame.ts';
import { inParallel } from '../support/in-parallel.ts';
import { type ClientKeys, dial, sendValues, signedFields } from '../support/remoting-client.ts';
import { codeOf, type Headers, idOf, type PreparedRequest, prepareRequest, stampId } from './load-frames.ts';
import type { Tally } from './tally.ts';

/** What the Java producer puts on every message. */
const propertiesFor = (id: Buffer) =>
  `UNIQ_KEY\u0001${id.toString('hex').toUpperCase()}\u0002WAIT\u0001true\u0002`;
/** Enough different ids to spread over a key index. */
const MIN_REQUESTS = 256;
const MAX_PREPARED_BYTES = 32 * 1024 * 1024;
/** Sends at a given rate are made this often, which is the least that a timer allows. */
const PACE_MS = 1;

export interface SendPlan {
  address: string;
  credentials?: ClientKeys;
  /** Several topics take turns, a queue at a time. */
  topic: string | readonly string[];
  /** In each topic. */
  queues: number;
  bodyBytes: number;
  /** On each connection. */
  inFlight: number;
  connections?: number;
  /** Left out, they are binary. */
  headers?: Headers;
  /** The certificate to trust, for TLS. */
  ca?: string;
  /** Beside those that Java puts on. */
  properties?: string | ((serial: number) => string);
  /** The messages in each send, if it is a batch. */
  batch?: number;
  /** Each connection stops after this many. */
  count?: number;
  /** Each connection sends at this rate, and a send is timed from when it was due. */
  perSecond?: number;
  /** Called for each refusal, which is then no error. */
  refused?: (remark: string | undefined) => void;
}

/** Keeps sends open, and resolves to how many were acknowledged. Any other answer is an error. */
export async function sendFor(plan: SendPlan, durationMs: number, tally?: Tally) {
  using producer = await openProducer(plan);
  return await producer.run(durationMs, tally);
}

/** For a load whose connections are made before it is timed. */
export async function openProducer(plan: SendPlan) {
  const requests = prepare(plan);
  const sockets: Socket[] = [];
  await inParallel(plan.connections ?? 1, 64, async () => {
    const socket = await dial(plan.address, 10_000);
    sockets.push(plan.ca ? connectTls({ socket, ca: plan.ca, servername: 'localhost' }) : socket);
  });
  let turn = 0;
  const next = () => requests[turn++ % requests.length]!;
  return {
    async run(durationMs: number, tally?: Tally) {
      const endMs = performance.now() + durationMs;
      const counts = await Promise.all(sockets.map((socket) => drive(socket, plan, next, endMs, tally)));
      return counts.reduce((sum, count) => sum + count);
    },
    [Symbol.dispose]: () => sockets.forEach((socket) => socket.destroy()),
  };
}

function prepare(plan: SendPlan) {
  const { bodyBytes, batch, properties = '', credentials, headers = 'binary' } = plan;
  const topics = [plan.topic].flat();
  const queues = topics.length * plan.queues;
  const laps = Math.ceil(Math.min(MIN_REQUESTS, MAX_PREPARED_BYTES / bodyBytes / (batch ?? 1)) / queues);
  let serial = 0;
  const newProperties = () =>
    propertiesFor(randomBytes(16)) + (typeof properties === 'string' ? properties : properties(serial++));
  return Array.from({ length: laps * queues }, (_, at) => {
    const entries = Array.from({ length: batch ?? 0 }, () => batchEntry(bodyBytes, newProperties()));
    const body = batch ? Buffer.concat(entries) : newBody(bodyBytes);
    const topic = topics[Math.floor((at % queues) / plan.queues)]!;
    const values = { ...sendValues(topic, at % plan.queues), i: newProperties(), ...(batch && { m: true }) };
    const fields = signedFields(values, body, credentials);
    const code = batch ? RequestCode.sendBatch : RequestCode.sendCompact;
    return prepareRequest(headers, code, fields, body);
  });
}

/** It begins with the checksum of the rest. */
function newBody(bytes: number) {
  const body = randomBytes(bytes);
  body.writeUInt32BE(crc32(body.subarray(4)));
  return body;
}

export function isWholeBody(body: Buffer) {
  return body.readUInt32BE() === crc32(body.subarray(4));
}

function batchEntry(bodyBytes: number, properties: string) {
  const entry = Buffer.concat([Buffer.alloc(20), randomBytes(bodyBytes + 2), Buffer.from(properties)]);
  entry.writeInt32BE(entry.length);
  entry.writeInt32BE(bodyBytes, 16);
  entry.writeUInt16BE(properties.length, 20 + bodyBytes);
  return entry;
}

/** The buffer of the last write, if the kernel took all of that. */
let room: Buffer = NO_BODY;

function drive(socket: Socket, plan: SendPlan, next: () => PreparedRequest, endMs: number, tally?: Tally) {
  const { promise, resolve, reject } = Promise.withResolvers<number>();
  const { inFlight, count = Infinity, perSecond, batch } = plan;
  const startMs = performance.now();
  /** By request id. An id is used again once it is answered. */
  const sentAtMs = new Float64Array(inFlight);
  const freeIds = Array.from(sentAtMs.keys());
  const requests: PreparedRequest[] = [];
  let [sent, acknowledged, nowMs] = [0, 0, startMs];
  const fill = () => {
    const open = inFlight - freeIds.length;
    if (nowMs >= endMs || acknowledged === count) return open === 0 ? resolve(acknowledged) : undefined;
    const due = perSecond ? ((nowMs - startMs) * perSecond) / 1000 - sent : Infinity;
    const length = Math.floor(Math.min(freeIds.length, count - acknowledged - open, due));
    if (length <= 0) return;
    let size = 0;
    for (let at = 0; at < length; at++) size += (requests[at] = next()).bytes.length;
    const bytes = room.length >= size ? room : Buffer.allocUnsafe(size);
    for (let at = 0, start = 0; at < length; start += requests[at++]!.bytes.length) {
      const id = freeIds.pop()!;
      bytes.set(requests[at]!.bytes, start);
      stampId(requests[at]!, id, bytes, start);
      // The wait for the next tick is the load's own doing. Any longer wait counts against the broker.
      sentAtMs[id] = perSecond ? Math.min(nowMs, startMs + (++sent * 1000) / perSecond + PACE_MS) : nowMs;
    }
    socket.write(bytes.subarray(0, size));
    room = socket.writableLength === 0 ? bytes : NO_BODY;
  };
  const splitter = new FrameSplitter(MAX_FRAME_BYTES, (frame) => {
    const id = idOf(frame);
    freeIds.push(id);
    if (codeOf(frame) === 0) {
      acknowledged++;
      tally?.add(nowMs - sentAtMs[id]!, batch);
    } else if (plan.refused) plan.refused(decodeCommand(frame).remark);
    else reject(new Error(`a send failed with ${decodeCommand(frame).code}: ${decodeCommand(frame).remark}`));
  });
  const onData = (chunk: Buffer) => {
    nowMs = performance.now();
    splitter.push(chunk);
    if (!perSecond) fill();
  };
  const onClose = () => reject(socket.errored ?? new Error('the broker closed the connection'));
  const pace = perSecond && setInterval(() => ((nowMs = performance.now()), fill()), PACE_MS);
  socket
    .on('error', () => undefined)
    .on('close', onClose)
    .on('data', onData);
  fill();
  return promise.finally(() => {
    clearInterval(pace);
    socket.off('close', onClose).off('data', onData);
  });
}
