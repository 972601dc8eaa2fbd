// A member loads this first. It kills itself before each change to its volume that no earlier run has died at, and
// adds that step to the file that `?steps=` names. That file's first line has the offsets of the old segments. While
// there is no such file, it does nothing.
import { appendFileSync, existsSync, readFileSync, readlinkSync, writeFileSync } from 'node:fs';
import files from 'node:fs/promises';
import { syncBuiltinESMExports } from 'node:module';

/** A step that a run repeats, such as an append to the log, counts as a new one this many times. */
const MAX_REPEATS = 2;
const stepsPath = new URL(import.meta.url).searchParams.get('steps')!;
const repeats = new Map<string, number>();

function reach(operation: string, path: string, beforeDeath?: () => void) {
  const file = /\/broker-\d+\/(.+)/.exec(path)?.[1];
  if (!file || !existsSync(stepsPath)) return;
  const [oldStarts, ...done] = readFileSync(stepsPath, 'utf8').split('\n');
  // Each run logs an epoch, which moves the offsets that name new files.
  const name = `${operation} ${file.replaceAll(/\d+/g, (it) => (oldStarts!.split(' ').includes(it) ? it : 'N'))}`;
  repeats.set(name, Math.min(MAX_REPEATS, (repeats.get(name) ?? 0) + 1));
  const step = `${name} ${repeats.get(name)}`;
  if (done.includes(step)) return;
  appendFileSync(stepsPath, `\n${step}`);
  beforeDeath?.();
  process.kill(process.pid, 'SIGKILL');
}

function precede(owner: object, method: string, before: (...values) => void) {
  const original = owner[method];
  owner[method] = function (...values) {
    before.apply(this, values);
    return original.apply(this, values);
  };
}

if (existsSync(stepsPath)) {
  // Flushes are left out, since a killed process leaves the same files with or without them.
  for (const method of ['rename', 'truncate']) precede(files, method, (path) => reach(method, path));
  precede(files, 'rm', (path) => existsSync(path) && reach('rm', path));
  precede(files, 'open', (path, flags) => flags === 'w' && reach('create', path));
  precede(files, 'writeFile', (path, content) => {
    const bytes = Buffer.concat([content].flat().map((it) => Buffer.from(it)));
    reach('create', path);
    reach('finish', path, () => writeFileSync(path, bytes.subarray(0, bytes.length / 2)));
  });
  await using handle = await files.open(stepsPath);
  for (const method of ['write', 'writev', 'writeFile', 'truncate'])
    precede(Object.getPrototypeOf(handle), method, function () {
      reach(method, readlinkSync(`/proc/self/fd/${this.fd}`));
    });
  syncBuiltinESMExports();
}
