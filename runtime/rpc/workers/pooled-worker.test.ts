import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { PooledWorker } from './pooled-worker.ts';

test.each([
  { count: 5, atOnce: [], inAll: [5] },
  { count: 64, atOnce: [32, 32], inAll: [32, 32] },
  { count: 70, atOnce: [32, 32], inAll: [32, 32, 6] },
])('$count jobs of one turn go to the worker as $inAll', async ({ count, atOnce, inAll }) => {
  const sizes = [];
  const worker = new PooledWorker(
    { name: 'worker-0', instance: 0 },
    { post: ({ ids }) => sizes.push(ids.length) },
  );

  for (let at = 0; at < count; at++)
    worker.start({ method: { name: 'add' }, body: '', origin: {}, deadline: Infinity }, 0.01, 0);

  expect(sizes).toEqual(atOnce);
  await setImmediate();
  expect(sizes).toEqual(inAll);
});
