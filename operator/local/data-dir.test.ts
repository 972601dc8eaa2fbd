import { readFileSync } from 'node:fs';
import { mkdtempDisposable, readdir } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { readFolder, writeFolder } from './data-dir.ts';

test('a reader always finds both keys while one of them is replaced', async () => {
  await using scratch = await mkdtempDisposable(join(tmpdir(), 'sluice-folder-'));
  const path = join(scratch.path, 'keys');
  await writeFolder(path, { accessKey: 'k', secretKey: 'old' });
  const seen = new Set<string>();

  const writing = writeFolder(path, { accessKey: 'k', secretKey: 'new' }).then(() => true);
  do seen.add(['accessKey', 'secretKey'].map((name) => readFileSync(join(path, name), 'utf8')).join(' '));
  while (!(await Promise.race([writing, setImmediate(false)])));

  expect([...seen]).toEqual(['k old', 'k new']);
  expect(await readdir(scratch.path)).toEqual(['keys']);
});

test.each<Record<string, string>>([{ a: '1' }, { a: '1', b: '2', c: '3' }, { a: '3', b: '4' }, {}])(
  'a folder that is written again has exactly %o',
  async (files) => {
    await using scratch = await mkdtempDisposable(join(tmpdir(), 'sluice-folder-'));
    const path = join(scratch.path, 'keys');
    await writeFolder(path, { a: '1', b: '2' });

    await writeFolder(path, files);

    expect(await readFolder(path)).toEqual(files);
  },
);
