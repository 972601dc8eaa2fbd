import { existsSync } from 'node:fs';
import { mkdir, open, readdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { codeOf } from '../platform/errors.ts';
import type { Files, ResourceIdentity } from '../platform/platform.ts';

/** `members` holds what is written afresh at each start. The other areas must be kept together. */
type Area = 'volumes' | 'shards' | 'secrets' | 'tuning' | 'members';

export function pathIn(dataDir: string, { metadata }: ResourceIdentity, area: Area, name: string): string {
  return join(dataDir, metadata.namespace, area, name);
}

export async function readTextIfPresent(path: string): Promise<string | undefined> {
  try {
    return await readFile(path, 'utf8');
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return undefined;
    throw error;
  }
}

/** Writes a file so that after a crash it has either its old text or the new one. */
export async function writeDurably(path: string, text: string): Promise<void> {
  await mkdir(dirname(path), { recursive: true });
  await writeFile(`${path}.new`, text, { flush: true });
  await moveDurably(`${path}.new`, path);
}

export async function readFolder(path: string): Promise<Files | undefined> {
  if (!existsSync(path)) return undefined;
  const files: Record<string, string> = {};
  for (const name of await readdir(path)) files[name] = await readFile(join(path, name), 'utf8');
  return files;
}

/**
 * The folder appears with all its files or not at all, and only its owner can read it. A folder with the same files is
 * left alone.
 */
export async function writeFolder(path: string, files: Files): Promise<void> {
  const before = await readFolder(path);
  if (isDeepStrictEqual(before, files)) return;
  // No resource's name can hold a "~".
  const draft = `${path}~`;
  await rm(draft, { recursive: true, force: true });
  await mkdir(draft, { recursive: true, mode: 0o700 });
  for (const [name, text] of Object.entries(files)) {
    await writeFile(join(draft, name), text, { flush: true, mode: 0o600 });
  }
  const [changed, ...others] = Object.keys({ ...before, ...files }).filter(
    (it) => before?.[it] !== files[it],
  );
  // One file can be replaced with no moment in which a reader finds it missing, as a key that rotates must be.
  if (before && changed && changed in files && others.length === 0) {
    await moveDurably(join(draft, changed), join(path, changed));
    return rm(draft, { recursive: true });
  }
  await rm(path, { recursive: true, force: true });
  await moveDurably(draft, path);
}

/**
 * Empties a member's volume and kills the member. The member is frozen first, so that it writes nothing into the empty
 * folder.
 */
export async function discardVolume(path: string, pid: number | undefined): Promise<void> {
  const signal = (name: NodeJS.Signals): unknown => pid && process.kill(pid, name);
  signal('SIGSTOP');
  try {
    await rm(path, { recursive: true, force: true });
    await mkdir(path);
  } finally {
    signal('SIGKILL');
  }
}

async function moveDurably(from: string, to: string): Promise<void> {
  await rename(from, to);
  await using folder = await open(dirname(to), 'r');
  await folder.sync();
}
