import { expect, test } from 'vitest';
import { MODULE } from '../bench/call-faults.ts';
import { FAULTS, verdictIn } from '../bench/faults.ts';
import { overWebSocket } from '../bench/open-loop.ts';
import { calls, keepOffering } from '../bench/planting.ts';
import { call } from '../support/call-load.ts';
import { sluice, startDev } from '../support/dev.ts';
import { rpcCluster } from '../support/resources.ts';

const explain = async (dev, ...more) =>
  (await sluice(['explain', 'shop', '--data-dir', dev.dataDir, ...more])).stdout;

test.each(['reader', 'disk', 'stuck-consumer'])('explain names the planted fault: %s', async (name) => {
  await using running = new AsyncDisposableStack();
  const dev = await FAULTS[name].plant(running);

  await expect.poll(async () => verdictIn(await explain(dev))).toMatch(FAULTS[name].says);
});

test("top shows a broker's executors, members, sends and stages", async () => {
  await using running = new AsyncDisposableStack();
  const dev = await FAULTS['stuck-consumer'].plant(running);
  const top = async () => (await sluice(['top', '--data-dir', dev.dataDir])).stdout;

  await expect.poll(top).toMatch(/default\.scan \d+\)[^]*^shop-broker-0-2 [^]*^send +[1-9][^]*^flush /m);
});

test.concurrent.for([
  'hang-among-healthy',
  'hang-until-aborted',
  'spin-in-process',
  'spin-in-a-timer',
  'crashes-and-hang',
  'hang-and-errors',
])('explain, top and status name the method and the cause: %s', async (name, { expect }) => {
  await using running = new AsyncDisposableStack();
  const { plant, says, limit } = FAULTS[name];
  const dev = await plant(running);
  const printed = async (command) => (await sluice([command, 'shop', '--data-dir', dev.dataDir])).stdout;

  await expect.poll(async () => (await dev.status('shop')).tuning.limit).toMatchObject(limit);

  await expect.poll(async () => verdictIn(await printed('explain'))).toMatch(says);
  await expect.poll(async () => verdictIn(await printed('top'))).toMatch(says);
  expect(await printed('status')).toMatch(
    new RegExp(`but calls are failing\\n[^]*^  failing .*${limit.method}`, 'm'),
  );
  expect((await dev.status('shop')).conditions).toContainEqual(
    expect.objectContaining({ type: 'Failing', status: 'True' }),
  );
});

test.concurrent(
  'a dependency that finishes nothing gets no more handlers, and gets them once it is back',
  async ({ expect }) => {
    const inline = `
    let lock = Promise.withResolvers();
    export const query = () => lock.promise.then(() => new Promise((done) => setTimeout(done, 200)));
    process.on('SIGUSR2', () => lock.resolve());`;
    await using running = new AsyncDisposableStack();
    const spec = { replicas: 1, module: { inline }, workers: { isolation: 'Process', max: 1 } };
    const dev = running.use(await startDev({ manifests: [rpcCluster('shop', spec)] }));
    const { send } = running.use(await overWebSocket((await dev.endpoints('shop')).webSocket));
    keepOffering(running, send, [{ ...calls('query', 300), tellsDeadline: false }]);
    const tuning = async () => (await dev.status('shop')).tuning;

    await expect.poll(tuning).toMatchObject({ limit: { cause: 'Dependency', method: 'query' } });
    const [worker] = JSON.parse(
      (await sluice(['ps', '--workers', '-o', 'json', '--data-dir', dev.dataDir])).stdout,
    );
    expect((await tuning()).changes).toBeUndefined();
    process.kill(worker.pid, 'SIGUSR2');

    await expect.poll(async () => (await tuning()).handlers).toBeGreaterThan(60);
    await expect.poll(async () => verdictIn(await explain(dev))).toBe('Nothing is wrong.');
  },
);

test.concurrent(
  'a method that hangs on every handler is moved apart, so that the others are served',
  async ({ expect }) => {
    await using running = new AsyncDisposableStack();
    const dev = await FAULTS['hang-among-healthy'].plant(running);

    await expect
      .poll(async () => (await dev.status('shop')).tuning.changes?.[0].message ?? '')
      .toMatch(/calls of accept waited behind calls of hang/);

    expect(await call((await dev.endpoints('shop')).http, 'accept')).toBe(1);
  },
);

