// The compression of HTTP/2's headers, from RFC 7541.
import { decodeHuffman } from './huffman.ts';
import { ConnectionError, ErrorCode } from './protocol.ts';

/** A client may keep this much in the table unless it is told otherwise, and this server leaves it so. */
const MAX_TABLE_BYTES = 4096;
/** The protocol counts this much for a field beside its name and value. */
const FIELD_OVERHEAD_BYTES = 32;
/** The bits that begin each kind of entry in a block. A literal with none of them is not added to the table. */
const Entry = { indexed: 0x80, added: 0x40, tableSize: 0x20 } as const;
const IS_HUFFMAN = 0x80;
const NAME = /^:?[a-z\d!#$%&'*+.^_`|~-]+$/;
const NOT_IN_VALUE = /[\0\r\n]/;
const OF_HTTP_1 = new Set(['connection', 'keep-alive', 'proxy-connection', 'transfer-encoding', 'upgrade']);

/** A block that begins with this says that its sender keeps nothing in the table. */
export const EMPTY_TABLE = Buffer.of(Entry.tableSize);

export interface Field {
  readonly name: string;
  readonly value: string;
  readonly bytes: number;
  /** Whether HTTP/2 allows it. This is worked out once, however often the field is then named by its index. */
  readonly isAllowed: boolean;
}

/** Appendix A. Its first index is 1. */
const STATIC_TABLE =
  `:authority|:method GET|:method POST|:path /|:path /index.html|:scheme http|:scheme https|:status 200
  :status 204|:status 206|:status 304|:status 400|:status 404|:status 500|accept-charset|accept-encoding gzip, deflate
  accept-language|accept-ranges|accept|access-control-allow-origin|age|allow|authorization|cache-control
  content-disposition|content-encoding|content-language|content-length|content-location|content-range|content-type
  cookie|date|etag|expect|expires|from|host|if-match|if-modified-since|if-none-match|if-range|if-unmodified-since
  last-modified|link|location|max-forwards|proxy-authenticate|proxy-authorization|range|referer|refresh|retry-after
  server|set-cookie|strict-transport-security|transfer-encoding|user-agent|vary|via|www-authenticate`
    .split(/\||\n +/)
    .map((entry) => {
      const [name, ...words] = entry.split(' ');
      return toField(name!, words.join(' '));
    });

/** Reads the header blocks of one connection. It must be given every one, since each may change the table. */
export class HeaderDecoder {
  /** The newest is last. */
  readonly #table: Field[] = [];
  #tableBytes = 0;
  #maxTableBytes = MAX_TABLE_BYTES;
  #at = 0;
  #end = 0;

  decode(bytes: Buffer, start: number, end: number): Field[] {
    const fields: Field[] = [];
    this.#at = start;
    this.#end = end;
    while (this.#at < end) {
      const first = bytes[this.#at]!;
      if (first & Entry.indexed) fields.push(this.#lookUp(this.#readNumber(bytes, 7)));
      else if (first & Entry.added) fields.push(this.#add(this.#readLiteral(bytes, 6)));
      else if (!(first & Entry.tableSize)) fields.push(this.#readLiteral(bytes, 4));
      else if (fields.length === 0) this.#resize(this.#readNumber(bytes, 5));
      else refuse('the size of the header table is changed after a field');
    }
    return fields;
  }

  #lookUp(index: number): Field {
    const field =
      index <= STATIC_TABLE.length
        ? STATIC_TABLE[index - 1]
        : this.#table[this.#table.length + STATIC_TABLE.length - index];
    return field ?? refuse(`the header table has no entry ${index}`);
  }

  #add(field: Field): Field {
    this.#table.push(field);
    this.#tableBytes += field.bytes;
    this.#evict();
    return field;
  }

  #resize(bytes: number): void {
    if (bytes > MAX_TABLE_BYTES) refuse(`the header table may have at most ${MAX_TABLE_BYTES} bytes`);
    this.#maxTableBytes = bytes;
    this.#evict();
  }

  #evict(): void {
    while (this.#tableBytes > this.#maxTableBytes) this.#tableBytes -= this.#table.shift()!.bytes;
  }

  #readLiteral(bytes: Buffer, indexBits: number): Field {
    const index = this.#readNumber(bytes, indexBits);
    return toField(index === 0 ? this.#readText(bytes) : this.#lookUp(index).name, this.#readText(bytes));
  }

  #readText(bytes: Buffer): string {
    const isHuffman = bytes[this.#at]! & IS_HUFFMAN;
    const length = this.#readNumber(bytes, 7);
    const start = this.#at;
    if ((this.#at += length) > this.#end) refuse('a header block ends inside a text');
    return isHuffman ? decodeHuffman(bytes, start, this.#at) : bytes.toString('latin1', start, this.#at);
  }

  /** A number that fills the low bits of its first byte goes on in the next ones, with seven bits in each. */
  #readNumber(bytes: Buffer, firstBits: number): number {
    const full = (1 << firstBits) - 1;
    let number = this.#readByte(bytes) & full;
    if (number < full) return number;
    for (let shift = 0; shift <= 21; shift += 7) {
      const byte = this.#readByte(bytes);
      number += (byte & 0x7f) << shift;
      if (byte < 0x80) return number;
    }
    return refuse('a number in a header block is too large');
  }

  #readByte(bytes: Buffer): number {
    return this.#at < this.#end ? bytes[this.#at++]! : refuse('a header block ends inside a field');
  }
}

/** It adds nothing to the table, so a block can be made once and sent on any connection. Texts must be latin1. */
export function encodeHeaders(headers: Readonly<Record<string, string | number>>): Buffer {
  let block = '';
  for (const [name, given] of Object.entries(headers)) {
    const value = String(given);
    const index = STATIC_TABLE.findIndex((field) => field.name === name && field.value === value) + 1;
    block +=
      index > 0 ? String.fromCharCode(Entry.indexed | index) : `\0${encodeText(name)}${encodeText(value)}`;
  }
  return Buffer.from(block, 'latin1');
}

function encodeText(text: string): string {
  if (text.length < 0x7f) return String.fromCharCode(text.length) + text;
  const length = [0x7f];
  let left = text.length - 0x7f;
  for (; left >= 0x80; left >>= 7) length.push(0x80 | (left & 0x7f));
  return String.fromCharCode(...length, left) + text;
}

function toField(name: string, value: string): Field {
  const isAllowed =
    NAME.test(name) &&
    !NOT_IN_VALUE.test(value) &&
    !OF_HTTP_1.has(name) &&
    (name !== 'te' || value === 'trailers');
  return { name, value, bytes: name.length + value.length + FIELD_OVERHEAD_BYTES, isAllowed };
}

function refuse(why: string): never {
  throw new ConnectionError(ErrorCode.compression, why);
}
