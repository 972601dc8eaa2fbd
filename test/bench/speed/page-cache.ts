// RocketMQ maps its files, and only reclaiming a cgroup's memory takes mapped pages out of the cache.
import { execFile } from 'node:child_process';
import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { createCgroup } from '../../support/cgroup.ts';
import type { Broker } from './brokers.ts';
import { writeBack } from './quiet.ts';

/** A broker goes on writing a little at its log's end. */
const MAX_CACHED_BYTES = 8 * 1024 * 1024;

/** Call this before the broker stores anything, since a page belongs to the cgroup that first touched it. */
export function ownPageCache({ label, pids, logFolder }: Broker) {
  const cgroup = createCgroup('memory', label);
  for (const pid of pids) cgroup.add(pid);
  return {
    async drop() {
      await writeBack();
      cgroup.dropCache();
      const bytes = await cachedBytes(logFolder);
      if (bytes > MAX_CACHED_BYTES) throw new Error(`${bytes} bytes of ${label}'s log are still cached`);
    },
    [Symbol.dispose]: () => cgroup[Symbol.dispose](),
  };
}

async function cachedBytes(folder: string) {
  const files = (await readdir(folder)).map((name) => join(folder, name));
  const { stdout } = await promisify(execFile)('fincore', [
    '--bytes',
    '--noheadings',
    '--output=RES',
    ...files,
  ]);
  return stdout.split('\n').reduce((sum, line) => sum + Number(line), 0);
}
