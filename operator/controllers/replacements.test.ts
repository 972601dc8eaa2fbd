import { expect, test } from 'vitest';
import { listReplacements } from './replacements.ts';

const member = (name, seconds, agoMs = 0) => ({
  name,
  report: {
    load: {
      replacements: seconds.map((second) => ({
        time: `2030-01-01T00:00:0${second}.000Z`,
        worker: `worker-${second}`,
        agoMs,
      })),
    },
  },
});

test('status keeps the last five lost workers of all members, also once their pods have gone', () => {
  const first = listReplacements([member('a', [1, 3, 5, 7]), member('b', [2, 4, 6])]);

  expect(first.map(({ member, worker }) => `${member} ${worker}`)).toEqual([
    'a worker-3',
    'b worker-4',
    'a worker-5',
    'b worker-6',
    'a worker-7',
  ]);
  expect(listReplacements([member('a', [1, 3, 5, 7], 60_000), { name: 'b' }], first)).toEqual(first);
  expect(listReplacements([member('a', [])])).toBeUndefined();
});
