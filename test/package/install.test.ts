// Installs the package outside the checkout, as users get it, and follows the manual with it.
import { exec, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { codeBlocks } from '../support/documents.ts';

const ROOT = join(import.meta.dirname, '../..');
const TSC = `"${join(ROOT, 'node_modules/.bin/tsc')}" --noEmit --strict --module nodenext --target esnext --types node --allowImportingTsExtensions`;
const blockIn = (page: string, language: RegExp, at = 0) =>
  codeBlocks(language, [`docs/${page}.md`])[at]!.text;

const USERS = `apiVersion: sluice.dev/v1alpha1
kind: RpcCluster
metadata: { name: users }
spec: { module: { path: service.ts } }`;

test.each([
  // This also installs the oldest Node that the package supports, which then runs every command.
  ['npm pack, on Node 24,', `./$(npm pack --silent --ignore-scripts "$CHECKOUT") node@24.20`],
  ['a git URL', 'git+file://"$CHECKOUT"'],
])('the package from %s runs the first steps of the manual, and has types', async (_, source) => {
  const cwd = await mkdtemp(join(tmpdir(), 'sluice-package-'));
  onTestFinished(() => rm(cwd, { recursive: true, force: true, maxRetries: 5 }));
  const env = {
    ...process.env,
    CHECKOUT: ROOT,
    PATH: join(cwd, 'node_modules/.bin') + delimiter + process.env.PATH,
  };
  const sh = (command: string) =>
    promisify(exec)(command, { cwd, env }).then(
      ({ stdout }) => stdout,
      ({ message, stdout }) => Promise.reject(new Error(message + stdout)),
    );
  const client = `const token = 'any';\n${[0, 1, 2].map((at) => blockIn('client', /ts/, at)).join('')}`;
  const files = {
    'package.json': '{"type": "module"}',
    'shop.yaml': blockIn('getting-started', /yaml/),
    'users.yaml': USERS,
    'service.ts': blockIn('services', /ts/),
    'main.ts': `${client.replace("'ws://users-rpc:8080'", 'process.argv[2]!')}console.log(user.name.toUpperCase());`,
    'service.test.ts': blockIn('testing', /ts/),
    'wrong.ts': `${client}await client.call('usr');\nuser.age;`,
  };
  for (const [name, text] of Object.entries(files)) await writeFile(join(cwd, name), text);

  await sh(`npm install --prefer-offline --no-audit --no-fund ${source} zod @types/node`);

  expect(await sh(`${TSC} main.ts`)).toBe('');
  expect(await sh(`${TSC} service.test.ts && node --test service.test.ts`)).toMatch(/pass 1\n.* fail 0/);
  await expect(sh(`${TSC} wrong.ts`)).rejects.toThrow(/"usr"[^]*'age' does not exist/);
  const dev = spawn('sluice', ['dev', 'shop.yaml', 'users.yaml', '--ephemeral-ports'], { cwd, env });
  const closed = once(dev, 'close');
  onTestFinished(async () => {
    dev.kill();
    await closed;
  });
  let output = '';
  for (const stream of [dev.stdout, dev.stderr]) stream.on('data', (text) => (output += text));
  await expect.poll(() => output).toMatch(/^ready$/m);
  expect(await sh(`set -e\n${blockIn('getting-started', /sh/, 2)}`)).toMatch(/"item":"tea"[^]*is the master/);
  await expect.poll(() => output).toContain('shipping tea');
  expect(await sh(`node main.ts ${/users +webSocket +(\S+)/.exec(output)![1]}`)).toBe('EXAMPLE\n');
});
