// Work that a round leaves behind would take the cores and the disk from the next round, which is another side's.
import { execFile } from 'node:child_process';
import { statfs } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { setTimeout } from 'node:timers/promises';
import { promisify } from 'node:util';
import { cpuUs, diskReadBytes, diskWrittenBytes } from './processes.ts';

const SPAN_MS = 200;
/** A quiet process uses no more than this in a span. Linux counts in hundredths of a second. */
const IDLE = { cpuUs: 20_000, diskBytes: 8 * 1024 * 1024 };
const LIMIT_MS = 60_000;
const MIN_FREE_BYTES = 8 * 1024 ** 3;

/** Has the kernel write out what the servers, which are all in the temporary folder, have not flushed. */
export async function writeBack() {
  await promisify(execFile)('sync', ['--file-system', tmpdir()]);
}

/**
 * Waits until each process has been idle for `idleMs` and its writes are on the disk, for a minute at most. Resolves to how long that
 * took and to each process's CPU time by then, both without the time that showed them to be idle.
 */
export async function untilQuiet(pids: readonly number[], idleMs = SPAN_MS) {
  const sample = () => ({
    atMs: performance.now(),
    cpuUs: pids.map((pid) => cpuUs([pid])),
    diskBytes: pids.map((pid) => diskReadBytes([pid]) + diskWrittenBytes([pid])),
  });
  const start = sample();
  for (let [lastBusy, before] = [start, start]; ;) {
    await Promise.all([setTimeout(SPAN_MS), writeBack()]);
    const now = sample();
    const isOver = (figure: keyof typeof IDLE) =>
      now[figure].some((value, at) => value - before[figure][at]! > IDLE[figure]);
    if (isOver('cpuUs') || isOver('diskBytes')) lastBusy = now;
    before = now;
    // A timer may fire a little early by this clock.
    const isQuiet = now.atMs - lastBusy.atMs > idleMs - SPAN_MS / 2;
    if (isQuiet || now.atMs - start.atMs > LIMIT_MS)
      return { isQuiet, afterMs: lastBusy.atMs - start.atMs, cpuUs: lastBusy.cpuUs };
  }
}

export async function checkFreeSpace() {
  const { bavail, bsize } = await statfs(tmpdir());
  if (bavail * bsize < MIN_FREE_BYTES)
    throw new Error(`${tmpdir()} has under ${MIN_FREE_BYTES / 1024 ** 3} GiB free, so no round is started`);
}
