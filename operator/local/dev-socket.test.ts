import { once } from 'node:events';
import { mkdtempDisposable } from 'node:fs/promises';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { askDev } from './dev-socket.ts';

test('a sluice dev that does not answer is named as the cause', async () => {
  await using folder = await mkdtempDisposable(join(tmpdir(), 'sluice-socket-'));
  await using silent = createServer().listen(join(folder.path, 'dev.sock'));
  await once(silent, 'listening');

  await expect(askDev(folder.path, 20)).rejects.toThrow('it does not answer, so it may be suspended');
});
