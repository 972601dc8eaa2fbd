import type { Readable } from 'node:stream';
import { STREAM_WINDOW_BYTES } from '../model/limits.ts';

/** Passes on a request's body, or an upgraded connection's bytes, only as fast as the worker asks for them. */
export class Upload {
  readonly #source: Readable;
  readonly #send: (items: string, isLast: boolean) => void;
  #isWanted = false;
  #isOver = false;

  constructor(source: Readable, send: (items: string, isLast: boolean) => void) {
    this.#source = source.on('readable', this.#pump).on('end', this.#pump);
    this.#send = send;
  }

  demand(): void {
    this.#isWanted = true;
    this.#pump();
  }

  /** Sends the end of a body that has all arrived, without waiting to be asked. */
  sendRest(): void {
    if (!this.#isOver) this.#send(this.#take(Infinity), (this.#isOver = true));
  }

  /** Drops the rest. Closing the connection could reset it before the client has read its response. */
  discard(): void {
    this.#isOver = true;
    this.#source.off('readable', this.#pump).off('end', this.#pump).resume();
  }

  readonly #pump = (): void => {
    if (!this.#isWanted || this.#isOver) return;
    const items = this.#take(STREAM_WINDOW_BYTES);
    this.#isOver = this.#source.readableEnded;
    if (items === '' && !this.#isOver) return;
    this.#isWanted = false;
    this.#send(items, this.#isOver);
  };

  #take(enoughBytes: number): string {
    let items = '';
    for (let chunk; items.length < enoughBytes && (chunk = this.#source.read() as Buffer | null);)
      items += chunk.toString('latin1');
    return items;
  }
}
