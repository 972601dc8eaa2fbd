// What an IO thread and a worker must agree on to pass a stream's messages between them.
import { PREFIX_BYTES } from './wire.ts';

/** The objects that carry a message take up to about this much, however short the message is. */
const OVERHEAD_BYTES = 256;

/** The memory that an unwritten message takes. */
export function costOf(message: string): number {
  return message.length + OVERHEAD_BYTES;
}

/** Cuts whole messages apart, each with its prefix. They travel joined, since one string costs far less than many. */
export function* splitMessages(joined: string): Generator<string> {
  for (let start = 0; start < joined.length;) {
    let length = 0;
    for (let at = 1; at < PREFIX_BYTES; at++) length = length * 256 + joined.charCodeAt(start + at);
    yield joined.slice(start, (start += PREFIX_BYTES + length));
  }
}
