import { writeSync } from 'node:fs';

const STDOUT = 1;
const FULL_PAUSE_MS = 1;
const pause = new Int32Array(new SharedArrayBuffer(4));

/**
 * Returns once the text has been written, so a thread's last line is out before a crash ends it. Pino's own writer
 * sleeps for 100 ms each time that a pipe is full, and that makes a worker that logs much look stuck.
 */
export function writeOut(text: string): void {
  const bytes = Buffer.from(text);
  for (let at = 0; at < bytes.length;) {
    try {
      at += writeSync(STDOUT, bytes, at);
    } catch (error) {
      // Any other error means that nobody reads the log any more, which is no reason to stop serving.
      if ((error as NodeJS.ErrnoException).code !== 'EAGAIN') return;
      Atomics.wait(pause, 0, 0, FULL_PAUSE_MS);
    }
  }
}
