// These functions send values over a socket, as a MessagePort does between threads.
import type { Socket } from 'node:net';
import { deserialize, serialize } from 'node:v8';
import { FrameSplitter, LENGTH_BYTES } from '../../io/frame-splitter.ts';

const MAX_VALUE_BYTES = 2 ** 31 - 1;

export function writeValue(socket: Socket, value: unknown): void {
  const bytes = serialize(value);
  const length = Buffer.allocUnsafe(LENGTH_BYTES);
  length.writeUInt32BE(bytes.length);
  socket.cork();
  socket.write(length);
  socket.write(bytes);
  socket.uncork();
}

export function readValues<Value>(socket: Socket, onValue: (value: Value) => void): void {
  const splitter = new FrameSplitter(MAX_VALUE_BYTES, (frame) =>
    onValue(deserialize(frame.subarray(LENGTH_BYTES)) as Value),
  );
  socket.on('data', (chunk: Buffer) => splitter.push(chunk));
}
