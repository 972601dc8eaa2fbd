// What Linux says of the servers' processes.
import { readFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';

/** Linux gives CPU time to user space in hundredths of a second. */
const TICK_US = 10_000;
const QUIET = { spanMs: 100, share: 0.25, tries: 30 };

export function cpuUs(pids: readonly number[]) {
  return pids.reduce((total, pid) => {
    const fieldsAfterName = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1)!.split(' ');
    return total + (Number(fieldsAfterName[11]) + Number(fieldsAfterName[12])) * TICK_US;
  }, 0);
}

export function diskReadBytes(pids: readonly number[]) {
  const read = (pid: number) => Number(/read_bytes: (\d+)/.exec(readFileSync(`/proc/${pid}/io`, 'utf8'))![1]);
  return pids.reduce((total, pid) => total + read(pid), 0);
}

function statusMib(pid: number, field: string) {
  return Number(readFileSync(`/proc/${pid}/status`, 'utf8').split(`${field}:`)[1]!.split('kB')[0]) / 1024;
}

/** Without mapped files, which are page cache. */
export function ownMemoryMib(pid: number) {
  return statusMib(pid, 'RssAnon');
}

/** Work that a round leaves behind would take the cores from the other side's. */
export async function untilQuiet(pids: readonly number[]) {
  for (let tries = 0; tries < QUIET.tries; tries++) {
    const beforeUs = cpuUs(pids);
    await setTimeout(QUIET.spanMs);
    if (cpuUs(pids) - beforeUs < QUIET.spanMs * 1000 * QUIET.share) return;
  }
}
