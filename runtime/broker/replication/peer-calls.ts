import type { TLSSocket } from 'node:tls';
import { decode, encode } from '@msgpack/msgpack';
import type { Address } from '../../control/settings.ts';
import { FrameSplitter, LENGTH_BYTES } from '../../io/frame-splitter.ts';
import { PeerError } from '../model/peers.ts';
import type { AnswerTo, Peers, Question, QuestionType } from '../model/peers.ts';
import type { PeerPort } from './peer-port.ts';

const PROTOCOL = 'calls.v1.sluice.dev';
const MAX_FRAME_BYTES = 16 * 1024 * 1024;
const IDLE_TIMEOUT_MS = 60_000;

type Frame = [id: number, content: unknown, error?: string];

interface Line {
  readonly socket: TLSSocket;
  readonly waiting: Map<number, PromiseWithResolvers<unknown>>;
}

/** Questions and answers between members, of one shard or of two. */
export class PeerCalls implements Peers {
  readonly #port: PeerPort;
  readonly #lines = new Map<string, Line>();
  #lastId = 0;

  constructor(port: PeerPort, answer: (question: Question) => Promise<unknown>) {
    this.#port = port;
    port.serve(PROTOCOL, (socket) =>
      listen(socket, ([id, question]) => {
        answer(question as Question).then(
          (content) => write(socket, [id, content]),
          (error: Error) => write(socket, [id, null, error.message]),
        );
      }),
    );
  }

  /** A call that times out ends the connection, since the address may lead to another member by now. */
  async ask<Type extends QuestionType>(
    address: Address,
    question: Question<Type>,
    timeoutMs: number,
  ): Promise<AnswerTo<Type>> {
    const { socket, waiting } = this.#lineTo(address);
    const id = ++this.#lastId;
    const answer = Promise.withResolvers<unknown>();
    const timer = setTimeout(() => socket.destroy(new PeerError('TimedOut', 'it did not answer')), timeoutMs);
    waiting.set(id, answer);
    write(socket, [id, question]);
    try {
      return (await answer.promise) as AnswerTo<Type>;
    } finally {
      clearTimeout(timer);
      waiting.delete(id);
    }
  }

  /** Fails the calls that are open. */
  hangUp(address: Address): void {
    this.#lines.get(nameOf(address))?.socket.destroy();
  }

  #lineTo(address: Address): Line {
    const name = nameOf(address);
    const known = this.#lines.get(name);
    if (known && !known.socket.destroyed) return known;
    const line: Line = { socket: this.#port.dial(address, PROTOCOL), waiting: new Map() };
    this.#lines.set(name, line);
    listen(line.socket, ([id, content, error]) => {
      if (error === undefined) return line.waiting.get(id)?.resolve(content);
      line.socket.destroy(new PeerError('Declined', error));
    });
    line.socket.on('close', () => {
      if (this.#lines.get(name) === line) this.#lines.delete(name);
      const { errored } = line.socket;
      const error =
        errored instanceof PeerError
          ? errored
          : new PeerError('Unreachable', errored?.message ?? 'it hung up');
      for (const { reject } of line.waiting.values()) reject(error);
    });
    return line;
  }
}

function nameOf({ host, port }: Address): string {
  return `${host} ${port}`;
}

function listen(socket: TLSSocket, take: (frame: Frame) => void): void {
  const splitter = new FrameSplitter(MAX_FRAME_BYTES, (frame) =>
    take(decode(frame.subarray(LENGTH_BYTES)) as Frame),
  );
  socket.setNoDelay(true).setTimeout(IDLE_TIMEOUT_MS, () => socket.destroy());
  socket.on('error', () => undefined).on('end', () => socket.destroy());
  socket.on('data', (chunk: Buffer) => {
    try {
      splitter.push(chunk);
    } catch (error) {
      socket.destroy(error as Error);
    }
  });
}

function write(socket: TLSSocket, frame: Frame): void {
  const content = encode(frame, { ignoreUndefined: true });
  const length = Buffer.allocUnsafe(LENGTH_BYTES);
  length.writeUInt32BE(content.length);
  socket.write(Buffer.concat([length, content]));
}
