import { expect, test } from 'vitest';
import { scriptedApi } from '../../test/support/scripted-api.ts';
import { checkLease } from './lease-check.ts';

const lease = (holderIdentity: string, ageMs: number) => ({
  holderIdentity,
  leaseDurationSeconds: 600,
  renewTime: new Date(Date.now() - ageMs).toISOString(),
});
const HOUR = 3_600_000;

test.each([
  ['held', 'is renewed', [lease('a', 0)]],
  ['held', 'is renewed by a slow clock', [lease('a', HOUR + 2000), lease('a', HOUR)]],
  ['held', 'is changing hands', [lease('', 2000), lease('b', 0)]],
  ['absent', 'was released', [lease('', 0)]],
  ['absent', 'has a dead holder', [lease('a', HOUR)]],
  ['absent', 'has a dead holder with a fast clock', [lease('a', -HOUR)]],
  ['absent', 'is gone', [404]],
  ['unknown', 'may not be read', [403]],
])('the answer is %s for a lease that %s', async (kind, _, answers) => {
  let reads = 0;
  const client = await scriptedApi((_request, response) => {
    const spec = answers[reads++] ?? answers[0];
    response.writeHead(typeof spec === 'number' ? spec : 200).end(JSON.stringify({ spec }));
  });

  expect(await checkLease(client, 'n', 1)).toMatchObject({ kind });
});
