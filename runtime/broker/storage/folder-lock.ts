import { once } from 'node:events';
import { open, rm } from 'node:fs/promises';
import { connect, createServer } from 'node:net';

export class FolderInUseError extends Error {
  override readonly name = 'FolderInUseError';
}

/**
 * Keeps two processes off one log, as when a pod is force-deleted and its successor starts on the same node. The lock
 * is a socket, which the kernel closes however its holder dies. The returned function releases the lock.
 */
export async function lockFolder(folder: string): Promise<() => Promise<void>> {
  const handle = await open(folder, 'r');
  // A socket's path is limited to about 100 bytes, so on Linux it is reached through the open folder.
  const path = `${process.platform === 'linux' ? `/proc/self/fd/${handle.fd}` : folder}/lock`;
  const probe = connect(path);
  const held = await once(probe, 'connect').then(
    () => true,
    () => false,
  );
  probe.destroy();
  if (held) {
    await handle.close();
    throw new FolderInUseError(`${folder} is in use by another running broker`);
  }
  await rm(path, { force: true });
  const server = createServer((socket) => socket.destroy()).listen(path);
  await once(server, 'listening');
  return async () => {
    await server[Symbol.asyncDispose]();
    await handle.close();
  };
}
