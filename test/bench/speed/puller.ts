// A light consumer. It reads into the same buffers again and again, so that the cores are left to the broker.
import { once } from 'node:events';
import { connect } from 'node:net';
import { RequestCode, ResponseCode } from '../../../runtime/broker/remoting/codes.ts';
import {
  type Command,
  decodeCommand,
  encodeCommand,
  MAX_FRAME_BYTES,
  NO_BODY,
} from '../../../runtime/broker/remoting/frame.ts';
import { FrameSplitter } from '../../../runtime/io/frame-splitter.ts';
import { SlotTable } from '../../../runtime/io/slot-table.ts';
import { TurnBatch } from '../../../runtime/io/turn-batch.ts';
import { signedFields } from '../../support/remoting-client.ts';
import { isWholeBody } from '../send-load.ts';
import type { Broker } from './brokers.ts';

/** What RocketMQ's consumers ask for. */
const PULL_COUNT = 32;
const QUEUE_OFFSET_AT = 24;
const BODY_AT = 88;
const PullFlag = { hold: 2, subscription: 4 };

export interface Cursor {
  readonly topic: string;
  readonly queueId: number;
  offset: number;
  /** Header fields in place of the usual ones. A filter must pass at most one message in four. */
  readonly values?: object;
}

/** Moves the cursor, and returns how many messages came, after checking their order, their count and the first one's body. */
function take({ code, remark, fields, body }: Command, cursor: Cursor) {
  if (code === ResponseCode.pullNotFound) return undefined;
  if (code !== 0 && code !== ResponseCode.pullRetryImmediately)
    throw new Error(`a pull failed with ${code}: ${remark}`);
  const { offset, values = {} } = cursor;
  let [count, at, last] = [0, 0, offset - 1];
  for (; at < body.length; at += body.readInt32BE(at), count++)
    if (last >= (last = body.readUInt32BE(at + QUEUE_OFFSET_AT))) throw new Error('a pull is out of order');
  cursor.offset = Number(fields.nextBeginOffset);
  const scanned = cursor.offset - offset;
  if (at !== body.length || ('subscription' in values ? count > 1 + scanned / 4 : count !== scanned))
    throw new Error('a pull lacks messages, or has some that its filter excludes');
  if (count > 0 && !isWholeBody(body.subarray(BODY_AT, BODY_AT + body.readInt32BE(BODY_AT - 4))))
    throw new Error('a body has changed');
  return count;
}

export async function openPuller({ address, credentials }: Pick<Broker, 'address' | 'credentials'>) {
  const open = new SlotTable<{ cursor: Cursor; done: PromiseWithResolvers<number | undefined> }>();
  const splitter = new FrameSplitter(MAX_FRAME_BYTES, (frame) => {
    const answer = decodeCommand(frame);
    const { cursor, done } = open.take(answer.opaque)!;
    done.resolve(take(answer, cursor));
  });
  splitter.room = Buffer.allocUnsafeSlow(5 * 1024 * 1024);
  const buffer = Buffer.allocUnsafeSlow(256 * 1024);
  const callback = (length: number) => (splitter.push(buffer.subarray(0, length)), true);
  const { hostname: host, port } = new URL(`tcp://${address}`);
  const socket = connect({ host, port: Number(port), noDelay: true, onread: { buffer, callback } });
  await once(socket, 'connect');
  socket.on('close', () =>
    open.values().forEach(({ done }) => done.reject(new Error('the connection closed'))),
  );
  const output = new TurnBatch<Buffer>((frames) => socket.writable && socket.write(Buffer.concat(frames)));
  return {
    /** Resolves to how many messages came, or to undefined at the queue's end. */
    pull(cursor: Cursor, holdMs = 0) {
      const values = {
        consumerGroup: 'readers',
        topic: cursor.topic,
        queueId: cursor.queueId,
        queueOffset: cursor.offset,
        maxMsgNums: PULL_COUNT,
        sysFlag: PullFlag.subscription | (holdMs && PullFlag.hold),
        commitOffset: 0,
        suspendTimeoutMillis: holdMs,
        subscription: '*',
        subVersion: 0,
        expressionType: 'TAG',
        ...cursor.values,
      };
      const done = Promise.withResolvers<number | undefined>();
      const fields = signedFields(values, NO_BODY, credentials);
      output.add(encodeCommand(true, open.add({ cursor, done }), 0, { code: RequestCode.pull, fields }));
      return done.promise;
    },
    close: () => void socket.destroy(),
  };
}
