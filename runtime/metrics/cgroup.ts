import { readFileSync } from 'node:fs';
import { availableParallelism, totalmem } from 'node:os';
import { dirname, join, relative } from 'node:path';

export interface Limits {
  /** The number of cores may be a fraction, which Node's own count would round. */
  readonly cpuCores: number;
  readonly memoryBytes: number | undefined;
}

/** Reads the files of this process's CPU cgroup, v1 or v2. Outside Linux there are none. */
export class CpuCgroup {
  readonly #root: string;
  readonly #mounts: string;
  #periods = new Map<string, { all: number; throttled: number }>();

  constructor(root = '/') {
    this.#root = root;
    this.#mounts = read(join(root, 'proc/self/mountinfo'));
  }

  /**
   * Returns the cgroup's folder and those above it, whose limits apply too. They are read each time, since a process
   * can be moved.
   */
  get #folders(): string[] {
    const cgroups = read(join(this.#root, 'proc/self/cgroup'));
    return findFolders(cgroups, this.#mounts).map((path) => join(this.#root, path));
  }

  /** The quota is read each time, since a pod can be resized in place. */
  quotaCores(): number | undefined {
    const quotas = this.#folders.map((folder) => {
      const v2 = read(join(folder, 'cpu.max'));
      const [quota, period] = v2
        ? v2.split(' ')
        : ['quota', 'period'].map((it) => read(join(folder, `cpu.cfs_${it}_us`)));
      return Number(quota) / Number(period);
    });
    const least = Math.min(...quotas.filter((cores) => cores > 0));
    return least === Infinity ? undefined : least;
  }

  /** Returns the share of periods since the last call in which a quota stopped the process. */
  takeThrottledShare(): number {
    const before = this.#periods;
    this.#periods = new Map(this.#folders.map((folder) => [folder, readPeriods(folder)]));
    const shares = this.#periods.entries().map(([folder, now]) => {
      const old = before.get(folder) ?? now;
      return (now.throttled - old.throttled) / Math.max(1, now.all - old.all);
    });
    return Math.max(0, ...shares);
  }
}

export function readLimits(cgroup: CpuCgroup): Limits {
  const memoryBytes = process.constrainedMemory();
  return {
    cpuCores: usableCores(availableParallelism(), cgroup.quotaCores()),
    memoryBytes: memoryBytes > 0 && memoryBytes < totalmem() ? memoryBytes : undefined,
  };
}

/** Restores the fraction of a quota. Node's count is the smaller of the CPUs allowed and the quota rounded down. */
export function usableCores(wholeCores: number, quota = Infinity): number {
  return Math.floor(quota) <= wholeCores ? quota : wholeCores;
}

function readPeriods(folder: string): { all: number; throttled: number } {
  const stat = read(join(folder, 'cpu.stat'));
  const count = (pattern: RegExp): number => Number(pattern.exec(stat)?.[1] ?? 0);
  return { all: count(/^nr_periods (\d+)/m), throttled: count(/^nr_throttled (\d+)/m) };
}

function findFolders(cgroups: string, mountinfo: string): string[] {
  const v1 = /^\d+:(?:[^:\n]*,)?cpu(?:,[^:\n]*)?:(.*)$/m.exec(cgroups)?.[1];
  const own = v1 ?? /^0::(.*)$/m.exec(cgroups)?.[1];
  const wanted = v1 === undefined ? / - cgroup2 / : / - cgroup \S+ (\S*,)?cpu(,|$)/;
  const [, , , mountRoot, mountPoint] =
    mountinfo
      .split('\n')
      .findLast((line) => wanted.test(line))
      ?.split(' ') ?? [];
  if (own === undefined || !mountRoot || !mountPoint) return [];
  const below = relative(mountRoot, own);
  const folders = [mountPoint];
  // In a container the mount is the cgroup itself, whatever path the kernel gives for it.
  if (below.startsWith('..')) return folders;
  for (let path = below; path !== '' && path !== '.'; path = dirname(path))
    folders.push(join(mountPoint, path));
  return folders;
}

function read(path: string): string {
  try {
    return readFileSync(path, 'utf8').trim();
  } catch {
    return '';
  }
}
