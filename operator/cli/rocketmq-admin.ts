import { connect } from 'node:net';
import { connect as connectTls } from 'node:tls';
import { decodeCommand, encodeCommand, MAX_FRAME_BYTES } from '../../runtime/broker/remoting/frame.ts';
import { sign } from '../../runtime/broker/remoting/signature.ts';
import { SigningKey } from '../../runtime/broker/remoting/signing-key.ts';
import { FrameSplitter } from '../../runtime/io/frame-splitter.ts';
import { messageOf, UserError } from '../platform/errors.ts';

const TIMEOUT_MS = 15_000;
const NO_BODY = Buffer.alloc(0);

export interface AdminAccess {
  readonly accessKey?: string;
  readonly secretKey?: string;
  readonly tls?: boolean;
}

/** Sends one request to a RocketMQ name server or broker, and parses its answer as JSON. */
export async function askRocketMq(
  address: string,
  code: number,
  { accessKey, secretKey, tls }: AdminAccess,
): Promise<unknown> {
  const url = URL.parse(`tcp://${address}`);
  if (!url?.port)
    throw new UserError(`"${address}" is not an address; write HOST:PORT, such as namesrv:9876`);
  const target = { host: url.hostname.replace(/^\[(.*)\]$/, '$1'), port: Number(url.port) };
  const socket = tls ? connectTls(target) : connect(target);
  const { promise, resolve, reject } = Promise.withResolvers<ReturnType<typeof decodeCommand>>();
  const splitter = new FrameSplitter(MAX_FRAME_BYTES, (frame) => resolve(decodeCommand(frame)));
  socket.setTimeout(TIMEOUT_MS, () => reject(new Error(`it did not answer within ${TIMEOUT_MS / 1000} s`)));
  socket.on('error', reject).on('close', () => reject(new Error('it closed the connection')));
  socket.on('data', (chunk: Buffer) => void Promise.try(() => splitter.push(chunk)).catch(reject));
  const key = { AccessKey: accessKey };
  const fields = secretKey ? { ...key, Signature: sign(key, NO_BODY, new SigningKey(secretKey)) } : {};
  socket.write(encodeCommand(false, 1, 0, { code, fields }));
  try {
    const answer = await promise;
    if (answer.code !== 0)
      throw new Error(`it answered ${answer.code}, ${JSON.stringify(answer.remark?.slice(0, 300))}`);
    // RocketMQ writes a broker's id as a key without quotes, which is not valid JSON.
    return JSON.parse(
      answer.body
        .toString()
        .replaceAll(/("(?:[^"\\]|\\.)*")|(?<=[{,])(\d+)(?=:)/g, (all, text) => text ?? `"${all}"`),
    );
  } catch (error) {
    const hint = secretKey
      ? ''
      : '; if it has access control, set ROCKETMQ_ACCESS_KEY and ROCKETMQ_SECRET_KEY';
    throw new UserError(
      `cannot read from RocketMQ at ${address}: ${messageOf(error)}${socket.bytesRead > 0 ? hint : ''}`,
    );
  } finally {
    socket.destroy();
  }
}
