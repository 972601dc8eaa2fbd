import { afterAll, beforeAll, expect, test } from 'vitest';
import { call } from '../support/call-load.ts';
import { sluice, startDev } from '../support/dev.ts';
import { serverCertificate } from '../support/pod.ts';
import { brokerCluster, consumerGroup, rpcCluster } from '../support/resources.ts';

const inline = `
  const seen = [];
  export const list = () => seen;
  export const send = ({ topic, value, options }, { publish }) => publish(topic, value, options).catch((error) => error.message);
  export function note(params, { message }) {
    seen.push({ ...message, params, body: message.body.toString('hex') });
    if (params === 'fail') throw new Error('as asked');
  }
  export async function linger(params, { message }) {
    seen.push({ ...message, params });
    await new Promise((resolve) => setTimeout(resolve, 35_000));
  }
  export async function crawl(params, { message }) {
    await new Promise((resolve) => setTimeout(resolve, 20));
    seen.push({ ...message, params });
  }`;
const guarded = `
  import { defineService, middleware } from 'sluice-operator';
  const seen = [];
  const refuseFirstTry = middleware(({ message }, next) => {
    if (message?.attempt === 1) throw new Error('as asked');
    return next({ attempt: message?.attempt });
  });
  export default defineService({
    middleware: [refuseFirstTry],
    methods: { list: () => seen, note: (params, { attempt }) => void seen.push({ params, attempt }) },
  });`;
const coded = `
  import { defineService, RpcError } from 'sluice-operator';
  const seen = [];
  function handler(_, { message: { attempt } }) {
    seen.push({ attempt });
    if (attempt === 1) throw new RpcError(409, 'not yet');
    if (attempt === 2) return new Promise(() => {});
  }
  export default defineService({
    start: ({ publish }) => publish('greetings', 'hello', { keys: ['first'] }),
    methods: { list: () => seen, note: { subscribe: { topic: 'greetings' }, timeout: '1s', handler } },
  });`;
let dev;
const cli = (args, input?) => sluice([...args, '--data-dir', dev.dataDir], input);
const ask = async (method, params?) => call((await dev.endpoints('service')).http, method, params);
const seenOn = async (topic) => (await ask('list')).filter((it) => it.topic === topic);
const secret = (name, stringData) => ({ apiVersion: 'v1', kind: 'Secret', metadata: { name }, stringData });

beforeAll(async () => {
  const { cert, key } = await serverCertificate('events.example.com');
  const methods = {
    note: { subscribe: { topic: 'notes', group: 'noting', tags: 'wanted' } },
    crawl: { subscribe: { topic: 'flood' }, maxConcurrency: 1 },
    linger: { subscribe: { topic: 'long', group: 'lingering' } },
  };
  dev = await startDev({
    manifests: [
      rpcCluster('coded', { broker: { name: 'events' }, module: { inline: coded }, workers: { max: 1 } }),
      consumerGroup('coded-note', { clusterRef: { name: 'events' } }),
      secret('tls', { 'tls.crt': cert, 'tls.key': key }),
      brokerCluster('events', { tls: { secretName: 'tls' } }),
      consumerGroup('lingering', { clusterRef: { name: 'events' }, maxRetries: 0 }),
      consumerGroup('noting', { clusterRef: { name: 'events' }, maxRetries: 1 }),
      rpcCluster('service', {
        broker: { name: 'events' },
        module: { inline },
        methods,
        scheduler: { executors: { 'method.crawl': { maxQueueLength: 1 } } },
        workers: { min: 1, max: 1 },
      }),
      rpcCluster('guarded', {
        broker: { name: 'events' },
        module: { inline: guarded },
        methods: { note: { subscribe: { topic: 'guarded' } } },
        workers: { min: 1, max: 1 },
      }),
    ],
  });
});
afterAll(() => dev?.stop());

test('a handler publishes over TLS, and a subscribed method gets the value with its facts', async () => {
  const options = { tag: 'wanted', keys: ['k'], properties: { colour: 'grün' } };
  await ask('send', { topic: 'notes', value: 'unwanted' });

  const { id } = await ask('send', { topic: 'notes', value: { n: 'ü' }, options });
  await cli(['send', 'events', 'notes', 'plain text', '--tag', 'wanted']);

  await expect.poll(() => seenOn('notes')).toHaveLength(2);
  expect(await seenOn('notes')).toContainEqual(
    expect.objectContaining({ id, ...options, attempt: 1, params: { n: 'ü' } }),
  );
  expect(await seenOn('notes')).toContainEqual(expect.objectContaining({ params: 'plain text' }));
});

test('a subscribed pod counts as a consumer of its group', async () => {
  await expect.poll(() => dev.status('noting')).toMatchObject({ consumers: 1 });
});

test('what cannot be published is named to the handler', async () => {
  expect(await ask('send', { topic: 'a b', value: 1 })).toContain('the topic name "a b" must be');
  expect(await ask('send', { topic: 'notes', value: 1, options: { delay: 5 } })).toContain('"delay"');
});

