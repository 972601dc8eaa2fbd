import { join } from 'node:path';
import { mkdtempDisposable, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { connectShop } from '../support/grpc-service.ts';
import { rpcSettings, startPod, startRpcPod } from '../support/pod.ts';
import { post, request } from '../support/rpc-client.ts';

const VALUES = {
  frozen: `Object.freeze(new Error('no such user', { cause: Object.freeze(new Error('inner')) }))`,
  null: 'null',
  undefined: 'undefined',
  symbol: `Symbol('odd')`,
  bare: 'Object.create(null)',
  proxy: `new Proxy(new Error(), new Proxy({}, { get: () => () => { throw new Error('trap'); } }))`,
  revoked: '(({ proxy, revoke }) => (revoke(), proxy))(Proxy.revocable({}, {}))',
  getters: `Object.defineProperties(new Error(), Object.fromEntries(['stack', 'message', 'name', 'cause', 'code'].map((key) => [key, { enumerable: true, get() { throw null; } }])))`,
  cyclic: `((error) => Object.assign(error, { cause: error, errors: [error] }))(new AggregateError([]))`,
  huge: `new Error('x'.repeat(20_000_000))`,
  exposed: `({ expose: true, code: 400, message: 'no', get data() { throw null; } })`,
};
const SOURCE = `
import { parentPort, threadId, workerData } from 'node:worker_threads';
const values = { ${Object.entries(VALUES)
  .map(([name, source]) => `${name}: () => ${source}`)
  .join()} };
const heard = [];
parentPort?.on('message', (message) => heard.push(message));
export const who = () => process.pid + '/' + threadId;
export function fail([name]) { throw values[name](); }
export async function failLater([name]) { await 0; throw values[name](); }
export const failInResult = ([name]) => ({ toJSON() { throw values[name](); } });
export const forget = ([name]) => void Promise.reject(values[name]());
export const note = ([name], { log }) => log.warn({ err: values[name]() }, 'noted');
export const crash = ([name]) => new Promise(() => setImmediate(() => { throw values[name](); }));
export function chatter() {
  for (const message of [null, 'ready', { type: 'results' }, { type: 'loaded' }]) {
    parentPort?.postMessage(message);
    process.send?.(message);
  }
  parentPort?.removeAllListeners('message').close();
  return { heard, port: workerData?.port };
}`;

const ask = async (pod, method, params?) => (await post(pod, request(method, params))).json();

describe.each(['Thread', 'Process'])('a %s worker', (isolation) => {
  let pod;
  beforeAll(async () => {
    pod = await startRpcPod(SOURCE, { workload: { isolation } });
  });
  afterAll(() => pod?.stop());

  test.each(Object.keys(VALUES))('outlives the thrown value "%s"', async (name) => {
    const before = await ask(pod, 'who');

    for (const method of ['fail', 'failLater', 'failInResult'])
      expect((await ask(pod, method, [name])).error.code, method).toBe(-32603);
    for (const method of ['forget', 'note'])
      expect((await ask(pod, method, [name])).result, method).toBe(null);

    expect(await ask(pod, 'who')).toEqual(before);
  });

  test('logs those values with their causes, in lines of a bounded length', async () => {
    await expect.poll(() => pod.output).toMatch(/"message":"no such user".*"message":"inner".*a call failed/);
    await expect.poll(() => pod.output).toMatch(/"message":"no such user".*nothing handled it/);
    expect(Math.max(...pod.output.split('\n').map((line) => line.length))).toBeLessThan(20_000);
  });

  test("is not disturbed by the module's own use of parentPort and process.send", async () => {
    const before = await ask(pod, 'who');

    expect((await ask(pod, 'chatter')).result).toEqual({ heard: [] });
    expect(await ask(pod, 'who')).toEqual(before);
  });

  test.each(['proxy', 'getters', 'null'])('is replaced when nothing catches the value "%s"', async (name) => {
    expect((await ask(pod, 'crash', [name])).error.code).toBe(-32003);
    expect(await ask(pod, 'who')).toHaveProperty('result');
  });
});

test('a stream that throws any of them ends with INTERNAL, and its worker goes on', async () => {
  const proto =
    'syntax = "proto3"; package shop.v1; message Name { string name = 1; } service Shop { rpc List(Name) returns (stream Name); }';
  const list = 'export async function* list({ name }) { yield { name }; throw values[name](); }';
  await using pod = await startRpcPod(SOURCE + list, { files: { 'shop.proto': proto } });
  using client = connectShop(pod);
  const before = await ask(pod, 'who');

  for (const name of Object.keys(VALUES))
    await expect(client.List({ name }).toArray(), name).rejects.toMatchObject({ code: 13 });

  expect(await ask(pod, 'who')).toEqual(before);
});

test('a process that crashes while it loads says why', async () => {
  const source = `setImmediate(() => { throw new Error('no database', { cause: 'refused' }); });
    await new Promise(() => setInterval(() => {}, 1000));`;
  await using pod = await startRpcPod(source, { workload: { isolation: 'Process' } });

  expect(pod.report.problem.message).toMatch(/no database \(at .*module\.mjs:1\), caused by 'refused'/);
});

test('a stop hook that throws a frozen error is logged, and the pod ends in good order', async () => {
  const pod = await startRpcPod(`import { defineService } from 'sluice-operator';
    export default defineService({ methods: { a() {} }, stop() { throw ${VALUES.frozen}; } });`);

  expect(await pod.stop('SIGTERM')).toBe(0);
  expect(pod.output).toMatch(/no such user.*stop hook failed/);
});

describe('one pod, reloaded with each module', () => {
  let pod, dir;
  const load = async (source, files = {}) => {
    for (const [name, text] of Object.entries({ 'main.js': source, ...files }))
      await writeFile(join(dir.path, name), text);
    return pod.command({ name: 'reload' });
  };
  beforeAll(async () => {
    dir = await mkdtempDisposable(join(tmpdir(), 'sluice (copy) módule-'));
    const modulePath = join(dir.path, 'main.js');
    await writeFile(modulePath, 'export function a() {}');
    pod = await startPod({ workload: { kind: 'RpcCluster', modulePath }, settings: rpcSettings() });
    await pod.until(() => pod.report.ready);
  });
  afterAll(async () => {
    await pod?.stop();
    await dir?.remove();
  });

  test.each([
    [
      'an AggregateError',
      `await Promise.any([\nPromise.reject(new Error('a')),\nPromise.reject('b')]);`,
      /AggregateError: All .* \[Error: a \(at .*main\.js:2\); 'b'\]/,
    ],
    [
      'a chain of causes',
      `const inner = new RangeError('port');\nthrow new Error('no database', { cause: inner });`,
      /Error: no database \(at \/[^:]*sluice \(copy\) módule-\w+\/main\.js:2\), caused by RangeError: port \(at .*main\.js:1\)/,
    ],
    [
      'a syntax error in an import',
      `import './fine.mjs';\nimport './broken.mjs';`,
      /SyntaxError: .*broken\.mjs:3\)/,
    ],
    [
      'a failure whose clean-up fails too',
      `using pool = { [Symbol.dispose]() { throw new Error('closing'); } };\nthrow new Error('opening');export {};`,
      /\[Error: opening \(at .*main\.js:2\); Error: closing \(at .*main\.js:1\)\]/,
    ],
    [
      'an error with only a code',
      `throw Object.assign(new Error(), { code: 'EPIPE' });`,
      /Error: EPIPE \(at /,
    ],
    ['a syntax error in a .js file', `export {};\nlet b = (;`, /SyntaxError: .*main\.js:2\)/],
    ['a syntax error in TypeScript', `import './broken.mts';`, /SyntaxError: .*broken\.mts:2\)/],
    ['a missing file', `import './fine.mjs';\nimport './gone.mjs';`, /gone\.mjs.* \(at .*main\.js:2\)/],
    ['a missing package', `\n\nimport "left-out";`, /'left-out'.* \(at .*main\.js:3\)/],
    ['a missing export', `\nimport { b } from './fine.mjs';`, /export named 'b' \(at .*main\.js:2\)/],
    ['a failed require', `\nrequire('./gone.js');`, /gone\.js.* \(at .*main\.js:2\)/],
    ['JSON that does not parse', `export {};\nJSON.parse('{');`, /SyntaxError: .* \(at .*main\.js:2\)/],
    ['a huge message', `export {};\nthrow ${VALUES.huge};`, /left out.* \(at .*main\.js:2\)/],
    ['a cyclic cause', `export {};throw ${VALUES.cyclic};`, /AggregateError \(at .*main\.js:1\).*circular/],
    [
      'a Proxy from the start hook',
      `import { defineService } from 'sluice-operator';
      export default defineService({ methods: { a() {} }, start() { throw ${VALUES.proxy}; } });`,
      /it threw '\[unreadable\]'/,
    ],
  ])('%s is described in the status and the log', async (_what, source, why) => {
    const files = {
      'fine.mjs': 'export const a = 1;',
      'broken.mjs': 'export {};\n\nlet b = (;',
      'broken.mts': 'let a: 1;\nlet b = (;',
    };

    await expect(load(source, files)).rejects.toThrow(why);

    await expect.poll(() => pod.report.problem?.message).toMatch(why);
    await expect.poll(() => pod.output).toMatch(why);
  });

  test.each([
    [
      'a service',
      `module.exports = require('sluice-operator').defineService({ methods: { name: () => 'a service' } });`,
    ],
    [
      'functions',
      `module.exports = { name: function () { return this.other(); }, other: () => 'functions' };`,
    ],
    [
      'a service under two names',
      `module.exports = require('sluice-operator').defineService({ methods: { name: () => 'a service under two names' } });
      module.exports.default = module.exports;`,
    ],
    ['a service through an ES module', `export { default } from './compiled.cjs';`],
    ['assigned functions', `exports.name = () => 'assigned functions';`],
    [
      'a compiled service',
      `Object.defineProperty(exports, '__esModule', { value: true });
      const { z } = require('zod');
      exports.default = require('sluice-operator').defineService({ methods: { name: { input: z.any(), handler: () => 'a compiled service' } } });`,
    ],
  ])('a CommonJS module that exports %s is served', async (what, source) => {
    await load(source, {
      'compiled.cjs': `exports.default = require('sluice-operator').defineService({ methods: { name: () => '${what}' } });`,
    });

    expect((await ask(pod, 'name')).result).toBe(what);
  });
});
