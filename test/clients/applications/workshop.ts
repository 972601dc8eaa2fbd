// Makes applications with npm, and keeps them for the next run.
import { execFile } from 'node:child_process';
import { hash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';

/** Inside the repository, an application would find the repository's packages and its lock file. */
const CACHE = join(tmpdir(), 'sluice-starters');

const QUIET = {
  CI: '1',
  DO_NOT_TRACK: '1',
  NEXT_TELEMETRY_DISABLED: '1',
  XDG_CONFIG_HOME: join(CACHE, 'preferences'),
  npm_config_audit: 'false',
  npm_config_fund: 'false',
  npm_config_ignore_scripts: 'true',
  npm_config_update_notifier: 'false',
};

/** A step is a shell command, a file to write, or a file in which to replace some text. */
export type Step = string | { file: string; text: string; replaces?: string };

async function take(step: Step, folder: string) {
  if (typeof step === 'string') {
    // Vitest sets NODE_ENV to `test`, which changes what the builds make.
    const env = { ...process.env, ...QUIET, NODE_ENV: undefined };
    await promisify(execFile)('bash', ['-ec', step], { cwd: folder, env }).catch((cause) => {
      throw new Error(`${step}\n${cause.stdout}${cause.stderr}`, { cause });
    });
    return;
  }
  const path = join(folder, step.file);
  await mkdir(dirname(path), { recursive: true });
  if (!step.replaces) return writeFile(path, step.text);
  const before = await readFile(path, 'utf8');
  if (!before.includes(step.replaces)) throw new Error(`${path} does not have ${step.replaces}`);
  await writeFile(path, before.replace(step.replaces, step.text));
}

/** Resolves to the folder in which these steps have been taken. */
export async function make(name: string, steps: readonly Step[]) {
  const folder = join(CACHE, `${name}-${hash('sha256', JSON.stringify(steps)).slice(0, 12)}`);
  const marker = `${folder}.complete`;
  if (existsSync(marker)) return folder;
  await rm(folder, { recursive: true, force: true });
  await mkdir(folder, { recursive: true });
  for (const step of steps) await take(step, folder);
  await writeFile(marker, '');
  return folder;
}
