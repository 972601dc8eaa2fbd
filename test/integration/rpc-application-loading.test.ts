import { expect, test } from 'vitest';
import { textAt } from '../support/application.ts';
import { startRpcPod } from '../support/pod.ts';
import { post, request } from '../support/rpc-client.ts';
import { mkdtempDisposable, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const LISTENER = '(request, response) => response.end("hello " + request.url)';
const FETCH = '(request) => new Response("hello " + new URL(request.url).pathname)';
const ESM = `import { createServer } from 'node:http'; const server = createServer(${LISTENER});`;
const CJS = `const server = require('node:http').createServer(${LISTENER});`;
const FASTIFY = `import Fastify from ${JSON.stringify(import.meta.resolve('fastify'))};
  const app = Fastify().get('/a', async ({ url }) => 'hello ' + url);`;

async function start(name: string, source: string) {
  const dir = await mkdtempDisposable(join(tmpdir(), 'sluice-module-'));
  const modulePath = join(dir.path, name);
  await writeFile(modulePath, source);
  const pod = await startRpcPod('', { workload: { modulePath } });
  void pod.exited.then(() => dir.remove());
  return pod;
}

test.each([
  [
    'listens later, and exports a function',
    'a.mjs',
    `${ESM} export const run = () => server.listen(80); setTimeout(run, 50);`,
  ],
  ['listens if it is the ES entry point', 'a.mjs', `${ESM} if (import.meta.main) server.listen(undefined);`],
  [
    'listens if it is the CommonJS entry point',
    'a',
    `${CJS} module.exports = () => server; if (require.main === module) server.listen('80', () => process.send('ready'));`,
  ],
  [
    'listens on PORT, after another server',
    'a.mjs',
    `${ESM} process.env.PORT = 81; createServer().listen(0, '127.0.0.1'); server.listen({ port: 81 });`,
  ],
  [
    'changes its folder first',
    'a.cjs',
    `${CJS} process.chdir(__dirname); require('node:fs').statSync('a.cjs'); server.listen(80);`,
  ],
  ['listens with Fastify', 'a.mjs', `${FASTIFY} await app.listen({ port: 80 });`],
  ['exports Fastify', 'a.mjs', `${FASTIFY} export default app; export function helper() {}`],
  ['exports a server', 'a.cjs', `${CJS} module.exports = server;`],
  ['exports a listener', 'a.mjs', `export default ${LISTENER};`],
  [
    'exports a listener from compiled CommonJS',
    'a.cjs',
    `exports.__esModule = true; exports.default = ${LISTENER};`,
  ],
  ['exports a fetch handler', 'a.mjs', `export default ${FETCH};`],
  ['exports an object with fetch from CommonJS', 'a.cjs', `module.exports = { fetch: ${FETCH} };`],
])('a module that %s is an application', async (_what, name, source) => {
  await using pod = await start(name, source);

  expect(pod.report!.problem).toBeUndefined();
  expect(await textAt(pod, '/a')).toBe('hello /a');
});

test.each([
  ['has a default function too', 'a.mjs', `export default ${LISTENER}; export const one = () => 1;`],
  ['has a method called fetch', 'a.cjs', 'module.exports = { fetch() {}, one: () => 1 };'],
  ['has a command line', 'a.cjs', 'exports.one = () => 1; if (require.main === module) process.exit(9);'],
  [
    'uses a server of its own',
    'a.mjs',
    `${ESM} await new Promise((done) => server.listen(0, '127.0.0.1', done));
    const text = await (await fetch('http://127.0.0.1:' + server.address().port)).text();
    server.close(); export const one = () => Number(text === 'hello /');`,
  ],
])('a module of functions that %s is still a service', async (_what, name, source) => {
  await using pod = await start(name, source);

  expect((await (await post(pod, request('one'))).json()).result).toBe(1);
});

test.each([
  ['never listens', `${ESM}`, /exports no named function.*did not call listen/],
  [
    'listens on another port than PORT',
    `${ESM} process.env.PORT = 81; server.listen(0, '127.0.0.1').unref();`,
    /listens on 0, but the variable PORT is 81/,
  ],
  ['listens with TLS', `import { createServer } from 'node:https'; createServer().listen(443);`, /spec\.tls/],
  [
    'forks',
    `import cluster from 'node:cluster'; ${ESM} cluster.isPrimary ? cluster.fork() : server.listen(80);`,
    /cluster\.fork/,
  ],
  ['throws before it listens', `${ESM} setTimeout(() => server.listen(null.port));`, /TypeError: .*a\.mjs:1/],
  ['has a syntax error', `${ESM}\nserver.listen(80;`, /SyntaxError: .*a\.mjs:2/],
])('a script that %s is refused with the reason', async (_what, source, cause) => {
  await using pod = await start('a.mjs', source);

  expect(pod.report).toMatchObject({
    ready: false,
    problem: { reason: 'ModuleLoadFailed', message: expect.stringMatching(cause) },
  });
});

test('an application that signals itself as it stops ends only its worker', async () => {
  await using pod = await start(
    'a.mjs',
    `${ESM} server.listen(80); process.once('SIGTERM', () => process.kill(process.pid, 'SIGTERM'));`,
  );

  await pod.command({ name: 'reload' });

  await expect.poll(() => pod.command({ name: 'workers' })).toMatchObject([{ name: 'worker-1' }]);
  expect([await textAt(pod, '/a'), (await pod.probe('/readyz')).status]).toEqual(['hello /a', 200]);
});

test('a session of Socket.IO waits for instance 0 to load, and other requests do not', async () => {
  const source = `import { existsSync } from 'node:fs';
    import { createServer } from 'node:http';
    import { setTimeout } from 'node:timers/promises';
    const instance = process.env.NODE_APP_INSTANCE;
    while (instance === '0' && !existsSync(import.meta.dirname + '/go')) await setTimeout(5);
    createServer((request, response) => response.end(instance)).listen(80);`;
  await using pod = await startRpcPod(source, { sizes: { workers: 2 } });

  const session = textAt(pod, '/socket.io/?EIO=4');
  for (let count = 0; count < 5; count++) expect(await textAt(pod, '/')).toBe('1');
  await writeFile(join(pod.dir, 'go'), '');

  expect(await session).toBe('0');
});
