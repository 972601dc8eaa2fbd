import { mkdtempDisposableSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { relocate } from './relocate.ts';

// The cluster's tests run the relocated Node in an image that has no libraries.
test('a file that is no ELF program is refused', () => {
  using folder = mkdtempDisposableSync(join(tmpdir(), 'relocate-'));
  const program = join(folder.path, 'node');
  writeFileSync(program, '#!/bin/sh\n');

  expect(() => relocate(program, '/lib/ld.so', '/lib')).toThrow('has no 64-bit little-endian ELF header');
});
