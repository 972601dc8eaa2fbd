// Only the main thread can change the working directory, so other threads ask it to.
import { BroadcastChannel } from 'node:worker_threads';

const CHANNEL = 'sluice.working-directory';
const WAIT_LIMIT_MS = 5000;
const [WAITING, CHANGED, FAILED] = [0, 1, 2];

interface Change {
  readonly path: string;
  readonly result: Int32Array;
}

/** Call this once, on the main thread. */
export function serveDirectoryChanges(): void {
  const channel = new BroadcastChannel(CHANNEL);
  channel.onmessage = (event) => {
    const { path, result } = (event as { data: Change }).data;
    try {
      process.chdir(path);
      Atomics.store(result, 0, CHANGED);
    } catch {
      Atomics.store(result, 0, FAILED);
    }
    Atomics.notify(result, 0);
  };
  channel.unref();
}

/** Blocks until the directory has changed, for every thread. */
export function askToChangeDirectory(path: string): void {
  if (path === process.cwd()) return;
  const result = new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT));
  const channel = new BroadcastChannel(CHANNEL);
  channel.postMessage({ path, result } satisfies Change);
  Atomics.wait(result, 0, WAITING, WAIT_LIMIT_MS);
  channel.close();
  if (Atomics.load(result, 0) !== CHANGED)
    throw new Error(`could not change the working directory to ${path}`);
}
