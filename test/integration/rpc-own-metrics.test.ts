import { describe, expect, test } from 'vitest';
import { rpcSettings, startRpcPod } from '../support/pod.ts';
import { post, request, RpcClient } from '../support/rpc-client.ts';

const source = (library) => `
  import { Counter, Gauge, Histogram, Registry, Summary, collectDefaultMetrics } from '${library}';
  const own = new Registry();
  own.setDefaultLabels({ team: 'shop' });
  const orders = new Counter({ name: 'orders_total', help: 'Orders.', labelNames: ['item'] });
  const sizes = new Histogram({ name: 'order_size', help: 'Sizes.', buckets: [1, 10], registers: [own] });
  const other = new Registry();
  other.setDefaultLabels({ team: 'stock' });
  for (const it of [own, other]) new Counter({ name: 'starts_total', help: 'Starts.', registers: [it] }).inc();
  const waits = new Summary({ name: 'waits', help: 'Waits.', percentiles: [0.5] });
  const flood = new Counter({ name: 'flood_total', help: 'Many.', labelNames: ['id'] });
  let collected = 0;
  new Gauge({ name: 'copies', help: 'One for each worker.' }).set(1);
  new Gauge({ name: 'depth', help: 'Shared.', aggregator: 'max', collect() { collected++; this.set(Infinity); } });
  new Gauge({ name: 'broken', help: 'Throws.', collect() { throw new Error('no database'); } });
  new Gauge({ name: 'sluice_handlers', help: 'Taken.' }).set(-1);
  collectDefaultMetrics();
  export function order({ item }) { orders.inc({ item }); sizes.observe(5); waits.observe(5); }
  export const collections = () => collected;
  export const crash = () => process.exit(1);
  export function spin() { for (;;); }
  export function overflow([count]) { for (let id = 0; id < count; id++) flood.inc({ id }); }`;
const PROM_CLIENT = {
  'node_modules/prom-client/index.js': `module.exports = require(${JSON.stringify(new URL(import.meta.resolve('prom-client')).pathname)});`,
};

const call = async (pod, method, params?) => (await post(pod, request(method, params))).json();
const scrape = async (pod) => (await pod.probe('/metrics')).text;
const valueOf = (text, series) =>
  Number(
    text
      .split('\n')
      .find((line) => line.startsWith(`${series} `))
      ?.slice(series.length),
  );

describe.concurrent.each([
  { library: 'prom-client', isolation: 'Thread' },
  { library: '@prometheus-io/client', isolation: 'Process' },
])('with $library in a $isolation', ({ library, isolation }) => {
  test("a module's metrics are joined across its workers, and its totals outlast them", async ({
    expect,
  }) => {
    await using pod = await startRpcPod(source(library), {
      files: PROM_CLIENT,
      sizes: { workers: 2 },
      workload: { isolation },
    });
    await pod.until(() => pod.report.load.workers.length === 2);
    const item = 'tea "green"\n';
    const series = 'orders_total{item="tea \\"green\\"\\n"}';
    const place = () => Promise.all(Array.from({ length: 20 }, () => call(pod, 'order', { item })));
    await place();
    expect((await call(pod, 'collections')).result).toBe(0);

    const text = await scrape(pod);

    expect(
      [series, 'order_size_bucket{le="10",team="shop"}', 'waits_count', 'copies'].map((it) =>
        valueOf(text, it),
      ),
    ).toEqual([20, 20, 20, 2]);
    expect(text.match(/^starts_total.*/gm)).toEqual([
      'starts_total{team="shop"} 2',
      'starts_total{team="stock"} 2',
    ]);
    const [all, user, system] = ['', 'user_', 'system_'].map((it) =>
      valueOf(text, `process_cpu_${it}seconds_total`),
    );
    expect(all / (user + system)).toBeCloseTo(1, 0);
    expect(text).toMatch(/^depth \+Inf$/m);
    expect(text).toMatch(/^waits\{quantile="0.5",worker="\d"\} 5$/m);
    expect(text).not.toMatch(/^(broken|sluice_handlers -)/m);
    const share =
      valueOf(text, 'process_resident_memory_bytes') / valueOf(text, 'sluice_resident_memory_bytes');
    expect(isolation === 'Process' || share < 1.5).toBe(true);
    await expect.poll(() => pod.output).toMatch(/collect function of broken failed: no database/);

    await call(pod, 'crash');
    expect(valueOf(await scrape(pod), series)).toBe(20);
    await place();
    await pod.command({ name: 'reload' });
    await expect.poll(async () => valueOf(await scrape(pod), 'copies')).toBe(2);
    expect(valueOf(await scrape(pod), series)).toBe(40);
  });
});

