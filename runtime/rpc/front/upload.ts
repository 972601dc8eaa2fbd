import type { Readable } from 'node:stream';
import { STREAM_WINDOW_BYTES } from '../model/limits.ts';

/** Passes on a request's body, or an upgraded connection's bytes, only as fast as the worker asks for them. */
export class Upload {
  readonly #source: Readable;
  readonly #send: (items: string, isLast: boolean) => void;
  #isWanted = false;

  constructor(source: Readable, send: (items: string, isLast: boolean) => void) {
    this.#source = source.on('readable', this.#pump).on('end', this.#pump);
    this.#send = send;
  }

  demand(): void {
    this.#isWanted = true;
    this.#pump();
  }

  /** Drops the rest. Closing the connection could reset it before the client has read its response. */
  discard(): void {
    this.#isWanted = false;
    this.#source.off('readable', this.#pump).off('end', this.#pump).resume();
  }

  readonly #pump = (): void => {
    if (!this.#isWanted) return;
    let items = '';
    for (let chunk; items.length < STREAM_WINDOW_BYTES && (chunk = this.#source.read() as Buffer | null);)
      items += chunk.toString('latin1');
    const isLast = this.#source.readableEnded;
    if (items === '' && !isLast) return;
    this.#isWanted = false;
    this.#send(items, isLast);
  };
}
