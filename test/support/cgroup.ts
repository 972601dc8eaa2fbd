import { existsSync, mkdirSync, readFileSync, rmdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

const ROOT = '/sys/fs/cgroup';
const PERIOD_US = 100_000;

/** A cgroup of its own for a process, v1 or v2. It takes root. */
export function createCgroup(controller: 'cpu' | 'memory', name = 'bench') {
  const isV1 = existsSync(join(ROOT, controller));
  const own = new RegExp(`[:,]${controller}(?:,[^:]*)?:(.*)`).exec(
    readFileSync('/proc/self/cgroup', 'utf8'),
  )?.[1];
  const parent = isV1 ? join(ROOT, controller, own!) : ROOT;
  const folder = join(parent, `sluice-${name}-${process.pid}`);
  const write = (file: string, value: string | number) => writeFileSync(join(folder, file), String(value));
  mkdirSync(folder);
  return {
    /** An option for Node that has it join before it reads its limits. */
    joinAtStart: `--import=data:text/javascript,import{writeFileSync as w}from'node:fs';w('${join(folder, 'cgroup.procs')}',String(process.pid))`,
    add: (pid: number) => write('cgroup.procs', pid),
    limitCores: (cores: number) =>
      isV1
        ? write('cpu.cfs_quota_us', cores * PERIOD_US)
        : write('cpu.max', `${cores * PERIOD_US} ${PERIOD_US}`),
    limitMemory: (bytes: number) => write(isV1 ? 'memory.limit_in_bytes' : 'memory.max', bytes),
    /** Evicts the clean pages of files that its processes were the first to touch. */
    dropCache() {
      if (isV1) return write('memory.force_empty', 0);
      const cached = /^file (\d+)/m.exec(readFileSync(join(folder, 'memory.stat'), 'utf8'))![1];
      write('memory.reclaim', `${Math.floor(Number(cached) * 0.99)} swappiness=0`);
    },
    [Symbol.dispose]() {
      const pids = readFileSync(join(folder, 'cgroup.procs'), 'utf8').split('\n').filter(Boolean);
      for (const pid of pids) writeFileSync(join(parent, 'cgroup.procs'), pid);
      rmdirSync(folder);
    },
  };
}
