// A light consumer. It reads into the same buffers again and again, so that the cores are left to the broker.
import { createHmac } from 'node:crypto';
import { once } from 'node:events';
import { connect } from 'node:net';
import { RequestCode, ResponseCode } from '../../../runtime/broker/remoting/codes.ts';
import { decodeCommand, MAX_FRAME_BYTES, NO_BODY } from '../../../runtime/broker/remoting/frame.ts';
import { FrameSplitter } from '../../../runtime/io/frame-splitter.ts';
import { TurnBatch } from '../../../runtime/io/turn-batch.ts';
import { type ClientKeys, signedFields } from '../../support/remoting-client.ts';
import {
  bodyStartOf,
  codeOf,
  type Headers,
  idOf,
  numberAfter,
  prepareRequest,
  stampId,
  writeDigits,
} from '../load-frames.ts';
import { isWholeBody } from '../send-load.ts';
import type { Broker } from './brokers.ts';

/** What RocketMQ's consumers ask for. */
const PULL_COUNT = 32;
/** These are positions in a pulled message. The first is that of the offset's lower half. */
const [QUEUE_OFFSET_AT, BODY_AT] = [24, 88];
const PullFlag = { hold: 2, subscription: 4 };
const NEXT_OFFSET = Buffer.from('nextBeginOffset');

/** A cursor has one pull open at a time. */
export interface Cursor {
  readonly topic: string;
  readonly queueId: number;
  offset: number;
  readonly holdMs?: number;
  /** Header fields in place of the usual ones. */
  readonly values?: object;
  /** The filter in `values` passes exactly every so manyth message of a queue. */
  readonly passesOneIn?: number;
}

/** Moves the cursor, and returns how many messages came, after checking their order, their count and the first one's body. */
function take(answer: Buffer, cursor: Cursor) {
  const code = codeOf(answer);
  if (code === ResponseCode.pullNotFound) return undefined;
  if (code !== 0 && code !== ResponseCode.pullRetryImmediately)
    throw new Error(`a pull failed with ${code}: ${decodeCommand(answer).remark}`);
  const { offset, passesOneIn = 1 } = cursor;
  const start = bodyStartOf(answer);
  const first = start < answer.length ? answer.readUInt32BE(start + QUEUE_OFFSET_AT) : offset;
  let [count, at] = [0, start];
  for (; at < answer.length; at += answer.readInt32BE(at), count++)
    if (answer.readUInt32BE(at + QUEUE_OFFSET_AT) !== first + count * passesOneIn)
      throw new Error('a pull is out of order, or has messages that its filter excludes');
  cursor.offset = numberAfter(answer, NEXT_OFFSET);
  const isComplete = Math.abs(cursor.offset - offset - count * passesOneIn) < passesOneIn;
  if (at !== answer.length || first < offset || first >= offset + passesOneIn || !isComplete)
    throw new Error('a pull lacks messages');
  const bodyAt = start + BODY_AT;
  if (count > 0 && !isWholeBody(answer.subarray(bodyAt, bodyAt + answer.readInt32BE(bodyAt - 4))))
    throw new Error('a body has changed');
  return count;
}

/** A cursor's pull is encoded once. It then serves for every offset that has as many digits. */
function preparePull(cursor: Cursor, headers: Headers, credentials: ClientKeys | undefined) {
  const { topic, queueId, offset, holdMs = 0 } = cursor;
  const values = {
    consumerGroup: 'readers',
    topic,
    queueId,
    queueOffset: offset,
    maxMsgNums: PULL_COUNT,
    sysFlag: PullFlag.subscription | (holdMs && PullFlag.hold),
    commitOffset: 0,
    suspendTimeoutMillis: holdMs,
    subscription: '*',
    subVersion: 0,
    expressionType: 'TAG',
    ...cursor.values,
  };
  const fields: Record<string, string> = signedFields(values, NO_BODY, credentials);
  const request = prepareRequest(headers, RequestCode.pull, fields);
  const { bytes } = request;
  const placeOf = (name: string) => bytes.indexOf(fields[name] ?? '', bytes.indexOf(name));
  const [offsetAt, signatureAt, digits] = [
    placeOf('queueOffset'),
    placeOf('Signature'),
    String(offset).length,
  ];
  // A signature covers the values in the order of their names.
  const names = Object.keys(fields)
    .filter((name) => name !== 'Signature')
    .sort();
  const [before, after] = [
    names.filter((it) => it < 'queueOffset'),
    names.filter((it) => it > 'queueOffset'),
  ].map((part) => part.map((name) => fields[name]).join(''));
  return {
    digits,
    stamp(id: number, queueOffset: number) {
      stampId(request, id, bytes, 0);
      writeDigits(bytes, queueOffset, offsetAt, digits);
      if (!credentials) return bytes;
      const signature = createHmac('sha1', credentials.secretKey).update(`${before}${queueOffset}${after}`);
      bytes.write(signature.digest('base64'), signatureAt, 'latin1');
      return bytes;
    },
  };
}

export async function openPuller(
  { address, credentials }: Pick<Broker, 'address' | 'credentials'>,
  headers: Headers = 'binary',
) {
  const prepared = new WeakMap<Cursor, ReturnType<typeof preparePull>>();
  /** By request id. An id is used again once it is answered. */
  const open: { cursor: Cursor; done: PromiseWithResolvers<number | undefined> }[] = [];
  const freeIds: number[] = [];
  const splitter = new FrameSplitter(MAX_FRAME_BYTES, (answer) => {
    const id = idOf(answer);
    const { cursor, done } = open[id]!;
    freeIds.push(id);
    try {
      done.resolve(take(answer, cursor));
    } catch (error) {
      done.reject(error);
    }
  });
  splitter.room = Buffer.allocUnsafeSlow(5 * 1024 * 1024);
  const buffer = Buffer.allocUnsafeSlow(256 * 1024);
  const callback = (length: number) => (splitter.push(buffer.subarray(0, length)), true);
  const { hostname: host, port } = new URL(`tcp://${address}`);
  const socket = connect({ host, port: Number(port), noDelay: true, onread: { buffer, callback } });
  await once(socket, 'connect');
  const closed = () => socket.errored ?? new Error('the connection closed');
  socket.on('error', () => undefined).on('close', () => open.forEach(({ done }) => done.reject(closed())));
  const output = new TurnBatch<Buffer>((frames) => socket.writable && socket.write(Buffer.concat(frames)));
  return {
    /** Resolves to how many messages came, or to undefined at the queue's end. */
    pull(cursor: Cursor) {
      if (socket.destroyed) return Promise.reject(closed());
      if (prepared.get(cursor)?.digits !== String(cursor.offset).length)
        prepared.set(cursor, preparePull(cursor, headers, credentials));
      const id = freeIds.pop() ?? open.length;
      const done = Promise.withResolvers<number | undefined>();
      open[id] = { cursor, done };
      output.add(prepared.get(cursor)!.stamp(id, cursor.offset));
      return done.promise;
    },
    close: () => void socket.destroy(),
  };
}
