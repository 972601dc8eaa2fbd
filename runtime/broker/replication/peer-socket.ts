import type { TLSSocket } from 'node:tls';
import { Decoder, Encoder } from '@msgpack/msgpack';
import { BudgetedReader } from '../../io/budgeted-reader.ts';
import { FrameSplitter, LENGTH_BYTES } from '../../io/frame-splitter.ts';

/** An administrator's answer can hold a shard's whole state. */
const MAX_FRAME_BYTES = 64 * 1024 * 1024;
const IDLE_TIMEOUT_MS = 60_000;

const encoder = new Encoder({ ignoreUndefined: true });
const decoder = new Decoder();

/** Hands over each value that comes on the socket. A peer that sends anything else loses its connection. */
export function readValues(socket: TLSSocket, take: (value: unknown, bytes: number) => void): void {
  const splitter = new FrameSplitter(MAX_FRAME_BYTES, (frame) =>
    take(decoder.decode(frame.subarray(LENGTH_BYTES)), frame.length),
  );
  socket.setNoDelay(true).setTimeout(IDLE_TIMEOUT_MS, () => socket.destroy());
  socket.on('error', () => undefined).on('end', () => socket.destroy());
  new BudgetedReader(socket).start((chunk) => {
    try {
      splitter.push(chunk);
    } catch (error) {
      socket.destroy(error as Error);
    }
  });
}

/** Writes a value as MessagePack, with its length in front. Returns the size of that frame. */
export function writeValue(socket: TLSSocket, value: unknown): number {
  const content = encoder.encodeSharedRef(value);
  const frame = Buffer.allocUnsafe(LENGTH_BYTES + content.length);
  frame.writeUInt32BE(content.length);
  frame.set(content, LENGTH_BYTES);
  socket.write(frame);
  return frame.length;
}
