// Members of release 0.1.0, which `make test-upgrade` builds from the git history.
import { createHash } from 'node:crypto';
import { readdir, readFile } from 'node:fs/promises';
import { join, relative } from 'node:path';
import { POD_SCRIPT } from '../support/pod.ts';
import { ADMIN, CREDENTIALS, Shard, type ShardOptions } from '../support/shard.ts';
import { until } from '../support/until.ts';
import type { Broker } from './contents.ts';

const RELEASE = new URL('../../build/release-0.1/dist/', import.meta.url);
export const OLD = new URL('runtime/main.js', RELEASE);
export const OLD_CLI = new URL('operator/cli/bin.js', RELEASE);
export const NEW = POD_SCRIPT;
export const MIB = 2 ** 20;

/** Its volume is small, so that a few messages make several segments. */
export function startOldShard(options: ShardOptions = {}) {
  const settings = { ...options.settings, storage: { sizeBytes: 4 * MIB, ...options.settings?.storage } };
  return Shard.start({ ...options, settings, script: OLD });
}

export function brokerOf(shard: Shard, { ports } = shard.master): Broker {
  return {
    remoting: `127.0.0.1:${ports.remoting}`,
    grpc: `127.0.0.1:${ports.messaging}`,
    credentials: CREDENTIALS,
    admin: ADMIN,
  };
}

/** Starts a member that has stopped, and resolves once the shard takes writes. */
export async function startAs(shard: Shard, name: string, release: URL) {
  const pod = await shard.startMember(name, release);
  await pod.until(() => pod.report?.ready);
  await until(() => shard.record?.master && shard.master?.report?.ready && shard.master.replica?.writable);
  return pod;
}

export async function replaceWith(shard: Shard, name: string, release: URL, signal = 'SIGTERM') {
  await shard.pods.get(name)!.stop(signal);
  return startAs(shard, name, release);
}

/** Has release 0.1.0 delete all its segments, for which it copies timers and open transactions forward. */
export async function expireEverything(shard: Shard) {
  const { retentionMs } = shard.settings.storage;
  shard.configure({ storage: { retentionMs: 500 } });
  await until(async () => {
    const folders = await Promise.all([...shard.pods.keys()].map((name) => logFilesOf(shard, name)));
    return folders.every(([first]) => Number.parseInt(first!, 10) > 0);
  });
  shard.configure({ storage: { retentionMs } });
}

export async function logFilesOf(shard: Shard, name: string) {
  return (await readdir(join(shard.dataDir(name), 'log'))).sort();
}

/** Resolves once a member has deleted or rewritten all these files. */
export function awaitGone(shard: Shard, name: string, files: string[]) {
  return until(async () => !(await logFilesOf(shard, name)).some((file) => files.includes(file)), 60_000);
}

/** Maps each file under a folder to a hash of its bytes. */
export async function digestsOf(folder: string) {
  const digests: Record<string, string> = {};
  for (const entry of await readdir(folder, { recursive: true, withFileTypes: true })) {
    const path = join(entry.parentPath, entry.name);
    if (entry.isFile())
      digests[relative(folder, path)] = createHash('sha256')
        .update(await readFile(path))
        .digest('hex');
  }
  return digests;
}
