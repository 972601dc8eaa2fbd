import { execFile } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';

const ROOT = join(import.meta.dirname, '../..');

/** Replaces the first place where a file has some text. The file's path is from the repository's root. */
export type Edit = readonly [file: string, sound: string, broken: string];

/** Runs a simulator's main.ts on edited source, and rejects with what it printed if it fails. No file is changed. */
export async function runMutant(edits: readonly Edit[], args: readonly string[], signal?: AbortSignal) {
  for (const [file, sound] of edits) {
    const source = await readFile(join(ROOT, file), 'utf8');
    if (!source.includes(sound)) throw new Error(`the mutant is out of date: ${file} lacks ${sound}`);
  }
  const env = {
    ...process.env,
    MUTATIONS: JSON.stringify(edits),
    NODE_COMPILE_CACHE: join(ROOT, 'build/compile-cache'),
  };
  const hook = ['--import', './test/simulation/mutate.ts'];
  return promisify(execFile)(process.execPath, [...hook, ...args], { cwd: ROOT, env, signal });
}
