import { appendFileSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, test } from 'vitest';
import { call } from '../support/call-load.ts';
import { sluice, startDev } from '../support/dev.ts';
import { brokerCluster, consumerGroup, rpcCluster } from '../support/resources.ts';

const SOUND = [1, 2, 3, 4, 5, 6];
const WAIT = { timeout: 60_000 };
const folder = mkdtempSync(join(tmpdir(), 'sluice-poison-'));

// Runs are noted in a file, which outlasts workers. Message 0 is the poison. It strikes once a sound message has
// started, and the sound ones wait for that, so they are always running beside it.
const inline = `
  import { appendFileSync, readFileSync } from 'node:fs';
  import { setTimeout as sleep } from 'node:timers/promises';
  const FAULTS = {
    timer: () => new Promise(() => setTimeout(() => { throw new Error('a bug in a callback'); })),
    exit: () => process.exit(1),
    kill: () => process.kill(process.pid, 'SIGKILL'),
    spin: () => { for (;;); },
    timerSpin: () => new Promise(() => setTimeout(() => { for (;;); })),
    heap: () => { for (const kept = []; ; ) kept.push(Array.from({ length: 1e4 }, Math.random)); },
  };
  export const ping = () => 'pong';
  export async function handle({ n, fault }, { message: { topic, attempt } }) {
    const file = ${JSON.stringify(folder)} + '/' + topic;
    const note = (event) => appendFileSync(file, JSON.stringify({ n, attempt, event }) + '\\n');
    const count = (event) => readFileSync(file, 'utf8').split('\\n').filter((line) => line.includes(event)).length;
    note('started');
    if (fault === 'gate') {
      while (!count('opened')) await sleep(10);
    } else if (n === 0) {
      while (count('started') < 2) await sleep(10);
      const strike = () => (note('struck'), FAULTS[fault === 'late' ? 'exit' : fault]());
      if (fault === 'late') setTimeout(strike, 20);
      else await strike();
    } else if (!count('struck')) {
      while (!count('struck')) await sleep(10);
      await sleep(500);
    }
    note('handled');
  }`;

const CASES = [
  { name: 'timer', fault: 'timer', maxRetries: 1, method: { idempotent: true } },
  { name: 'exit', fault: 'exit', maxRetries: 0 },
  { name: 'kill', fault: 'kill', maxRetries: 0, workers: { isolation: 'Process' } },
  { name: 'spin', fault: 'spin', maxRetries: 0, method: { timeout: '3s' } },
  { name: 'timer-spin', fault: 'timerSpin', maxRetries: 0, method: { timeout: '3s' } },
  { name: 'heap', fault: 'heap', maxRetries: 0, workers: { isolation: 'Process', maxMemory: '64Mi' } },
];
const OTHERS = [
  { name: 'replicas', maxRetries: 1, replicas: 2 },
  { name: 'ordered', maxRetries: 0 },
  { name: 'reloaded', maxRetries: 0, method: { maxConcurrency: 2 } },
  { name: 'late', maxRetries: 0 },
  { name: 'drained', maxRetries: 0, method: { maxConcurrency: 2 } },
];

let dev;
const cli = (args, input?) => sluice([...args, '--data-dir', dev.dataDir], input);
const send = (name, fault, numbers, ...flags) =>
  cli(
    ['send', 'events', name, '--lines', ...flags],
    numbers.map((n) => JSON.stringify({ n, fault })).join('\n'),
  );
const notes = (name, event) =>
  readFileSync(join(folder, name), { encoding: 'utf8', flag: 'a+' })
    .split('\n')
    .flatMap((line) => (line ? [JSON.parse(line)] : []))
    .filter((it) => it.event === event);
const handled = (name) => [...new Set(notes(name, 'handled').map(({ n }) => n))].sort((a, b) => a - b);
const groupOf = (name) => dev.status(`${name}-group`);

beforeAll(async () => {
  dev = await startDev({
    manifests: [
      brokerCluster('events', { replicasPerShard: 1 }),
      ...[...CASES, ...OTHERS].flatMap(({ name, maxRetries, method, workers, replicas = 1 }) => [
        consumerGroup(`${name}-group`, { clusterRef: { name: 'events' }, maxRetries }),
        rpcCluster(name, {
          replicas,
          broker: { name: 'events' },
          module: { inline },
          methods: { handle: { subscribe: { topic: name, group: `${name}-group` }, ...method } },
          workers: { min: 1, max: 1, ...workers },
        }),
      ]),
    ],
  });
});
afterAll(async () => {
  await dev?.stop();
  rmSync(folder, { recursive: true });
});

