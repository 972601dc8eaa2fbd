import { test } from 'vitest';
import { diagnose } from '../../operator/tuning/diagnose.ts';
import { MODULE } from '../bench/call-faults.ts';
import { connectShop, startShop } from '../support/grpc-service.ts';
import { startRpcPod } from '../support/pod.ts';
import { post, request, RpcClient } from '../support/rpc-client.ts';

/** The series whose values are not 0. */
async function metricsOf(pod) {
  const lines = (await pod.probe('/metrics')).text.matchAll(/^sluice_(\S+) (?!0$)(\S+)$/gm);
  return Object.fromEntries(
    [...lines].map(([, series, value]) => [series.replaceAll('"', ''), Number(value)]),
  );
}
const outcomesOf = (metrics) =>
  Object.fromEntries(
    Object.entries(metrics).flatMap(([series, value]) => {
      const [, method, outcome] = /^method_calls_total\{method=(\w+),outcome=(\w+)/.exec(series) ?? [];
      return method ? [[`${method} ${outcome}`, value]] : [];
    }),
  );

test.concurrent.for(['Thread', 'Process'])(
  'with %s isolation, a call is counted once, when its caller is answered',
  async (isolation, { expect }) => {
    const source = `${MODULE}\nexport const never = hang;`;
    await using pod = await startRpcPod(source, {
      workload: { isolation },
      methods: { hang: { timeoutMs: 500 } },
    });
    for (const method of ['accept', 'missing', 'unavailable', 'broken', 'hang'])
      await (await post(pod, request(method))).text();
    const expected = {
      'accept timely': 1,
      'missing timely': 1,
      'unavailable failed': 1,
      'broken failed': 1,
      'hang late': 1,
    };

    await expect.poll(async () => outcomesOf(await metricsOf(pod))).toEqual(expected);
    expect(await metricsOf(pod)).toMatchObject({ 'method_calls_running{method=hang}': 1 });

    const client = await RpcClient.connect(pod);
    for (let id = 0; id < 3; id++) client.send(request('never', undefined, id));
    await expect.poll(() => metricsOf(pod)).toMatchObject({ 'method_calls_hung{method=never}': 3 });
    expect((await metricsOf(pod))['method_oldest_call_seconds{method=never}']).toBeGreaterThanOrEqual(3);
    client.socket.terminate();
    await expect.poll(async () => outcomesOf(await metricsOf(pod))).toEqual({ ...expected, 'never late': 3 });

    await post(pod, request('exit'));
    await expect
      .poll(() => metricsOf(pod))
      .toMatchObject({ 'worker_replacements_total{reason=WorkerCrashed}': 1 });
    expect(outcomesOf(await metricsOf(pod))).toEqual({ ...expected, 'never late': 3, 'exit failed': 1 });
  },
);

test.concurrent('streams that last, and that their callers end, are no fault', async ({ expect }) => {
  await using pod = await startShop();
  using client = connectShop(pod);
  const streams = Array.from({ length: 5 }, () => client.chat().on('error', () => undefined));
  for (const stream of streams) stream.write({ itemName: 'a' });

  const { states } = await pod.until(() => pod.report.load.states[0]?.oldestMs > 4000 && pod.report.load);
  expect(states).toMatchObject([{ running: 5, overdue: 0, stalled: 0, silent: 0 }]);
  expect(diagnose('a-0', pod.report).filter(({ losesCalls }) => losesCalls)).toEqual([]);

  for (const stream of streams) stream.cancel();
  await expect.poll(async () => outcomesOf(await metricsOf(pod))).toEqual({ 'chat timely': 5 });
});

test.concurrent.for(['Thread', 'Process'])(
  'with %s isolation, a full heap is named as the cause of a crash',
  async (isolation, { expect }) => {
    const source = 'export function hoard() { for (const kept = []; ; ) kept.push(Array(1e5).fill(0.5)); }';
    await using pod = await startRpcPod(source, { workload: { isolation, workerMemoryBytes: 96 * 2 ** 20 } });

    await post(pod, request('hoard'));

    await expect
      .poll(() => pod.report.load.replacements)
      .toMatchObject([{ methods: ['hoard'], message: expect.stringContaining('spec.workers.maxMemory') }]);
  },
);

test.concurrent('streams that used to end, and now send nothing, hang', async ({ expect }) => {
  const source =
    'export async function* list({ count }) { if (count) await new Promise(() => {}); yield {}; }';
  await using pod = await startShop({ files: { 'module.mjs': source } });
  using client = connectShop(pod);
  await client.list({}).toArray();

  const streams = Array.from({ length: 3 }, () => client.list({ count: 1 }).on('error', () => undefined));

  await expect
    .poll(() => diagnose('a-0', pod.report))
    .toContainEqual(expect.objectContaining({ cause: 'Dependency', method: 'list' }));
  for (const stream of streams) stream.cancel();
  await expect
    .poll(async () => outcomesOf(await metricsOf(pod)))
    .toEqual({ 'list timely': 1, 'list late': 3 });
});
