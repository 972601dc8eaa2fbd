// These read the headers that stock clients write, straight from a frame's bytes. They give up on anything unusual,
// which `decodeCommand` then reads or refuses. So they never decide what a header means.
import { int32At } from '../model/layout.ts';
import { HEADER_AT } from './frame.ts';
import { MAX_EXACT_DIGITS } from './header-fields.ts';
import type { HeaderFields } from './header-fields.ts';

const GAVE_UP = -1;
const FIRST_NOT_ASCII = 0x80;
const code = (character: string): number => character.charCodeAt(0);
const SPACE = code(' ');
const QUOTE = code('"');
const BACKSLASH = code('\\');
const COLON = code(':');
const COMMA = code(',');
const OPEN = code('{');
const CLOSE = code('}');
const ZERO = code('0');
const NINE = code('9');
const U = code('u');
/** This gives the byte that a backslash and each character stand for. */
const ESCAPES = new Map(Array.from('"\\/bfnrt', (it) => [code(it), code(JSON.parse(`"\\${it}"`) as string)]));
const HEX_DIGITS = Int16Array.from({ length: 256 }, (_, byte) =>
  /[\da-f]/i.test(String.fromCharCode(byte)) ? Number.parseInt(String.fromCharCode(byte), 16) : GAVE_UP,
);

/** Reads the named fields of a binary header, which lie between `from` and `to`. It tells whether it could. */
export function scanBinaryFields(frame: Buffer, from: number, to: number, fields: HeaderFields): boolean {
  const { names } = fields;
  const shift = fields.copy(frame, from, to);
  for (let at = from; at < to;) {
    const nameEnd = at + 2 + ((frame[at]! << 8) | frame[at + 1]!);
    if (nameEnd + 4 > to) return false;
    const slot = names.find(frame, at + 2, nameEnd);
    const valueBytes = int32At(frame, nameEnd);
    if (slot < 0 || valueBytes < 0 || valueBytes > to - nameEnd - 4) return false;
    at = nameEnd + 4 + valueBytes;
    fields.end = nameEnd + 4 + shift;
    fields.keep(slot, at + shift);
    if (!fields.isUtf8(slot)) return false;
  }
  return true;
}

/** Reads a JSON header that has no white space, and whose values are strings or plain whole numbers. */
export class JsonHeaderScanner {
  readonly #outer: HeaderFields;
  readonly #inner: HeaderFields;
  readonly #innerSlot: number;
  #hasInner = false;

  /** `inner` gets the members of `extFields`, and `outer` the header's own. */
  constructor(outer: HeaderFields, inner: HeaderFields) {
    this.#outer = outer;
    this.#inner = inner;
    this.#innerSlot = outer.names.slotOf('extFields');
  }

  /** Tells whether it could read the header, which ends at `to`. */
  scan(frame: Buffer, to: number): boolean {
    this.#outer.begin(to);
    this.#inner.begin(to);
    this.#hasInner = false;
    let at = this.#scanObject(frame, HEADER_AT, to, this.#outer);
    if (at === GAVE_UP) return false;
    // The C++ client ends its header with a line break.
    while (at < to && frame[at] === code('\n')) at++;
    return at === to && this.#hasInner;
  }

  /** This and the functions below return the position after what they have read. */
  #scanObject(frame: Buffer, at: number, to: number, fields: HeaderFields): number {
    if (frame[at] !== OPEN) return GAVE_UP;
    do {
      const nameAt = at + 2;
      if (frame[at + 1] !== QUOTE) return GAVE_UP;
      for (at = nameAt; at < to && frame[at] !== QUOTE;) at++;
      const slot = fields.names.find(frame, nameAt, at);
      if (slot < 0 || frame[at + 1] !== COLON) return GAVE_UP;
      at = this.#scanValue(frame, at + 2, to, fields, slot);
      if (at === GAVE_UP || at >= to) return GAVE_UP;
    } while (frame[at] === COMMA);
    return frame[at] === CLOSE ? at + 1 : GAVE_UP;
  }

  #scanValue(frame: Buffer, at: number, to: number, fields: HeaderFields, slot: number): number {
    if (fields !== this.#outer || slot !== this.#innerSlot)
      return frame[at] === QUOTE
        ? scanString(frame, at + 1, to, fields, slot)
        : scanDigits(frame, at, to, fields, slot);
    if (this.#hasInner) return GAVE_UP;
    this.#hasInner = true;
    return this.#scanObject(frame, at, to, this.#inner);
  }
}

function scanString(frame: Buffer, at: number, to: number, fields: HeaderFields, slot: number): number {
  const { room } = fields;
  let { end } = fields;
  let allBits = 0;
  while (at < to) {
    let byte = frame[at++]!;
    if (byte === QUOTE) {
      fields.keep(slot, end);
      return allBits < FIRST_NOT_ASCII || fields.isUtf8(slot) ? at : GAVE_UP;
    }
    if (byte < SPACE) return GAVE_UP;
    if (byte === BACKSLASH) {
      byte = frame[at] === U ? readAsciiEscape(frame, at + 1) : (ESCAPES.get(frame[at]!) ?? GAVE_UP);
      if (byte < 0) return GAVE_UP;
      at += frame[at] === U ? 5 : 1;
    }
    allBits |= room[end++] = byte;
  }
  return GAVE_UP;
}

/** Returns the character that four hex digits name, or a negative number unless it is in ASCII. */
function readAsciiEscape(frame: Buffer, at: number): number {
  if (frame[at] !== ZERO || frame[at + 1] !== ZERO || at + 4 > frame.length) return GAVE_UP;
  const value = (HEX_DIGITS[frame[at + 2]!]! << 4) | HEX_DIGITS[frame[at + 3]!]!;
  return value < FIRST_NOT_ASCII ? value : GAVE_UP;
}

function scanDigits(frame: Buffer, from: number, to: number, fields: HeaderFields, slot: number): number {
  const { room } = fields;
  let { end } = fields;
  let at = from;
  while (at < to && frame[at]! >= ZERO && frame[at]! <= NINE) room[end++] = frame[at++]!;
  const digits = at - from;
  if (digits === 0 || digits > MAX_EXACT_DIGITS || (digits > 1 && frame[from] === ZERO)) return GAVE_UP;
  fields.keep(slot, end);
  return at;
}
