import { expect, test } from 'vitest';
import { startRpcPod } from '../support/pod.ts';
import { keepCalling, RpcClient } from '../support/rpc-client.ts';
import { startTestService } from '../support/rpc-module.ts';
import { attachTuner } from '../support/tuner.ts';

test('under waiting-bound load the handlers rise until no call waits, and the reason says why', async () => {
  await using pod = await startTestService();
  const tuner = attachTuner([pod], { ioThreads: { max: 1 }, workers: { max: 1 } });
  using client = await RpcClient.connect(pod);
  const stop = keepCalling(200, () => client.call('sleep', { ms: 100 }));

  await pod.until(() => {
    const [{ handlers, completed, waitMs }] = pod.report.load.executors;
    return handlers >= 200 && completed > 0 && waitMs === 0;
  });

  expect((await stop()).errors).toEqual([]);
  expect(pod.report.sizes.handlers).toBeLessThan(800);
  expect(tuner.changes[0].message).toMatch(
    /^Raised handlers from 30 to \d+: pod-0 was offered \d+ calls\/s of [\d.]+ ms each, with \d+ waiting for a handler/,
  );
});

test('a rise that only slows a dependency down is undone', async () => {
  // The dependency takes one query at a time, and each takes longer the more are waiting.
  await using pod = await startRpcPod(`
    import { setTimeout } from 'node:timers/promises';
    let freeAt = 0;
    let waiting = 0;
    export async function query() {
      freeAt = Math.max(freeAt, performance.now()) + ++waiting / 15;
      await setTimeout(freeAt - performance.now());
      waiting--;
    }`);
  using client = await RpcClient.connect(pod);
  const stop = keepCalling(150, () => client.call('query'));
  await pod.until(() => pod.report.load.executors[0].completed > 0);
  const tuner = attachTuner([pod], {
    ioThreads: { max: 1 },
    workers: { max: 1 },
  });

  await pod.until(() => tuner.loop.status.pastKnee);

  await stop();
  expect(tuner.changes[0].message).toMatch(/^Raised handlers from 30 to 90/);
  expect(tuner.loop.sizes.handlers).toBeLessThan(30);
});

test('workers that wait in blocking calls are given company, not more handlers', async () => {
  await using pod = await startRpcPod(
    'export const block = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);',
  );
  using client = await RpcClient.connect(pod);
  const stop = keepCalling(50, () => client.call('block'));
  await pod.until(() => pod.report.load.workers[0] > 0.9);
  const tuner = attachTuner([pod], { workers: { max: 2 } });

  await pod.until(() => pod.report.load.workers.filter((share) => share > 0.5).length === 2);

  expect((await stop()).errors).toEqual([]);
  expect(tuner.changes[0].message).toMatch(/^Raised workers from 1 to 2: the workers of pod-0 are \d+% busy/);
});

test('an IO thread that is saturated by parsing gets a second, which takes the next connection', async () => {
  await using pod = await startTestService();
  const tuner = attachTuner([pod], { ioThreads: { max: 2 } });
  // A batch is parsed on the IO thread, and its method is then not found, so that thread does all the work.
  const params = Array.from({ length: 20_000 }, (_, index) => ({ index }));
  const message = Buffer.from(JSON.stringify([{ jsonrpc: '2.0', id: 'x', method: 'missing', params }]));
  const flood = (client) => {
    const send = () => client.socket.send(message);
    client.socket.on('message', send);
    for (let count = 0; count < 8; count++) send();
  };
  using first = await RpcClient.connect(pod);
  flood(first);

  await pod.until(() => pod.report.load.ioThreads.length === 2);
  using second = await RpcClient.connect(pod);
  flood(second);

  await pod.until(() => pod.report.load.ioThreads[1] > 0.5);
  expect(tuner.changes[0].message).toMatch(
    /^Raised IO threads from 1 to 2: an IO thread of pod-0 is \d+% busy/,
  );
});

test.each(['Scan', 'Read'])(
  'fast reads get handlers of their own when slow %s calls hold them all',
  async (access) => {
    await using pod = await startTestService({ methods: { sleep: { access } } });
    const tuner = attachTuner([pod], {
      scheduler: { handlers: { max: 60 } },
      ioThreads: { max: 1 },
      workers: { max: 1 },
    });
    using client = await RpcClient.connect(pod);
    const stops = [
      keepCalling(90, () => client.call('sleep', { ms: 200 })),
      keepCalling(4, () => client.call('add', { a: 1, b: 2 })),
    ];

    await pod.until(() => {
      const reads = pod.report.load.executors.find(({ name }) => name === 'default.read');
      return reads?.completed > 200 && reads.waitMs === 0;
    });

    for (const stop of stops) expect((await stop()).errors).toEqual([]);
    expect(tuner.changes.map(({ message }) => message)).toContainEqual(
      expect.stringMatching(/calls of add .* waited behind calls of sleep/),
    );
    expect(tuner.loop.sizes.handlers).toBeLessThanOrEqual(60);
  },
);