test.concurrent.for(CASES)(
  'only the message that ends its worker spends tries: $name',
  async ({ name, fault, maxRetries }, { expect }) => {
    await send(name, fault, [...SOUND.slice(0, 3), 0, ...SOUND.slice(3)]);

    await expect.poll(() => handled(name), WAIT).toEqual(SOUND);
    await expect.poll(() => groupOf(name), WAIT).toMatchObject({ lag: 0, deadLetters: 1 });
    expect(notes(name, 'handled').filter(({ attempt }) => attempt > 1)).toEqual([]);
    // The first try runs it beside the others, and then alone on a used worker or a new one, or on both.
    const attempts = notes(name, 'struck').map(({ attempt }) => attempt);
    expect(attempts.filter((attempt) => attempt === 1).length).toBeLessThanOrEqual(3);
    expect(attempts.filter((attempt) => attempt > 1)).toHaveLength(maxRetries);
    expect(await call((await dev.endpoints(name)).http, 'ping')).toBe('pong');
  },
);

test.concurrent('with two pods, only the poison spends tries, wherever it goes', async ({ expect }) => {
  await send('replicas', 'exit', [...SOUND, 0]);

  await expect.poll(() => groupOf('replicas'), WAIT).toMatchObject({ lag: 0, deadLetters: 1 });
  expect(handled('replicas')).toEqual(SOUND);
  expect(notes('replicas', 'handled').filter(({ attempt }) => attempt > 1)).toEqual([]);
});

test.concurrent('an interrupted message keeps its place in its message group', async ({ expect }) => {
  await send('ordered', 'exit', SOUND, '--property', '__SHARDINGKEY=one', '--queue', '0');
  await send('ordered', 'exit', [0]);

  await expect.poll(() => groupOf('ordered'), WAIT).toMatchObject({ lag: 0, deadLetters: 1 });
  const sound = (event) =>
    notes('ordered', event)
      .map(({ n }) => n)
      .filter(Boolean);
  expect(sound('handled')).toEqual(SOUND);
  expect(sound('started').slice(0, 2)).toEqual([1, 1]);
});

test.concurrent('a reload costs no running or waiting message a try', async ({ expect }) => {
  await send('reloaded', 'gate', SOUND);
  await expect.poll(() => notes('reloaded', 'started'), WAIT).toHaveLength(2);

  expect(await cli(['reload', 'reloaded'])).toMatchObject({ code: 0 });
  appendFileSync(join(folder, 'reloaded'), '{"event":"opened"}\n');

  await expect.poll(() => handled('reloaded'), WAIT).toEqual(SOUND);
  expect(notes('reloaded', 'started')).toHaveLength(SOUND.length);
});

test.concurrent('a crash after the handler has returned is blamed on no message', async ({ expect }) => {
  await send('late', 'late', [...SOUND, 0]);

  await expect.poll(() => handled('late'), WAIT).toEqual([0, ...SOUND]);
  await expect.poll(() => groupOf('late'), WAIT).toMatchObject({ lag: 0 });
  expect((await groupOf('late')).deadLetters ?? 0).toBe(0);
});

test.concurrent('a pod that drains gives back its waiting and its running messages', async ({ expect }) => {
  await send('drained', 'gate', SOUND);
  await expect.poll(() => notes('drained', 'started'), WAIT).toHaveLength(2);
  const [{ pid }] = await dev.ps('drained');

  // The old pod's two handlers stay busy until it is gone, so only the new pod can start the other messages.
  process.kill(pid, 'SIGTERM');
  await expect.poll(() => notes('drained', 'started').length, WAIT).toBeGreaterThan(2);
  appendFileSync(join(folder, 'drained'), '{"event":"opened"}\n');

  await expect.poll(() => handled('drained'), WAIT).toEqual(SOUND);
  expect(notes('drained', 'handled').filter(({ attempt }) => attempt > 1)).toEqual([]);
});
