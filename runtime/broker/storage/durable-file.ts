import { mkdir, open, readdir, readFile, rename, rm, stat, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';

export function hasCode(error: unknown, ...codes: string[]): boolean {
  return codes.includes((error as NodeJS.ErrnoException).code ?? '');
}

export function exists(path: string): Promise<boolean> {
  return stat(path).then(
    () => true,
    (error: unknown) => !hasCode(error, 'ENOENT'),
  );
}

/** Returns the size of each file of a folder, which it makes if need be. */
export async function listFiles(folder: string): Promise<Map<string, number>> {
  await mkdir(folder, { recursive: true });
  const sizes = new Map<string, number>();
  for (const name of await readdir(folder)) sizes.set(name, (await stat(join(folder, name))).size);
  return sizes;
}

/** Makes the creation, renaming or removal of a folder's files survive a power cut. */
export async function syncFolder(path: string): Promise<void> {
  await using folder = await open(path, 'r');
  await folder.sync();
}

/** After a crash the file has either its old content or the new. */
export async function replaceFile(path: string, content: string | Uint8Array[]): Promise<void> {
  try {
    await writeFile(`${path}.new`, content, { flush: true });
  } catch (error) {
    // What was written would keep the last room of a full volume.
    await rm(`${path}.new`, { force: true });
    throw error;
  }
  await rename(`${path}.new`, path);
  await syncFolder(dirname(path));
}

export async function readIfPresent(path: string): Promise<Buffer | undefined> {
  try {
    return await readFile(path);
  } catch (error) {
    if (hasCode(error, 'ENOENT')) return undefined;
    throw error;
  }
}
