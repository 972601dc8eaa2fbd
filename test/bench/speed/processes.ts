// What Linux says of the servers' processes.
import { readdirSync, readFileSync } from 'node:fs';

/** Linux gives CPU time to user space in hundredths of a second. */
const TICK_US = 10_000;
const MEMORY_INTERVAL_MS = 100;

export function cpuUs(pids: readonly number[]) {
  return pids.reduce((total, pid) => {
    const fieldsAfterName = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1)!.split(' ');
    return total + (Number(fieldsAfterName[11]) + Number(fieldsAfterName[12])) * TICK_US;
  }, 0);
}

/** The time of a process's threads, by their names. Threads with the same name are added up. */
export function threadCpuUs(pid: number) {
  const times = new Map<string, number>();
  for (const thread of readdirSync(`/proc/${pid}/task`)) {
    const read = (file: string) => readFileSync(`/proc/${pid}/task/${thread}/${file}`, 'utf8');
    const name = read('comm').trim();
    times.set(name, (times.get(name) ?? 0) + Number.parseInt(read('schedstat')) / 1000);
  }
  return times;
}

function ioBytes(pids: readonly number[], field: RegExp) {
  const read = (pid: number) => Number(field.exec(readFileSync(`/proc/${pid}/io`, 'utf8'))![1]);
  return pids.reduce((total, pid) => total + read(pid), 0);
}

export const diskReadBytes = (pids: readonly number[]) => ioBytes(pids, /^read_bytes: (\d+)/m);
export const diskWrittenBytes = (pids: readonly number[]) => ioBytes(pids, /^write_bytes: (\d+)/m);

function statusMib(pid: number, field: string) {
  return Number(readFileSync(`/proc/${pid}/status`, 'utf8').split(`${field}:`)[1]!.split('kB')[0]) / 1024;
}

/** Without mapped files, which are page cache. */
export function ownMemoryMib(pid: number) {
  return statusMib(pid, 'RssAnon');
}

/** Follows the memory of the largest process, until it is disposed of. */
export function watchMemory(pids: readonly number[]) {
  let mostMib = 0;
  const peakMib = () => (mostMib = Math.max(mostMib, ...pids.map(ownMemoryMib)));
  const timer = setInterval(() => {
    try {
      peakMib();
    } catch {
      // A process has ended. The load says so, and so does the next call from outside.
    }
  }, MEMORY_INTERVAL_MS);
  return { peakMib, [Symbol.dispose]: () => clearInterval(timer) };
}
