import { mkdir, open, readdir, readFile, rename, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';

export function hasCode(error: unknown, ...codes: string[]): boolean {
  return codes.includes((error as NodeJS.ErrnoException).code ?? '');
}

/** Files are named after log offsets, so that their names sort as the log does. */
export function nameAt(offset: number, extension: string): string {
  return String(offset).padStart(20, '0') + extension;
}

/** Returns the offsets that a folder's files are named after, in order. */
export async function listOffsets(folder: string, extension: string): Promise<number[]> {
  await mkdir(folder, { recursive: true });
  return (await readdir(folder))
    .filter((name) => name === nameAt(Number.parseInt(name, 10), extension))
    .map((name) => Number.parseInt(name, 10))
    .sort((a, b) => a - b);
}

/** Makes the creation, renaming or removal of a folder's files survive a power cut. */
export async function syncFolder(path: string): Promise<void> {
  await using folder = await open(path, 'r');
  await folder.sync();
}

/** After a crash the file has either its old content or the new. */
export async function replaceFile(path: string, content: string | Uint8Array[]): Promise<void> {
  await writeFile(`${path}.new`, content, { flush: true });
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
