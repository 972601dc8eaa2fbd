import { randomBytes } from 'node:crypto';
import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { startDev } from '../support/dev.ts';
import { startOtlpReceiver } from '../support/otlp.ts';
import { startPostgres } from '../support/postgres.ts';
import { brokerCluster, rpcCluster } from '../support/resources.ts';
import { request } from '../support/rpc-client.ts';

const FILES = {
  'instrument.mjs': `
    import { registerInstrumentations } from '@opentelemetry/instrumentation';
    import { PgInstrumentation } from '@opentelemetry/instrumentation-pg';
    import { UndiciInstrumentation } from '@opentelemetry/instrumentation-undici';
    registerInstrumentations({ instrumentations: [new PgInstrumentation(), new UndiciInstrumentation()] });`,
  'front.mjs': `
    import './instrument.mjs';
    import { setTimeout } from 'node:timers/promises';
    import pg from 'pg';
    import { createClient } from 'sluice-operator/client';
    const database = new pg.Client();
    await database.connect();
    const stock = createClient({ url: 'ws://stock-rpc:8080' });
    export async function place(_, { publish, log }) {
      await database.query('SELECT 1');
      await stock.call('reserve');
      await (await fetch('http://app-rpc:8080/prices')).text();
      await publish('orders', 'tea');
      log.info('placed');
    }
    export const fail = () => { throw new TypeError('as asked'); };
    export const hold = () => setTimeout(300);
    export const crash = () => process.exit(1);`,
  // This is how an application that knows nothing of Sluice starts its own SDK.
  'sdk.cjs': `
    const { startNodeSdk } = require('@opentelemetry/sdk-node');
    const { HttpInstrumentation } = require('@opentelemetry/instrumentation-http');
    startNodeSdk({ resourceAttributes: { 'service.name': 'own' }, instrumentations: [new HttpInstrumentation()] });`,
  'faulty.mjs': `
    import { startNodeSdk } from '@opentelemetry/sdk-node';
    const fail = () => { throw new Error('as asked'); };
    startNodeSdk({
      logLevel: 'none',
      propagators: [{ extract: fail, inject: fail, fields: () => [] }],
      spanProcessors: [{ onStart() {}, onEnd: fail }],
    });
    export const answer = (_, { trace }) => 42;`,
  'hook.mjs': `
    import { register } from 'import-in-the-middle/register-hooks.mjs';
    import { InstrumentationBase, InstrumentationNodeModuleDefinition } from '@opentelemetry/instrumentation';
    register({ include: ['p-limit'] });
    new (class extends InstrumentationBase {
      init() {
        return new InstrumentationNodeModuleDefinition('p-limit', ['*'], (exports) => {
          exports.default = () => this.tracer.startSpan('patched').end();
        });
      }
    })('limits', '1', {});`,
  'hooked.mjs': `import pLimit from 'p-limit';\nexport const run = () => void pLimit(1);`,
  'app.cjs': `
    const tracer = require('@opentelemetry/api').trace.getTracer('app');
    require('node:http').createServer((request, response) => {
      tracer.startSpan('look up').end();
      response.end();
    }).listen(3000);`,
  'plain.cjs': `
    const tracer = require('@opentelemetry/api').trace.getTracer('app');
    require('node:http').createServer((request, response) => {
      request.resume().on('end', () => response.end(void tracer.startSpan('look up').end()));
    }).listen(3000);`,
};
const STOCK = `
  import { propagation, trace } from '@opentelemetry/api';
  // This is what an older copy of the API leaves behind when it sets a logger.
  globalThis[Symbol.for('opentelemetry.js.api.1')] = { version: '1.4.0', diag: { error() {}, warn() {}, info() {}, debug() {} } };
  const tracer = trace.getTracer('stock');
  export const reserve = () => tracer.startSpan('count').end();
  export const ship = () => tracer.startSpan('pack ' + propagation.getActiveBaggage()?.getEntry('tenant')?.value).end();`;

let dev, receiver;
const env = (values) => Object.entries(values).map(([name, value]) => ({ name, value }));

function newParent(flags = '01') {
  const [traceId, spanId] = [randomBytes(16).toString('hex'), randomBytes(8).toString('hex')];
  return { traceId, spanId, traceparent: `00-${traceId}-${spanId}-${flags}` };
}

