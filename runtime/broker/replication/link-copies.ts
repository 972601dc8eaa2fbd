import type { TLSSocket } from 'node:tls';
import { getOrInsert } from '../../control/maps.ts';
import { changedPage } from '../store/pages.ts';
import type { Page, PageRequest } from '../store/pages.ts';
import { encodeHeader, encodePage, encodePageRequest } from './wire.ts';
import type { PageFrame, RepairFrame } from './wire.ts';

const NO_BYTES = Buffer.alloc(0);

/** A member answers the other end from these. */
export interface Originals {
  records(offset: number): Promise<Buffer>;
  page(request: PageRequest): Promise<Page>;
}

/** Over one link, asks the other end for copies of what this end lacks, and gives it copies in turn. */
export class LinkCopies {
  readonly #socket: TLSSocket;
  readonly #originals: Originals;
  readonly #wanted = new Map<number, PromiseWithResolvers<Buffer>>();
  #onPage: ((page: Page) => void) | undefined;

  constructor(socket: TLSSocket, originals: Originals) {
    this.#socket = socket;
    this.#originals = originals;
    socket.on('close', () => {
      for (const { resolve } of this.#wanted.values()) resolve(NO_BYTES);
      this.#onPage?.(changedPage());
    });
  }

  /** Fetches the other end's records from `offset` on. */
  records(offset: number): Promise<Buffer> {
    const answer = getOrInsert(this.#wanted, offset, () => Promise.withResolvers<Buffer>());
    this.#socket.write(encodeHeader('want', 0, offset));
    return answer.promise;
  }

  /** Only one page may be asked for at a time. */
  readonly page = async (request: PageRequest): Promise<Page> => {
    if (this.#socket.destroyed) return changedPage();
    this.#socket.write(encodePageRequest(request));
    return new Promise((resolve) => (this.#onPage = resolve));
  };

  receive(frame: RepairFrame | PageFrame): void {
    switch (frame.type) {
      case 'copy':
        this.#wanted.get(frame.offset)?.resolve(Buffer.from(frame.records));
        return void this.#wanted.delete(frame.offset);
      case 'page':
        this.#onPage?.(frame.page);
        return void (this.#onPage = undefined);
      case 'want':
        return this.#answer(
          this.#originals
            .records(frame.offset)
            .then((copy) => Buffer.concat([encodeHeader('copy', copy.length, frame.offset), copy])),
        );
      case 'wantPage':
        return this.#answer(this.#originals.page(frame.request).then(encodePage));
    }
  }

  #answer(answer: Promise<Buffer>): void {
    answer.then(
      (frame) => this.#socket.write(frame),
      (error: unknown) => this.#socket.destroy(error as Error),
    );
  }
}
