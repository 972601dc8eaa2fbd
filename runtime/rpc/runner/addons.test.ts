import { mkdtempDisposableSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { explainAddons } from './addons.ts';

test.each([
  ['/.sluice/lib/node', 'libc.musl-x86_64.so.1', /addon.node is built for musl.* build the image on/],
  ['/.sluice/lib/node', 'no library', /^Sluice's own Node .* build the image on .*addon.node/],
  ['/usr/local/bin/node', 'libc.musl-x86_64.so.1', /^(?!.*Sluice).*addon.node/],
])('under %s, an addon with the text %j fails with %s', (execPath, text, message) => {
  using folder = mkdtempDisposableSync(join(tmpdir(), 'addons-'));
  const path = join(folder.path, 'addon.node');
  writeFileSync(path, text);
  const node = { execPath, dlopen: process.dlopen.bind(process) };

  explainAddons(node);

  expect(() => node.dlopen({ exports: {} }, path)).toThrow(message);
});
