import { FrameSplitter } from '../../io/frame-splitter.ts';

/** A flag for compression, and the length. */
const PREFIX_BYTES = 5;
/** The largest body, with its properties. */
const MAX_MESSAGE_BYTES = 4 * 1024 * 1024 + 128 * 1024;

export function splitFrames(take: (message: Buffer) => void): FrameSplitter {
  const onFrame = (frame: Buffer): void => {
    if (frame[0] !== 0) throw new Error('messages must not be compressed');
    take(frame.subarray(PREFIX_BYTES));
  };
  return new FrameSplitter(MAX_MESSAGE_BYTES, onFrame, 1);
}

export function encodeFrames(messages: readonly Buffer[]): Buffer {
  return Buffer.concat(
    messages.flatMap((message) => {
      const prefix = Buffer.alloc(PREFIX_BYTES);
      prefix.writeUInt32BE(message.length, 1);
      return [prefix, message];
    }),
  );
}