test('a failure is retried, and then a dead letter', async () => {
  await ask('send', { topic: 'notes', value: 'fail', options: { tag: 'wanted' } });

  await expect.poll(async () => (await dev.status('noting')).deadLetters).toBe(1);
  expect((await seenOn('notes')).filter(({ params }) => params === 'fail')).toMatchObject([
    { attempt: 1 },
    { attempt: 2 },
  ]);
});

test('middleware runs for a message, and its refusal uses a retry', async () => {
  await ask('send', { topic: 'guarded', value: 'tea' });

  await expect
    .poll(async () => call((await dev.endpoints('guarded')).http, 'list'))
    .toEqual([{ params: 'tea', attempt: 2 }]);
});

test('a full queue pauses delivery, and uses up no retry', async () => {
  const numbers = Array.from({ length: 200 }, (_, at) => at);

  await cli(['send', 'events', 'flood', '--lines'], numbers.join('\n'));

  await expect.poll(() => seenOn('flood')).toHaveLength(200);
  expect(new Set((await seenOn('flood')).map(({ attempt }) => attempt))).toEqual(new Set([1]));
  const metrics = await (await fetch((await dev.status('service')).members[0].metrics)).text();
  expect(metrics).toMatch(/sluice_method_calls_total\{method="crawl",outcome="unserved"\} [1-9]/);
});

test('publishing and consuming go on across a failover', async () => {
  await ask('send', { topic: 'long', value: 1 });
  await expect.poll(() => seenOn('long')).toHaveLength(1);
  process.kill((await dev.ps('events')).find(({ role }) => role === 'master').pid, 'SIGKILL');

  const { id } = await ask('send', { topic: 'notes', value: 'after', options: { tag: 'wanted' } });

  await expect.poll(async () => (await seenOn('notes')).map((it) => it.id)).toContain(id);
});

test('a missing broker, and a subscription that the broker refuses, are named', async () => {
  const subscribed = (name, subscribe) => ({
    broker: { name },
    module: { inline },
    methods: { note: { subscribe } },
  });
  const twin = { subscribe: { topic: 'notes', group: 'shared' } };
  await using other = await startDev({
    waitForReady: false,
    manifests: [
      brokerCluster('events', { replicasPerShard: 1 }),
      rpcCluster('lost', subscribed('evnts', { topic: 'notes' })),
      rpcCluster('twins', { ...subscribed('events', {}), methods: { note: twin, crawl: twin } }),
      rpcCluster('alone', { module: { inline: coded.replace(/start:.*/, '') } }),
      rpcCluster('picky', subscribed('events', { topic: 'notes', sql: 'price >' })),
    ],
  });
  const ready = async (name) => (await other.status(name)).conditions?.[0];

  await expect
    .poll(() => ready('lost'))
    .toMatchObject({ reason: 'WaitingForBroker', message: expect.stringContaining('"evnts"') });
  await expect
    .poll(() => ready('picky'))
    .toMatchObject({ reason: 'SubscriptionRefused', message: expect.stringContaining('SQL92') });
  await expect
    .poll(() => ready('alone'))
    .toMatchObject({ message: expect.stringContaining('note subscribes, so give spec.broker.name') });
  await expect
    .poll(() => ready('twins'))
    .toMatchObject({ message: expect.stringContaining('the same group') });
});

test("a stop hook's message is stored when sluice dev is interrupted", async () => {
  const inline = `import { defineService } from 'sluice-operator';
    export default defineService({
      stop: async ({ publish, log }) => log.info(await publish('farewells', 1), 'said farewell'),
      methods: { ping() {} },
    });`;
  const manifests = [
    brokerCluster('events', { replicasPerShard: 1 }),
    rpcCluster('polite', { broker: { name: 'events' }, module: { inline } }),
  ];
  const other = await startDev({ manifests });

  await other.stop();

  expect(other.output()).toContain('said farewell');
});

test('a method subscribes in code to what its start hook publishes, and each failure is logged', async () => {
  const { http } = await dev.endpoints('coded');

  await expect.poll(() => call(http, 'list')).toEqual([{ attempt: 1 }, { attempt: 2 }, { attempt: 3 }]);

  await expect(call(http, 'note')).rejects.toThrow('Method not found');
  const { stdout } = await cli(['logs', 'coded', '--no-follow', '--level', 'error', '-o', 'json']);
  const named = { msg: 'a message failed', method: 'note', topic: 'greetings', keys: ['first'] };
  expect(
    stdout
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line)),
  ).toMatchObject([
    { ...named, attempt: 1, messageId: expect.stringMatching(/^\w{32}$/), err: { message: 'not yet' } },
    { ...named, attempt: 2, cause: 'it passed its timeout' },
  ]);
  expect((await dev.status('coded-note')).consumers).toBe(1);
});