test.concurrent('status says when and why workers were lost, and in which method', async ({ expect }) => {
  const spec = { replicas: 1, module: { inline: MODULE }, methods: { spin: { timeout: '200ms' } } };
  await using dev = await startDev({ manifests: [rpcCluster('shop', spec)] });
  const { http } = await dev.endpoints('shop');
  const time = expect.stringMatching(/^\d{4}-.*Z$/);

  await expect(call(http, 'exit')).rejects.toThrow('Outcome unknown');
  await call(http, 'accept');
  await expect(call(http, 'spin')).rejects.toThrow('Past its deadline');

  await expect
    .poll(async () => (await dev.status('shop')).replacements)
    .toMatchObject([
      {
        time,
        member: 'shop-rpc-0',
        reason: 'WorkerCrashed',
        methods: ['exit'],
        message: 'it exited with code 1',
      },
      { time, member: 'shop-rpc-0', reason: 'WorkerStuck', methods: ['spin'] },
    ]);
  expect((await sluice(['status', '--data-dir', dev.dataDir])).stdout).toMatch(
    /^  lost worker +\S+Z worker-0 of shop-rpc-0, WorkerCrashed in exit: it exited with code 1$/m,
  );
  expect(await explain(dev)).toMatch(/^worker-0 +shop-rpc-0 .* WorkerCrashed +exit$/m);
});

test('a pod at its limit says so in explain, top, a condition and its metrics', async () => {
  await using running = new AsyncDisposableStack();
  const dev = await FAULTS.handlers.plant(running);
  const metrics = async () => (await fetch((await dev.status('shop')).members[0].metrics)).text();

  await expect
    .poll(async () => (await dev.status('shop')).conditions)
    .toContainEqual(
      expect.objectContaining({
        type: 'Saturated',
        status: 'True',
        reason: 'Handlers',
        message: expect.stringMatching(/calls for \d+ replicas/),
      }),
    );

  await expect.poll(metrics).toMatch(/^sluice_replicas_needed\{scope="cluster"\} ([2-9]|\d\d)$/m);
  const text = await metrics();
  for (const series of [
    'method_calls_total{method="wait",outcome="unserved"}',
    'method_seconds_total{method="wait",state="thread"}',
    'executor_seconds_total{executor="default",state="waiting"}',
    'slow_calls_total',
    'io_events_total',
  ])
    expect(Number(text.split(`\nsluice_${series} `)[1].split('\n')[0]), series).toBeGreaterThan(0);
  expect(verdictIn(await explain(dev))).toMatch(FAULTS.handlers.says);
  expect(await explain(dev)).toMatch(/^queue +[\d.]+ ms +█{40}$/m);
  expect(JSON.parse(await explain(dev, '-o', 'json')).slowCalls[0].stagesMs.queue).toBeGreaterThan(50);
  expect((await sluice(['top', '--data-dir', dev.dataDir])).stdout).toMatch(
    /handlers 4,[^]*^shop-rpc-0 [^]*^wait /m,
  );
});

test('an idle cluster has nothing wrong', async () => {
  await using dev = await startDev({
    manifests: [rpcCluster('shop', { replicas: 1, module: { inline: 'export const a = () => 1' } })],
  });

  await expect.poll(() => explain(dev)).toMatch(/over the last [\d.]+ s\n\nNo calls\.\n\nNothing is wrong\./);
});

test('learned sizes start the next run', async () => {
  await using running = new AsyncDisposableStack();
  const manifests = [
    rpcCluster('shop', {
      replicas: 1,
      module: { inline: 'export const wait = () => new Promise((done) => setTimeout(done, 200))' },
    }),
  ];
  const first = running.use(await startDev({ manifests }));
  const { http } = await first.endpoints('shop');
  const batch = JSON.stringify(
    Array.from({ length: 200 }, (_, id) => ({ jsonrpc: '2.0', id, method: 'wait' })),
  );
  while ((await first.status('shop')).tuning.handlers === 30)
    await (await fetch(http, { method: 'POST', body: batch })).text();
  process.kill(first.pid, 'SIGTERM');
  await first.exited;

  const second = running.use(await startDev({ manifests, dataDir: first.dataDir }));

  expect((await second.status('shop')).tuning).toMatchObject({
    changes: expect.arrayContaining([
      expect.objectContaining({ message: expect.stringMatching(/^Raised handlers from 30/) }),
    ]),
  });
  expect((await second.status('shop')).tuning.handlers).toBeGreaterThan(30);
});
