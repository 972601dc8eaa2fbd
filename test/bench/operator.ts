import { execFile } from 'node:child_process';
import { promisify } from 'node:util';

export const title = 'The operator with 500 resources, on a real API server';

export async function run() {
  await promisify(execFile)('make', ['image-files']);
  const { stdout } = await promisify(execFile)(
    'test/cluster/with-cluster',
    ['bare', 'node', 'test/cluster/crowd.ts'],
    {
      env: { ...process.env, NODES: '1' },
    },
  );
  const { p50Ms, p99Ms, changes, idleWrites, idleSeconds, peakMiB } = JSON.parse(
    stdout.trimEnd().split('\n').at(-1)!,
  );
  const lines = [
    `from a change to the status that reports it: p50 ${p50Ms} ms, p99 ${p99Ms} ms, of ${changes}`,
    `${idleWrites} writes in ${idleSeconds} idle seconds; the leader's resident memory peaked at ${peakMiB} MiB`,
  ];
  return { lines, met: p99Ms < 1000 && idleWrites === 0 && peakMiB < 200 };
}
