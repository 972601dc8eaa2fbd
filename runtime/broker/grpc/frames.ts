import { FrameSplitter } from '../../io/frame-splitter.ts';
import { PREFIX_BYTES } from '../../rpc/grpc/wire.ts';

/** The largest body, with its properties. */
const MAX_MESSAGE_BYTES = 4 * 1024 * 1024 + 128 * 1024;

export class CompressedError extends Error {
  override readonly name = 'CompressedError';
}

export function splitFrames(take: (message: Buffer) => void): FrameSplitter {
  const onFrame = (frame: Buffer): void => {
    if (frame[0] !== 0) throw new CompressedError('messages must not be compressed');
    take(frame.subarray(PREFIX_BYTES));
  };
  return new FrameSplitter(MAX_MESSAGE_BYTES, onFrame, 1);
}

export function encodeFrames(messages: readonly Buffer[]): Buffer {
  const frames = Buffer.allocUnsafe(messages.reduce((sum, { length }) => sum + PREFIX_BYTES + length, 0));
  let at = 0;
  for (const message of messages) {
    at = frames.writeUInt32BE(message.length, frames.writeUInt8(0, at));
    at += message.copy(frames, at);
  }
  return frames;
}
