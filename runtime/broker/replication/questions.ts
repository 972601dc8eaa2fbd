import type { TLSSocket } from 'node:tls';
import { PeerError } from '../model/peers.ts';
import type { AnswerTo, Question } from '../model/peers.ts';
import { readValues, writeValue } from './peer-socket.ts';

/** Members of release 0.1 speak this protocol too. */
export const QUESTIONS_PROTOCOL = 'calls.v1.sluice.dev';

type Frame = [id: number, content: unknown, error?: string];

export function answerQuestions(socket: TLSSocket, answer: (question: Question) => Promise<AnswerTo>): void {
  readValues(socket, (frame) => {
    const [id, question] = frame as Frame;
    answer(question as Question).then(
      (content) => writeValue(socket, [id, content]),
      (error: Error) => writeValue(socket, [id, null, error.message]),
    );
  });
}

/** This is the asking end of a socket. One question that fails leaves the others to be answered. */
export class Asker {
  readonly #socket: TLSSocket;
  readonly #waiting = new Map<number, PromiseWithResolvers<unknown>>();
  #lastId = 0;
  #isRetired = false;

  constructor(socket: TLSSocket) {
    this.#socket = socket;
    readValues(socket, (frame) => {
      const [id, content, error] = frame as Frame;
      if (error === undefined) this.#waiting.get(id)?.resolve(content);
      else this.#waiting.get(id)?.reject(new PeerError('Declined', error));
    });
    socket.on('close', () => {
      const error = new PeerError('Unreachable', socket.errored?.message ?? 'the member hung up');
      for (const { reject } of this.#waiting.values()) reject(error);
    });
  }

  get isUsable(): boolean {
    return !this.#isRetired && !this.#socket.destroyed;
  }

  async ask(question: Question, timeoutMs?: number): Promise<unknown> {
    const id = ++this.#lastId;
    const answer = Promise.withResolvers<unknown>();
    const giveUp = (): void => answer.reject(new PeerError('TimedOut', `no answer came in ${timeoutMs} ms`));
    const timer = timeoutMs === undefined ? undefined : setTimeout(giveUp, timeoutMs);
    this.#waiting.set(id, answer);
    writeValue(this.#socket, [id, question]);
    try {
      return await answer.promise;
    } finally {
      clearTimeout(timer);
      this.#waiting.delete(id);
      if (this.#isRetired) this.retire();
    }
  }

  /** Closes the socket once no question is open on it. */
  retire(): void {
    this.#isRetired = true;
    if (this.#waiting.size === 0) this.#socket.destroy();
  }
}
