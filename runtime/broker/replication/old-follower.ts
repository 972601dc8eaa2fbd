import type { TLSSocket } from 'node:tls';
import { FrameSplitter } from '../../io/frame-splitter.ts';
import type { Hello } from './protocol.ts';
import { MAX_FRAME_BYTES, decodeFrame, encodeSignal } from './wire.ts';

const IDLE_TIMEOUT_MS = 10_000;

/**
 * A member of release 0.1 cannot read this master's log, so it is sent none and is never in sync. It is welcomed all
 * the same, since only then does it forward its clients, as the last old master must while it shuts down.
 */
export function greetOldFollower(socket: TLSSocket, isItsMaster: (hello: Hello) => boolean): void {
  let hello: Hello | undefined;
  const splitter = new FrameSplitter(MAX_FRAME_BYTES, (frame) => {
    const message = decodeFrame(frame);
    if (message.type === 'hello') hello = message;
    if (!hello || !isItsMaster(hello)) socket.destroy();
    else if (message === hello)
      socket.write(encodeSignal({ type: 'welcome', from: hello.end, restarts: false }));
    // It acknowledges on each tick, and takes any answer for a heartbeat.
    else if (message.type === 'ack') socket.write(encodeSignal(message));
    else socket.destroy();
  });
  socket.setNoDelay(true).setTimeout(IDLE_TIMEOUT_MS, () => socket.destroy());
  socket.on('error', () => undefined).on('end', () => socket.destroy());
  socket.on('data', (chunk: Buffer) => {
    try {
      splitter.push(chunk);
    } catch {
      socket.destroy();
    }
  });
}
