// A worker numbers its calls in the order that they come, and marks them where the pool can read it even when
// the worker spins or has died. Numbers wrap at 32 bits.
import { readSync, writeSync } from 'node:fs';

const [STARTED, RUNNING, STOPPED] = [0, 1, 2];
export const PROGRESS_BYTES = 3 * Int32Array.BYTES_PER_ELEMENT;

export interface Progress {
  /** This is the number of the last call that has started. */
  readonly started: number;
  /** This is the number of the call whose code has the thread, or 0. */
  readonly running: number;
}

export interface Marker {
  /** Marks a call as started. It returns false if the call must not start. */
  start(sequence: number): boolean;
  resume(sequence: number): void;
}

export function hasStarted(sequence: number, { started }: Progress): boolean {
  return ((started - sequence) | 0) >= 0;
}

export function markInMemory(cells: Int32Array): Marker {
  return {
    start(sequence) {
      cells[RUNNING] = sequence;
      // The worker marks and then checks, and the pool forbids starts and then checks, so one of them sees the other.
      Atomics.store(cells, STARTED, sequence);
      return Atomics.load(cells, STOPPED) === 0;
    },
    resume(sequence) {
      cells[RUNNING] = sequence;
    },
  };
}

export function forbidStarts(cells: Int32Array): void {
  Atomics.store(cells, STOPPED, 1);
}

export function readFromMemory(cells: Int32Array): Progress {
  return { started: Atomics.load(cells, STARTED), running: Atomics.load(cells, RUNNING) };
}

/**
 * Processes share no memory, but they do share the page cache. A mark takes about a microsecond. The process's examiner
 * forbids starts in `shared`.
 */
export function markInFile(fd: number, shared: Int32Array): Marker {
  const cells = new Int32Array(2);
  const resume = (sequence: number): void => {
    cells[RUNNING] = sequence;
    writeSync(fd, cells, 0, cells.byteLength, 0);
  };
  return {
    start(sequence) {
      if (Atomics.load(shared, STOPPED) !== 0) return false;
      cells[STARTED] = sequence;
      resume(sequence);
      return true;
    },
    resume,
  };
}

export function readFromFile(fd: number): Progress {
  const cells = new Int32Array(2);
  readSync(fd, cells, 0, cells.byteLength, 0);
  return readFromMemory(cells);
}
