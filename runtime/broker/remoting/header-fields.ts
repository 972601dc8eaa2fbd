import { isUtf8 } from 'node:buffer';
import { readText } from '../../io/short-texts.ts';
import { integer, text } from './fields.ts';

const ROOM_BYTES = 64 * 1024;
/** Values are read and copied a word at a time, so up to this many bytes past one are touched. */
export const WORD_BYTES = 4;
const ASCII_WORD = 0x7f7f7f7f;
const MISSING = -1;
const ZERO = 48;
/** A number with no more digits than this is exact as a double. */
export const MAX_EXACT_DIGITS = 15;

/** A fixed list of field names. A field is known by its slot, which is its index in the list. */
export class FieldNames {
  readonly all: readonly string[];
  readonly #slotsByInitial: number[][] = Array.from({ length: 256 }, () => []);
  readonly #slotsOfLetters = new Int8Array(256).fill(-1);
  readonly #bytes: readonly Buffer[];

  constructor(names: readonly string[]) {
    this.all = names;
    this.#bytes = names.map((name) => Buffer.from(name));
    for (const [slot, name] of names.entries()) {
      if (name.length === 1) this.#slotsOfLetters[name.charCodeAt(0)] = slot;
      else this.#slotsByInitial[name.charCodeAt(0)]!.push(slot);
    }
  }

  slotOf(name: string): number {
    return this.all.indexOf(name);
  }

  /** Returns the slot of the name that these bytes spell, or -1. */
  find(bytes: Uint8Array, from: number, to: number): number {
    if (from >= to) return -1;
    if (to - from === 1) return this.#slotsOfLetters[bytes[from]!]!;
    const slots = this.#slotsByInitial[bytes[from]!]!;
    for (let index = 0; index < slots.length; index++) {
      const name = this.#bytes[slots[index]!]!;
      if (name.length !== to - from) continue;
      let same = 1;
      while (same < name.length && name[same] === bytes[from + same]) same++;
      if (same === name.length) return slots[index]!;
    }
    return -1;
  }
}

/** Holds the fields of one header at a time, as UTF-8, so that no string is made for a value unless it is asked for. */
export class HeaderFields {
  readonly names: FieldNames;
  /** Values are written here, from `end` on. Nothing is written over, so a view of a value outlasts its header. */
  room = Buffer.allocUnsafeSlow(ROOM_BYTES);
  end = 0;
  /** These are kept because to ask a buffer for its memory is a call into the engine. */
  #memory = this.room.buffer;
  #words = new DataView(this.#memory);
  readonly #starts: Int32Array;
  readonly #ends: Int32Array;

  constructor(names: FieldNames) {
    this.names = names;
    this.#starts = new Int32Array(names.all.length);
    this.#ends = new Int32Array(names.all.length);
  }

  /** Forgets the last header, and makes room for this many bytes of values. */
  begin(bytes: number): void {
    const starts = this.#starts;
    const ends = this.#ends;
    for (let slot = 0; slot < starts.length; slot++) starts[slot] = ends[slot] = MISSING;
    if (this.end + bytes + WORD_BYTES <= this.room.length) return;
    this.room = Buffer.allocUnsafeSlow(Math.max(bytes + WORD_BYTES, ROOM_BYTES));
    this.#memory = this.room.buffer;
    this.#words = new DataView(this.#memory);
    this.end = 0;
  }

  /** Begins with a copy of a whole header, and returns what to add to a position in the frame to find it in the room. */
  copy(frame: Buffer, from: number, to: number): number {
    this.begin(to - from);
    frame.copy(this.room, this.end, from, to);
    return this.end - from;
  }

  /** Makes what has been written between `end` and `valueEnd` the value of this field. */
  keep(slot: number, valueEnd: number): void {
    this.#starts[slot] = this.end;
    this.#ends[slot] = this.end = valueEnd;
  }

  /** Takes the values of a header that has been decoded. */
  adopt(fields: Readonly<Record<string, string | undefined>>): void {
    const values = this.names.all.map((name) => fields[name]);
    this.begin(values.reduce((sum, value) => sum + Buffer.byteLength(value ?? ''), 0));
    for (const [slot, value] of values.entries())
      if (value !== undefined) this.keep(slot, this.end + this.room.write(value, this.end));
  }

  lengthOf(slot: number): number {
    return this.#ends[slot]! - this.#starts[slot]!;
  }

  optionalText(slot: number): string | undefined {
    const start = this.#starts[slot]!;
    return start === MISSING ? undefined : readText(this.room, start, this.#ends[slot]!);
  }

  text(slot: number): string {
    return this.optionalText(slot) ?? text({}, this.names.all[slot]!);
  }

  /** A field that is missing is empty. */
  bytes(slot: number): Uint8Array {
    return new Uint8Array(this.#memory, Math.max(0, this.#starts[slot]!), this.lengthOf(slot));
  }

  isUtf8(slot: number): boolean {
    const words = this.#words;
    let allBits = 0;
    // The bytes just past the value can only send it to the full check.
    for (let at = this.#starts[slot]!, end = this.#ends[slot]!; at < end; at += WORD_BYTES)
      allBits |= words.getInt32(at, true);
    return (allBits & ~ASCII_WORD) === 0 || isUtf8(this.bytes(slot));
  }

  /** Returns the number that the field has as plain digits, or -1 if it has anything else. */
  digits(slot: number): number {
    const { room } = this;
    const start = this.#starts[slot]!;
    const end = this.#ends[slot]!;
    if (start === end || end - start > MAX_EXACT_DIGITS) return -1;
    let value = 0;
    for (let at = start; at < end; at++) {
      const digit = room[at]! - ZERO;
      if (digit < 0 || digit > 9) return -1;
      value = value * 10 + digit;
    }
    return value;
  }

  integer(slot: number, fallback?: number): number {
    const value = this.digits(slot);
    if (value >= 0) return value;
    if (fallback !== undefined && this.lengthOf(slot) === 0) return fallback;
    const name = this.names.all[slot]!;
    return integer({ [name]: this.optionalText(slot) }, name);
  }

  /** Writes the values of these fields one after another, and returns the position after them. It spoils the next word. */
  join(slots: readonly number[], into: DataView, position: number): number {
    const words = this.#words;
    for (let index = 0; index < slots.length; index++) {
      const start = this.#starts[slots[index]!]!;
      const length = this.#ends[slots[index]!]! - start;
      for (let at = 0; at < length; at += WORD_BYTES)
        into.setInt32(position + at, words.getInt32(start + at, true), true);
      position += length;
    }
    return position;
  }
}
