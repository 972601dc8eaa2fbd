import { connect, isIP, type Socket } from 'node:net';
import { type ConnectionOptions, connect as connectTls } from 'node:tls';
import {
  type Command,
  decodeCommand,
  encodeCommand,
  Flag,
  MAX_FRAME_BYTES,
  NO_BODY,
} from '../../runtime/broker/remoting/frame.ts';
import { sign } from '../../runtime/broker/remoting/signature.ts';
import { SigningKey } from '../../runtime/broker/remoting/signing-key.ts';
import { FrameSplitter } from '../../runtime/io/frame-splitter.ts';
import { UserError } from '../platform/errors.ts';

const CONNECT_TIMEOUT_MS = 10_000;

export interface Keys {
  readonly accessKey?: string;
  readonly secretKey?: string;
}

export interface RemotingAccess extends Keys {
  readonly tls?: ConnectionOptions;
}

/** Keys are never taken from the command line, which other users of the machine can read. */
export function keysFromEnvironment(): Keys {
  return {
    accessKey: process.env.ROCKETMQ_ACCESS_KEY?.trim(),
    secretKey: process.env.ROCKETMQ_SECRET_KEY?.trim(),
  };
}

/** Makes signed requests of RocketMQ's remoting protocol on one connection. */
export class RemotingClient {
  readonly #socket: Socket;
  readonly #keys: Keys;
  readonly #waiting = new Map<number, PromiseWithResolvers<Command>>();
  #lastOpaque = 0;
  #failure: Error | undefined;

  constructor(address: string, { tls, ...keys }: RemotingAccess) {
    const url = URL.parse(`tcp://${address}`);
    if (!url?.port)
      throw new UserError(`"${address}" is not an address; write HOST:PORT, such as namesrv:9876`);
    const target = { host: url.hostname.replace(/^\[(.*)\]$/, '$1'), port: Number(url.port) };
    const servername = tls?.servername ?? (isIP(target.host) ? undefined : target.host);
    const socket = tls ? connectTls({ ...target, ...tls, servername }) : connect(target);
    this.#socket = socket.setNoDelay();
    this.#keys = keys;
    const splitter = new FrameSplitter(MAX_FRAME_BYTES, (frame) => {
      const answer = decodeCommand(frame);
      if (answer.flag & Flag.response) this.#waiting.get(answer.opaque)?.resolve(answer);
    });
    socket.setTimeout(CONNECT_TIMEOUT_MS, () =>
      this.#fail(new Error('it did not take the connection in time')),
    );
    socket.once(tls ? 'secureConnect' : 'connect', () => socket.setTimeout(0));
    socket.on('error', (error) => this.#fail(error));
    socket.on('close', () => this.#fail(new Error('it closed the connection')));
    socket.on(
      'data',
      (chunk: Buffer) =>
        void Promise.try(() => splitter.push(chunk)).catch((error: Error) => this.#fail(error)),
    );
  }

  get isClosed(): boolean {
    return this.#failure !== undefined;
  }

  async request(
    code: number,
    timeoutMs: number,
    values: Record<string, string> = {},
    body: Buffer = NO_BODY,
  ): Promise<Command> {
    if (this.#failure) throw this.#failure;
    const { accessKey, secretKey } = this.#keys;
    const signed = { ...values, AccessKey: accessKey };
    const fields = secretKey
      ? { ...signed, Signature: sign(signed, body, new SigningKey(secretKey)) }
      : values;
    const opaque = ++this.#lastOpaque;
    const answer = Promise.withResolvers<Command>();
    using _ = setTimeout(
      () => answer.reject(new Error(`it did not answer within ${timeoutMs / 1000} s`)),
      timeoutMs,
    );
    this.#waiting.set(opaque, answer);
    this.#socket.write(encodeCommand(false, opaque, 0, { code, fields, body }));
    return await answer.promise.finally(() => this.#waiting.delete(opaque));
  }

  [Symbol.dispose](): void {
    this.#socket.destroy();
  }

  #fail(error: Error): void {
    this.#failure ??= error;
    this.#socket.destroy();
    for (const { reject } of this.#waiting.values()) reject(this.#failure);
  }
}
