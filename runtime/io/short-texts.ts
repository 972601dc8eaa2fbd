/** Up to these lengths, a loop is quicker than a call into Node. */
const MAX_REMEMBERED_BYTES = 24;
const MAX_LOOPED_LENGTH = 40;
const SLOTS = 1024;
const FIRST_NOT_ASCII = 128;

const remembered = Array.from({ length: SLOTS }, () => '');

/** Decodes UTF-8. The same few names and values come in every header, so short texts are cached. */
export function readText(bytes: Buffer, from: number, to: number): string {
  if (to - from > MAX_REMEMBERED_BYTES) return bytes.toString('utf8', from, to);
  let slot = 0;
  for (let at = from; at < to; at++) slot = (slot * 31 + bytes[at]!) & (SLOTS - 1);
  const known = remembered[slot]!;
  let isSame = known.length === to - from;
  for (let at = from; isSame && at < to; at++) isSame = known.charCodeAt(at - from) === bytes[at];
  if (isSame) return known;
  const text = bytes.toString('utf8', from, to);
  // Only a text with one character for each byte is cached, since the lookup compares characters with bytes.
  if (text.length === to - from) remembered[slot] = text;
  return text;
}

/** Encodes UTF-8, and returns the number of bytes written. */
export function writeText(bytes: Buffer, text: string, at: number): number {
  if (text.length > MAX_LOOPED_LENGTH) return bytes.write(text, at);
  for (let index = 0; index < text.length; index++) {
    const code = text.charCodeAt(index);
    if (code >= FIRST_NOT_ASCII) return bytes.write(text, at);
    bytes[at + index] = code;
  }
  return text.length;
}