test('a scrape is answered while a worker is blocked, and a runaway label hides no other metric', async () => {
  await using pod = await startRpcPod(source('@prometheus-io/client'));
  await call(pod, 'order', { item: 'tea' });
  await call(pod, 'overflow', [10]);
  expect(await scrape(pod)).toContain('flood_total{');
  await call(pod, 'overflow', [30_000]);
  expect(await scrape(pod)).not.toContain('flood_total{');

  void call(pod, 'spin').catch(() => undefined);
  await pod.until(() => pod.report.load.states.some(({ name, running }) => name === 'spin' && running));

  expect(valueOf(await scrape(pod), 'orders_total{item="tea"}')).toBe(1);
});

test('each method has its times and statuses, and the access log can be turned on and off', async () => {
  await using pod = await startRpcPod(
    `import { RpcError } from 'sluice-operator';
    export const ok = () => 1;
    export const made = () => new Response('', { status: 201 });
    export const missing = () => { throw new RpcError(404, 'no'); };
    export const slow = () => new Promise(() => {});`,
    { methods: { slow: { timeoutMs: 30 }, made: { route: 'POST /made', raw: true } } },
  );
  const traceId = 'ab'.repeat(16);
  const traceparent = `00-${traceId}-${'cd'.repeat(8)}-01`;
  const url = `http://127.0.0.1:${pod.ports.http}`;
  const lines = () =>
    pod.output.split('\n').flatMap((line) => (line.includes('"name":"access"') ? JSON.parse(line) : []));
  const configure = async (accessLog) => {
    const methods = { slow: { timeoutMs: 30 }, made: { route: 'POST /made', raw: true } };
    pod.send({ type: 'configure', settings: { ...rpcSettings({ methods }), accessLog } });
    await pod.command({ name: 'workers' });
  };
  await call(pod, 'ok');

  await configure(true);
  using client = await RpcClient.connect(pod);
  client.send({ ...request('ok', [], 'traced'), meta: { traceparent } });
  await expect.poll(() => client.strays).toHaveLength(1);
  for (const method of ['missing', 'slow', 'unknown\n']) await client.call(method);
  await fetch(`${url}/made?key=secret`, { method: 'POST', headers: { traceparent } });
  await fetch(`${url}/nowhere?key=secret`);
  await configure(false);
  await call(pod, 'ok');

  await expect
    .poll(async () => valueOf(await scrape(pod), 'sluice_method_responses_total{method="ok",status="200"}'))
    .toBe(3);
  const text = await scrape(pod);
  const counts = [
    ['missing', 404],
    ['slow', 504],
    ['made', 201],
  ].map(([method, status]) =>
    valueOf(text, `sluice_method_responses_total{method="${method}",status="${status}"}`),
  );
  expect(counts).toEqual([1, 1, 1]);
  expect(valueOf(text, 'sluice_method_duration_seconds_bucket{method="slow",le="0.025"}')).toBe(0);
  expect(valueOf(text, 'sluice_method_duration_seconds_count{method="slow"}')).toBe(1);
  expect(lines()).toMatchObject([
    { method: 'ok', status: 200, protocol: 'json-rpc', address: '127.0.0.1', traceId },
    { method: 'missing', status: 404, code: 404 },
    { method: 'slow', status: 504, durationMs: expect.toSatisfy((ms) => ms >= 29) },
    { method: 'unknown\n', status: 404 },
    { method: 'made', status: 201, verb: 'POST', path: '/made', traceId },
    { status: 404, verb: 'GET', path: '/nowhere' },
  ]);
  expect(pod.output).not.toContain('secret');
});

test("a preload runs in the workers, and its handler of SIGTERM does not cut the pod's shutdown short", async () => {
  const preload = `import { threadName } from 'node:worker_threads';
    import { writeSync } from 'node:fs';
    writeSync(1, 'preloaded ' + (threadName || 'main') + ';');
    process.on('SIGTERM', () => process.exit(9));`;
  await using pod = await startRpcPod('export const ok = () => 1;', {
    env: {
      NODE_OPTIONS: `--max-http-header-size=40000 --import=data:text/javascript,${encodeURIComponent(preload)}`,
    },
  });

  expect((await post(pod, request('ok'), { headers: { cookie: 'x'.repeat(30_000) } })).status).toBe(200);
  expect(await pod.stop('SIGTERM')).toBe(0);
  expect(pod.output.match(/(?<=preloaded )[^;]+/g)).toEqual(['main', 'worker-0']);
});
