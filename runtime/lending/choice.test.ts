import { expect, test } from 'vitest';
import { choose } from './choice.ts';

const recent = { path: '/nodejs/bin/node', version: 'v26.15.0', canRunRuntime: true };
const old = { path: '/usr/bin/node', version: 'v22.1.0', canRunRuntime: false };
const LENT_SCRIPT = '/.sluice/package/dist/runtime/main.js';

test.each([
  [{ hasRuntime: true, node: recent }, recent.path, '/app/dist/runtime/main.js'],
  [{ hasRuntime: true, node: old }, old.path, '/app/dist/runtime/main.js'],
  [{ hasRuntime: false, node: recent }, recent.path, LENT_SCRIPT],
  [{ hasRuntime: false, node: old }, '/.sluice/lib/node', LENT_SCRIPT],
  [{ hasRuntime: false }, '/.sluice/lib/node', LENT_SCRIPT],
])('in the image %j, %s runs %s', (image, node, script) => {
  expect(choose(image, 1000)).toMatchObject({ node, script });
});

test('a module that the user may not read is refused, with its owner and the field to set', () => {
  const image = { hasRuntime: false, node: recent, forbidden: { path: '/srv', owner: 1001 } };

  expect(choose(image, 1000)).toEqual({
    refusal: expect.stringMatching(/user 1000 may not read \/srv, .* user 1001; set .*runAsUser/),
  });
});
