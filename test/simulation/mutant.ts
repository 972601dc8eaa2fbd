import { execFile } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { Invariant } from './broken.ts';

const ROOT = join(import.meta.dirname, '../..');
const MAX_SEEDS = 3000;

/** Replaces the first place where a file has some text. The file's path is from the repository's root. */
export type Edit = readonly [file: string, sound: string, broken: string];

/** A mutant takes one rule out of the source. Random seeds must then break the promise that rests on that rule. */
export interface Mutant<Mix> {
  readonly breaks: Invariant;
  readonly edits: readonly Edit[];
  /** It narrows what the seeds draw, which only shortens the search. */
  readonly mix?: Partial<Mix>;
}

export function edit(brokerFile: string, sound: string, broken: string): Edit {
  return [`runtime/broker/${brokerFile}.ts`, sound, broken];
}

/** Rejects with the first seed that breaks the mutant's promise. */
export function hunt(simulator: string, { breaks, edits, mix = {} }: Mutant<object>, signal: AbortSignal) {
  const search = ['0', String(MAX_SEEDS), '--only', breaks, '--mix', JSON.stringify(mix)];
  return runMutant(edits, [`test/simulation/${simulator}/main.ts`, ...search], signal);
}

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