async function ask(name, method, headers, meta?) {
  const body = JSON.stringify({ ...request(method), meta });
  return (await fetch((await dev.endpoints(name)).http, { method: 'POST', headers, body })).json();
}

const spanUnder = ({ spanId }) => receiver.spans.find(({ parentSpanId }) => parentSpanId === spanId);

beforeAll(async () => {
  const held = new AsyncDisposableStack();
  // The modules find their packages in this tree.
  const build = join(import.meta.dirname, '../../build');
  await mkdir(build, { recursive: true });
  const dir = held.adopt(await mkdtemp(join(build, 'tracing-')), (it) => rm(it, { recursive: true }));
  for (const [name, text] of Object.entries(FILES)) await writeFile(join(dir, name), text);
  receiver = held.use(await startOtlpReceiver());
  const postgres = held.use(await startPostgres(''));
  const http = { OTEL_EXPORTER_OTLP_ENDPOINT: receiver.endpoints.http, OTEL_BSP_SCHEDULE_DELAY: '50' };
  const grpc = {
    ...http,
    OTEL_EXPORTER_OTLP_ENDPOINT: receiver.endpoints.grpc,
    OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc',
  };
  const broker = { name: 'events' };
  const at = (file) => ({ path: join(dir, file) });
  dev = held.use(
    await startDev({
      manifests: [
        brokerCluster('events', { replicasPerShard: 1 }),
        rpcCluster('front', {
          broker,
          module: at('front.mjs'),
          accessLog: true,
          workers: { min: 2 },
          methods: { hold: { maxConcurrency: 1 } },
          env: env({ ...http, PGHOST: postgres.host, PGUSER: 'postgres' }),
        }),
        rpcCluster('stock', {
          broker,
          module: { inline: STOCK },
          workers: { isolation: 'Process' },
          methods: { ship: { subscribe: { topic: 'orders' } } },
          env: env(grpc),
        }),
        rpcCluster('app', {
          module: at('app.cjs'),
          methods: { prices: { route: 'GET /prices' } },
          env: env({ ...http, NODE_OPTIONS: `--require ${join(dir, 'sdk.cjs')}` }),
        }),
        rpcCluster('plain', {
          module: at('plain.cjs'),
          env: env({ ...http, OTEL_SERVICE_NAME: 'named', OTEL_BSP_SCHEDULE_DELAY: '600000' }),
        }),
        rpcCluster('faulty', { module: at('faulty.mjs') }),
        rpcCluster('hooked', {
          module: at('hooked.mjs'),
          env: env({ ...http, NODE_OPTIONS: `--import ${join(dir, 'hook.mjs')}` }),
        }),
        rpcCluster('relay', {
          broker,
          module: { inline: `export const pass = (_, { publish }) => publish('orders', 'tea');` },
        }),
      ],
    }),
  );
  return () => held.disposeAsync();
});

test('one trace runs through the queue, pg, fetch, the client, an application and a topic', async () => {
  const { traceparent, traceId, spanId } = newParent();

  expect(
    await ask('front', 'place', { traceparent, tracestate: 'v=1', baggage: 'tenant=blue' }),
  ).toHaveProperty('result');

  await expect
    .poll(() => receiver.treeUnder(spanId))
    .toEqual([
      'front server place',
      '  front client GET',
      '    own server prices',
      '      own internal queue',
      '      own server GET',
      '        own internal look up',
      expect.stringMatching(/^ {2}front client .*SELECT/),
      '  front client reserve',
      '    stock server reserve',
      '      stock internal count',
      '      stock internal queue',
      '  front internal queue',
      '  front producer send orders',
      '    stock consumer process orders',
      '      stock internal pack blue',
      '      stock internal queue',
    ]);
  expect(receiver.spans.find(({ name }) => name === 'pack blue').traceState).toBe('v=1');
  expect(dev.output()).toMatch(
    new RegExp(`placed .*traceId=${traceId} spanId=${spanUnder({ spanId }).spanId}`),
  );
});

