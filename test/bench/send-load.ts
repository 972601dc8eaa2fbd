// A light producer. It signs one request for each queue beforehand, so that the cores are left to the broker.
import { randomBytes } from 'node:crypto';
import { FrameSplitter } from '../../runtime/io/frame-splitter.ts';
import { RequestCode } from '../../runtime/broker/remoting/codes.ts';
import { MAX_FRAME_BYTES, decodeCommand, encodeCommand } from '../../runtime/broker/remoting/frame.ts';
import { type ClientKeys, dial, sendValues, signedFields } from '../support/remoting-client.ts';

/** Where the request id and the code are in a frame with a binary header. */
const OPAQUE_AT = 13;
const CODE_AT = 8;
/** What the Java producer puts on every message. */
const PROPERTIES = 'UNIQ_KEY\u00017F0000010A1B2C3D4E5F60718293A4B5\u0002WAIT\u0001true\u0002';

export interface SendPlan {
  address: string;
  credentials: ClientKeys;
  topic: string;
  queues: number;
  bodyBytes: number;
  inFlight: number;
  /** Beside those that Java puts on. */
  properties?: string;
  /** Stops after this many. */
  count?: number;
  /** Called for each refusal, which is then no error. */
  refused?: (remark: string | undefined) => void;
}

/** Keeps `inFlight` sends open on one connection, and resolves to how many were acknowledged. Any other answer is an error. */
export async function sendFor(plan: SendPlan, durationMs: number) {
  const requests = Array.from({ length: plan.queues }, (_, queueId) => {
    const body = randomBytes(plan.bodyBytes);
    const fields = signedFields(
      { ...sendValues(plan.topic, queueId), i: PROPERTIES + (plan.properties ?? '') },
      body,
      plan.credentials,
    );
    return encodeCommand(true, 0, 0, { code: RequestCode.sendCompact, fields, body });
  });
  const socket = await dial(plan.address, 5000);
  const { promise, resolve, reject } = Promise.withResolvers<number>();
  const endMs = performance.now() + durationMs;
  let sent = 0;
  let acknowledged = 0;
  let refused = 0;
  const open = () => sent - acknowledged - refused;
  const fill = () => {
    const frames = Array.from(
      { length: Math.min(plan.inFlight, (plan.count ?? Infinity) - acknowledged) - open() },
      (_, at) => requests[(sent + at) % plan.queues]!,
    );
    const bytes = Buffer.concat(frames);
    frames.reduce((at, frame) => (bytes.writeInt32BE(++sent, at + OPAQUE_AT), at + frame.length), 0);
    socket.write(bytes);
  };
  const splitter = new FrameSplitter(MAX_FRAME_BYTES, (frame) => {
    if (frame.readInt16BE(CODE_AT) === 0) acknowledged++;
    else if (plan.refused) {
      refused++;
      plan.refused(decodeCommand(frame).remark);
    } else reject(new Error(`a send failed: ${decodeCommand(frame).remark}`));
  });
  socket.on('error', reject).on('close', () => reject(new Error('the broker closed the connection')));
  socket.on('data', (chunk: Buffer) => {
    splitter.push(chunk);
    if (performance.now() < endMs && acknowledged !== plan.count) fill();
    else if (open() === 0) resolve(acknowledged);
  });
  fill();
  return promise.finally(() => socket.destroy());
}
