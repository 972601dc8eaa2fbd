import { Head, Trait, setInt32At } from './layout.ts';
import { Property } from './properties.ts';

const MAX_KEYS_PER_MESSAGE = 128;
const END_OF_PROPERTY = 2;
const SPACE = 32;
const [TAG, KEYS, UNIQUE_KEY] = [Property.tag, Property.keys, Property.uniqueKey].map((name) =>
  Buffer.from(`${name}\u0001`),
) as [Buffer, Buffer, Buffer];

/** The name of every property that can defer a message begins with one of these. */
const DEFERRING = [Property.delayLevel, 'TIMER_', Property.isTransactional].map((name) => Buffer.from(name));

/** The index knows a tag or a key by this hash, which is never 0. */
export function hashText(text: string): number {
  const bytes = Buffer.from(text);
  return hashBytes(bytes, 0, bytes.length);
}

/** Puts in the head at `position` what the core and the index need to know of the properties between `from` and `to`. */
export function noteProperties(bytes: Buffer, position: number, from: number, to: number): void {
  let tagHash = 0;
  let uniqueKeyHash = 0;
  for (let at = from, end; at < to; at = end + 1) {
    end = endOf(bytes, at, to, END_OF_PROPERTY);
    if (startsWith(bytes, at, end, TAG)) tagHash ||= hashBytes(bytes, at + TAG.length, end);
    else if (startsWith(bytes, at, end, UNIQUE_KEY))
      uniqueKeyHash ||= hashBytes(bytes, at + UNIQUE_KEY.length, end);
    else if (startsWith(bytes, at, end, KEYS)) bytes[position + Head.traits]! |= Trait.hasKeys;
    else if (mayDefer(bytes, at, end)) bytes[position + Head.traits]! |= Trait.mayDefer;
  }
  setInt32At(bytes, position + Head.tagHash, tagHash);
  setInt32At(bytes, position + Head.uniqueKeyHash, uniqueKeyHash);
}

/** Visits the hashes of the keys in the properties between `from` and `to`. */
export function visitKeys(bytes: Buffer, from: number, to: number, visit: (hash: number) => void): void {
  let at = findValue(bytes, from, to, KEYS);
  const listEnd = endOf(bytes, at, to, END_OF_PROPERTY);
  for (let count = 0, end; at < listEnd && count < MAX_KEYS_PER_MESSAGE; at = end + 1) {
    end = endOf(bytes, at, listEnd, SPACE);
    if (end === at) continue;
    visit(hashBytes(bytes, at, end));
    count++;
  }
}

/** Tells whether the properties between `from` and `to` have one of these tags. */
export function hasTag(bytes: Buffer, from: number, to: number, tags: readonly Buffer[]): boolean {
  const at = findValue(bytes, from, to, TAG);
  const end = endOf(bytes, at, to, END_OF_PROPERTY);
  return tags.some((tag) => tag.length === end - at && startsWith(bytes, at, end, tag));
}

/** Returns where a property's value begins, which is past `to` if there is no such property. */
function findValue(bytes: Buffer, at: number, to: number, name: Buffer): number {
  while (at < to && !startsWith(bytes, at, to, name)) at = endOf(bytes, at, to, END_OF_PROPERTY) + 1;
  return at + name.length;
}

function mayDefer(bytes: Buffer, at: number, end: number): boolean {
  for (const prefix of DEFERRING) if (startsWith(bytes, at, end, prefix)) return true;
  return false;
}

/** This is FNV-1a. */
function hashBytes(bytes: Buffer, from: number, to: number): number {
  let hash = 0x811c9dc5 | 0;
  for (let at = from; at < to; at++) hash = Math.imul(hash ^ bytes[at]!, 0x01000193);
  return hash >>> 0 || 1;
}

function endOf(bytes: Buffer, at: number, to: number, separator: number): number {
  while (at < to && bytes[at] !== separator) at++;
  return at;
}

function startsWith(bytes: Buffer, at: number, end: number, prefix: Buffer): boolean {
  for (let index = 0; index < prefix.length; index++) if (bytes[at + index] !== prefix[index]) return false;
  return at + prefix.length <= end;
}