test('a service that does not trace still passes a trace on through a topic', async () => {
  const { traceparent, spanId } = newParent();

  expect(await ask('relay', 'pass', {}, { traceparent, tracestate: 'bad\u0001state' })).toHaveProperty(
    'result',
  );

  await expect.poll(() => receiver.treeUnder(spanId)).toContain('stock consumer process orders');
});

test('an error, a wait and a call that expires in the queue are all seen', async () => {
  const [failed, waited, expired] = [newParent(), newParent(), newParent()];

  await ask('front', 'fail', {}, { traceparent: failed.traceparent, baggage: { not: 'text' } });
  const batch = [{}, waited, { ...expired, timeoutMs: 100 }].map((meta, id) => ({
    ...request('hold', [], id),
    meta,
  }));
  await fetch((await dev.endpoints('front')).http, { method: 'POST', body: JSON.stringify(batch) });

  await expect
    .poll(() => spanUnder(failed))
    .toMatchObject({
      status: { code: 2 },
      attributes: { 'error.type': '-32603' },
      events: [{ name: 'exception' }],
    });
  await expect.poll(() => spanUnder(waited) && spanUnder(spanUnder(waited))?.ms).toBeGreaterThan(250);
  await expect
    .poll(() => spanUnder(expired))
    .toMatchObject({ name: 'hold', status: { code: 2, message: expect.stringContaining('never ran') } });
});

test('an SDK that throws, or a meta of any kind, fails no call', async () => {
  for (const name of ['faulty', 'hooked'])
    for (const meta of [{}, 'x'.repeat(3_000_000), [1], 7])
      expect(await ask(name, name === 'faulty' ? 'answer' : 'run', {}, meta)).toHaveProperty('result');
});

test('a library that is an ES module is instrumented from a preload', async () => {
  const { traceparent, spanId } = newParent();

  await ask('hooked', 'run', { traceparent });

  await expect.poll(() => receiver.treeUnder(spanId)).toContain('  hooked internal patched');
});

test('a call that is lost with its worker has a span', async () => {
  const { traceparent, spanId } = newParent();

  await ask('front', 'crash', { traceparent });

  await expect.poll(() => spanUnder({ spanId })?.status.message).toContain('Outcome unknown');
});

test('the access log names a trace that began in the worker', async () => {
  await ask('front', 'hold', {});

  const logged = () => [...dev.output().matchAll(/method=hold .*traceId=(\w+)/g)].map(([, id]) => id);
  await expect
    .poll(() =>
      receiver.spans.filter((it) => it.name === 'hold' && !it.parentSpanId && logged().includes(it.traceId)),
    )
    .toHaveLength(2);
});

test("requests on one connection keep their own traces, and a worker's last spans are sent before it stops", async () => {
  const parents = [newParent(), newParent(), newParent()];
  const { http } = await dev.endpoints('plain');
  for (const { traceparent } of parents)
    await (
      await fetch(`${http}/a?key=secret`, { method: 'POST', headers: { traceparent }, body: 'x' })
    ).text();

  process.kill((await dev.ps('plain'))[0].pid, 'SIGTERM');

  for (const { spanId } of parents)
    await expect
      .poll(() => receiver.treeUnder(spanId))
      .toEqual([
        expect.stringMatching(/^named server POST/),
        '  named internal look up',
        '  named internal queue',
      ]);
  expect(JSON.stringify(parents.map(spanUnder))).not.toContain('secret');
});

test('probes, scrapes and calls that are not sampled make no spans', async () => {
  const { http } = await dev.endpoints('app');
  const [last, before] = [newParent(), receiver.spans.filter(({ service }) => service === 'own').length];

  await fetch((await dev.status('app')).members[0].metrics);
  await fetch(`${http}/healthz`, { headers: { 'user-agent': 'kube-probe/1.36' } });
  await fetch(`${http}/prices`, { headers: { traceparent: newParent('00').traceparent } });
  await fetch(`${http}/prices`, { headers: { traceparent: last.traceparent } });

  await expect.poll(() => receiver.treeUnder(last.spanId)).toHaveLength(4);
  // `sluice dev` has probed /readyz each second since the start.
  expect([before, receiver.spans.filter(({ service }) => service === 'own').length]).toEqual([4, 8]);
});