test('a dependency that fails fast when it is crowded is not taken for a fast one', async () => {
  await using pod = await startRpcPod(`
    import { setTimeout } from 'node:timers/promises';
    let open = 0;
    export async function query() {
      const isCrowded = ++open > 40;
      await setTimeout(isCrowded ? 15 : 20).finally(() => open--);
      if (isCrowded) throw new Error('too many connections');
    }`);
  using client = await RpcClient.connect(pod);
  const stop = keepCalling(150, () => client.call('query'));
  const tuner = attachTuner([pod], { ioThreads: { max: 1 }, workers: { max: 1 } });

  await pod.until(() => tuner.loop.status.pastKnee);

  await stop();
  expect(tuner.loop.sizes.handlers).toBeLessThanOrEqual(45);
});

test('a method that computes gets a queue of its own when light calls wait behind it for the workers', async () => {
  await using pod = await startRpcPod(`
    export function heavy() { for (const end = performance.now() + 10; performance.now() < end; ); }
    export const light = () => 1;`);
  const tuner = attachTuner([pod], { ioThreads: { max: 1 }, workers: { max: 1 } });
  using client = await RpcClient.connect(pod);
  const stops = [keepCalling(20, () => client.call('heavy')), keepCalling(2, () => client.call('light'))];

  // In one queue, two light calls would finish for every twenty heavy ones.
  await pod.until(() => {
    const completed = Object.fromEntries(pod.report.load.methods.map((it) => [it.name, it.completed]));
    return completed.heavy > 10 && completed.light > completed.heavy;
  });

  for (const stop of stops) expect((await stop()).errors).toEqual([]);
  expect(tuner.changes[0].message).toMatch(
    /default.method.heavy handlers.*: calls of light waited [\d.]+ ms behind calls of heavy, which each keep a worker for/,
  );
});

test("an application's heavy route is named in the tuner's status and the metrics", async () => {
  await using pod = await startRpcPod(`
    import { createServer } from 'node:http';
    createServer(({ url }, response) => {
      for (const end = performance.now() + (url === '/report' ? 10 : 0); performance.now() < end; );
      response.end('{}');
    }).listen(3000);`);
  const tuner = attachTuner([pod], { ioThreads: { max: 1 }, workers: { max: 1 } });
  const get = async (path) => (await fetch(`http://127.0.0.1:${pod.ports.http}${path}`)).json();
  const stops = [keepCalling(20, () => get('/report')), keepCalling(2, () => get('/users/7'))];

  await pod.until(() => tuner.loop.status.limit && pod.report.sizes.executors);

  for (const stop of stops) expect((await stop()).errors).toEqual([]);
  expect(tuner.loop.status.executors).toHaveProperty(['default.method.GET /report']);
  expect(tuner.loop.status.limit.evidence).toContain('the route GET /report takes');
  const metrics = async () => (await pod.probe('/metrics')).text;
  await expect.poll(metrics).toMatch(/method="GET \/users\/:id"/);
  await expect.poll(metrics).toMatch(/executor="default.method.GET \/report"/);
});

test("an application's slow route gets a queue of its own, and the fast route stops waiting", async () => {
  await using pod = await startRpcPod(
    `export default ({ url }, response) => url === '/report' ? setTimeout(() => response.end('{}'), 200) : response.end('{}');`,
  );
  const tuner = attachTuner([pod], {
    scheduler: { handlers: { max: 60 } },
    ioThreads: { max: 1 },
    workers: { max: 1 },
  });
  const get = async (path) => (await fetch(`http://127.0.0.1:${pod.ports.http}${path}`)).json();
  const stops = [keepCalling(90, () => get('/report')), keepCalling(4, () => get('/users/7'))];

  await pod.until(() => {
    const fast = pod.report.load.methods.find(({ name }) => name === 'GET /users/:id');
    return pod.report.sizes.executors && fast?.completed > 200 && fast.waitMs === 0;
  });

  for (const stop of stops) expect((await stop()).errors).toEqual([]);
  expect(tuner.changes.map(({ message }) => message)).toContainEqual(
    expect.stringMatching(/GET \/users\/:id .*waited behind .*GET \/report/),
  );
});
