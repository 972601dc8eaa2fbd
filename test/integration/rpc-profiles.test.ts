import { readdir, readFile, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { call } from '../support/call-load.ts';
import { sluice, startDev } from '../support/dev.ts';
import { startRpcPod } from '../support/pod.ts';
import { until } from '../support/until.ts';
import { rpcCluster } from '../support/resources.ts';
import { keepCalling, post, request } from '../support/rpc-client.ts';

// The enum has the module compiled, so these lines are right only through its source map.
const inline = `import { existsSync } from 'node:fs';
enum Unit { Round = 20_000_000 }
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
    const stop = keepCalling(16, () => call(http, 'burn').then(() => ({})));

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
    const getStuck = async () => {
      await ask(name, 'stuck').catch(() => undefined);
      return (await dev.status(name)).replacements?.map(({ message }) => message).join('\n') ?? '';
    };

    await expect
      .poll(getStuck, { interval: 2000 })
      .toMatch(/the method stuck kept its thread .*, in loop \(.*module\.mts:12\)$/m);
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

describe.concurrent.each(ISOLATIONS)('in a pod whose workers are each a %s', (isolation) => {
  const source = `import { execFileSync } from 'node:child_process';
    export function spin([ms]) { for (const until = Date.now() + ms; Date.now() < until; ) debugger; }
    export const block = () => void execFileSync('sleep', ['0.6']);
    export const wait = () => new Promise((resolve) => setTimeout(resolve, 200, 'done'));`;
  const methods = { spin: { timeoutMs: 100 }, block: { timeoutMs: 100 } };

  test('a call behind a block that ends too late still runs, and no other code is blamed', async ({
    expect,
  }) => {
    await using pod = await startRpcPod(source, { methods, workload: { isolation } });
    const batch = async (...calls) => (await post(pod, calls)).json();
    // Calls that are known to be quick are given to a worker together.
    for (let at = 0; at < 20; at++) await batch(request('spin', [0]));
    await batch(request('wait'));

    const answers = await batch(request('spin', [330], 1), request('wait', [], 2));
    await batch(request('block'));

    expect(answers.find(({ id }) => id === 2)).toMatchObject({ result: 'done' });
    expect(await batch(request('wait'))).toMatchObject([{ result: 'done' }]);
    for (const { message } of pod.warnings)
      expect(message).toMatch(/replaced(; it was in (spin|block) .*)?$/);
  });

  test('a profile is saved when it is finished early or its worker goes, and the pod exits after a stuck one', async ({
    expect,
  }) => {
    await using pod = await startRpcPod(source, { methods, workload: { isolation } });
    const profile = (worker) => pod.command({ name: 'cpuProfile', worker, durationMs: 300_000 });

    const [finished] = await Promise.all([profile('worker-0'), pod.command({ name: 'finishProfiles' })]);
    const [reloaded] = await Promise.all([profile('worker-0'), pod.command({ name: 'reload' })]);
    // On a busy machine a call can pass its timeout before it starts.
    await until(() => post(pod, request('spin', [600_000])).then(() => pod.warnings.length > 0));

    for (const { bytes } of [finished, reloaded]) expect(bytes).toBeGreaterThan(0);
    expect(await pod.stop('SIGTERM')).toBe(0);
  });
});
