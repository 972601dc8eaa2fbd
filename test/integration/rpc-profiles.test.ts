import { readdir, readFile, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { call } from '../support/call-load.ts';
import { sluice, startDev } from '../support/dev.ts';
import { rpcCluster } from '../support/resources.ts';
import { keepCalling } from '../support/rpc-client.ts';

// The enum has the module compiled, so these lines are right only through its source map.
const inline = `import { existsSync } from 'node:fs';
enum Unit { Round = 2_000_000 }
interface Unused { field: string }
class Hoarded { text = 'kept' }
const hoard = [new Hoarded()];
function churn(rounds: number): number {
  let sum = 0;
  for (let at = 0; at < rounds; at++) sum += Math.sqrt(at);
  return sum;
}
function loop(): never {
  for (let at = 0; ; at++) hoard.length;
}
export const burn = () => churn(Unit.Round) + 1;
export const stuck = () => [loop()];
export function wait({ file }: { file: string }) {
  while (!existsSync(file));
}`;
const ISOLATIONS = ['Thread', 'Process'];
let dev;
const cli = (...args) => sluice([...args, '--data-dir', dev.dataDir]);
const ask = async (name, method, params?) => call((await dev.endpoints(name)).http, method, params);

beforeAll(async () => {
  const manifests = ISOLATIONS.map((isolation) =>
    rpcCluster(isolation.toLowerCase(), {
      module: { inline, language: 'TypeScript' },
      workers: { isolation, max: 1 },
      methods: { stuck: { timeout: '200ms' } },
    }),
  );
  dev = await startDev({ manifests });
  return () => dev.stop();
});

describe.each(ISOLATIONS.map((it) => it.toLowerCase()))('a worker that is a %s', (name) => {
  test('is profiled under load, and explain names its hottest line', async () => {
    const dir = join(dev.dataDir, `${name} profiles`);
    const { http } = await dev.endpoints(name);
    const stop = keepCalling(4, () => call(http, 'burn').then(() => ({})));

    const { stdout, stderr } = await cli('profile', name, '--duration', '1s', '--dir', dir);
    await expect
      .poll(async () => (await cli('explain', name)).stdout)
      .toMatch(/^Code: .* spends its time \d+% in churn \(.*module\.mts:8\)/m);

    expect((await stop()).errors).toEqual([]);
    expect(stdout, stderr).toMatch(/^SHARE.*\n\d+% .* churn +\/.*module\.mts:8$/m);
    const [file] = await readdir(dir);
    const { nodes, samples, timeDeltas } = JSON.parse(await readFile(join(dir, file), 'utf8'));
    expect(file).toMatch(/\.cpuprofile$/);
    expect(samples).toHaveLength(timeDeltas.length);
    expect(nodes.map(({ callFrame }) => callFrame)).toContainEqual(
      expect.objectContaining({ functionName: 'churn', lineNumber: 5 }),
    );
  });

  test('goes on serving after a snapshot of its heap', async () => {
    const { stdout, stderr } = await cli('profile', name, '--heap', '--dir', dev.dataDir, '-o', 'json');

    expect(stderr).not.toMatch(/worker/);
    const [{ path, worker }] = JSON.parse(stdout).files;
    expect(JSON.parse(await readFile(path, 'utf8')).strings).toContain('Hoarded');
    expect((await stat(path)).mode & 0o077).toBe(0);
    expect(await ask(name, 'burn')).toBeGreaterThan(0);
    expect((await cli('ps', name, '--workers')).stdout).toContain(worker);
  });

  test('is found where it is blocked, and then goes on', async () => {
    const file = join(dev.dataDir, `${name}-released`);
    const waited = ask(name, 'wait', { file });

    await expect
      .poll(async () => (await cli('explain', name)).stdout)
      .toMatch(/^Code: .* is blocked in wait \(.*module\.mts:17\)/m);

    await writeFile(file, '');
    expect(await waited).toBeNull();
  });

  test('has its function and line named when it is replaced as stuck', async () => {
    await ask(name, 'stuck').catch(() => undefined);

    await expect
      .poll(async () => (await dev.status(name)).replacements?.[0]?.message)
      .toMatch(/the method stuck kept its thread .*, in loop \(.*module\.mts:12\)$/);
    expect(await ask(name, 'burn')).toBeGreaterThan(0);
  });
});

test.each([
  [['--worker', 'worker-99'], '--worker: the workers are worker-'],
  [['--member', 'nobody'], '--member: the members that can be reached are thread-rpc-0'],
  [['--duration', '6m'], '--duration: a profile may last at most 5m'],
  [['--dir', '/dev/null/x'], '--dir: ENOTDIR'],
])('profile %j says what is wrong', async (args, message) => {
  expect(await cli('profile', 'thread', ...args)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(message),
  });
});
