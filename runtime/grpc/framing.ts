// A frame is one message with its prefix. It is a Buffer, or latin1 text where it has to cross threads cheaply.
import { FrameSplitter } from '../io/frame-splitter.ts';

/** The prefix has a flag for compression, and then the message's length. */
export const PREFIX_BYTES = 5;
/** The objects that carry a frame take up to about this much, however short it is. */
const OVERHEAD_BYTES = 256;

/** The memory that an unwritten frame takes. */
export function costOf(frame: string | Buffer): number {
  return frame.length + OVERHEAD_BYTES;
}

export function createSplitter(maxMessageBytes: number, onFrame: (frame: Buffer) => void): FrameSplitter {
  return new FrameSplitter(maxMessageBytes, onFrame, 1);
}

/** Writes the prefix of a message that is not compressed, and returns the position after it. */
export function writePrefix(frames: Buffer, at: number, messageBytes: number): number {
  return frames.writeUInt32BE(messageBytes, frames.writeUInt8(0, at));
}

export function encodeFrames(messages: readonly Uint8Array[]): Buffer {
  const frames = Buffer.allocUnsafe(messages.reduce((sum, { length }) => sum + PREFIX_BYTES + length, 0));
  let at = 0;
  for (const message of messages) {
    at = writePrefix(frames, at, message.length);
    frames.set(message, at);
    at += message.length;
  }
  return frames;
}

export function encodeTextFrame(message: Buffer): string {
  const { length } = message;
  return (
    String.fromCharCode(0, length >>> 24, (length >>> 16) & 255, (length >>> 8) & 255, length & 255) +
    message.toString('latin1')
  );
}

/** Cuts whole frames apart. They travel joined, since one string costs far less than many. */
export function* splitTextFrames(joined: string): Generator<string> {
  for (let start = 0; start < joined.length;) {
    let length = 0;
    for (let at = 1; at < PREFIX_BYTES; at++) length = length * 256 + joined.charCodeAt(start + at);
    yield joined.slice(start, (start += PREFIX_BYTES + length));
  }
}
