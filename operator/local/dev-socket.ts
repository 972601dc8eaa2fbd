import { once } from 'node:events';
import { type FileHandle, mkdir, open, rm } from 'node:fs/promises';
import { connect, createServer } from 'node:net';
import { json } from 'node:stream/consumers';
import { codeOf, messageOf, UserError } from '../platform/errors.ts';
import type { StoredResource } from '../platform/platform.ts';

const ANSWER_TIMEOUT_MS = 10_000;

/** A running `sluice dev` sends this to whoever connects to the socket in its folder. */
export interface DevState {
  readonly pid: number;
  readonly resources: StoredResource[];
}

/** Resolves to nothing if no `sluice dev` is running on the folder. */
export async function askDev(
  dataDir: string,
  timeoutMs: number = ANSWER_TIMEOUT_MS,
): Promise<DevState | undefined> {
  try {
    await using folder = await open(dataDir, 'r');
    const path = socketPath(dataDir, folder);
    return (await json(connect({ path, signal: AbortSignal.timeout(timeoutMs) }))) as DevState;
  } catch (error) {
    if (codeOf(error) === 'ENOENT' || codeOf(error) === 'ECONNREFUSED') return undefined;
    const cause =
      codeOf(error) === 'ABORT_ERR' ? 'it does not answer, so it may be suspended' : messageOf(error);
    throw new UserError(`cannot ask the sluice dev on ${dataDir}: ${cause}`);
  }
}

/**
 * Locks the data folder by listening on its socket, which the kernel closes however its holder dies. Returns a function
 * that unlocks it.
 */
export async function holdDataDir(
  dataDir: string,
  resources: () => StoredResource[],
): Promise<() => Promise<void>> {
  await mkdir(dataDir, { recursive: true, mode: 0o700 }).catch((error: unknown) => {
    throw new UserError(`cannot use ${dataDir} as the data folder: ${messageOf(error)}`);
  });
  const holder = await askDev(dataDir);
  if (holder) {
    throw new UserError(
      `${dataDir} is in use by another sluice dev (process ${holder.pid}); stop that one, or give another --data-dir`,
    );
  }
  const folder = await open(dataDir, 'r');
  const path = socketPath(dataDir, folder);
  await rm(path, { force: true });
  const server = createServer((socket) => {
    socket.on('error', () => socket.destroy());
    socket.end(JSON.stringify({ pid: process.pid, resources: resources() } satisfies DevState));
  }).listen(path);
  await once(server, 'listening');
  return async () => {
    server.close();
    await folder.close();
  };
}

/** A socket's path is limited to about 100 bytes, so on Linux it is reached through the open folder. */
export function socketPath(dataDir: string, folder: FileHandle, name = 'dev.sock'): string {
  return `${process.platform === 'linux' ? `/proc/self/fd/${folder.fd}` : dataDir}/${name}`;
}
