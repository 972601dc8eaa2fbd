import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { EXAMPLES, sluice } from '../support/dev.ts';
import { rpcCluster } from '../support/resources.ts';

const folder = mkdtempSync(join(tmpdir(), 'sluice-cli-'));
const hello = readFileSync(join(EXAMPLES, 'hello.yaml'), 'utf8');
afterAll(() => rmSync(folder, { recursive: true }));

function save(name: string, content: string | Buffer) {
  writeFileSync(join(folder, name), content);
  return join(folder, name);
}

test('plan gives the executors that each resource starts with', async () => {
  const scheduler = { handlers: { min: 100, max: 100 }, readRatio: 0.6, scanRatio: 0.5, maxQueueLength: 50 };
  const split = JSON.stringify(rpcCluster('split', { module: { path: 'a.mjs' }, scheduler }));

  const plans = JSON.parse((await sluice(['plan', EXAMPLES, '-', '-o', 'json'], split)).stdout);

  expect(plans.map(({ name }: { name: string }) => name)).toEqual(['events', 'orders', 'hello', 'split']);
  expect(plans[3]).toMatchObject({
    kind: 'RpcCluster',
    executors: [
      { name: 'default.write', queues: 4, handlers: 40, maxQueueLength: 50 },
      { name: 'default.read', queues: 3, handlers: 30 },
      { name: 'default.scan', queues: 3, handlers: 30 },
      { name: 'priority' },
      { name: 'replication' },
      { name: 'metaTransition' },
    ],
  });
});

test('-o yaml says what -o json does', async () => {
  const [yaml, json] = [
    await sluice(['plan', EXAMPLES, '-o=yaml']),
    await sluice(['plan', EXAMPLES, '-ojson']),
  ];

  expect(parse(yaml.stdout)).toEqual(JSON.parse(json.stdout));
  expect(yaml.stdout).toMatch(/^- kind: BrokerCluster/);
});

test('every command has an example in its help, of flags that it has', async () => {
  const commands = (await sluice(['--help'])).stdout.match(/(?<=^ {2})\w+(?= \[options)/gm)!;
  expect(commands).toContain('drill');

  for (const command of commands) {
    const [usage, examples] = (await sluice([command, '--help'])).stdout.split('Examples:');
    expect(examples).toContain(`sluice ${command}`);
    expect(
      examples!.match(/(?<= )--?[a-zA-Z][-a-z]*/g)?.filter((flag) => !usage!.includes(flag)) ?? [],
    ).toEqual([]);
  }
});

test('a file saved on Windows plans as a clean one does', async () => {
  const clean = await sluice(['plan', join(EXAMPLES, 'hello.yaml')]);

  expect(clean.stdout).toContain('RpcCluster/hello: 2 members');
  expect(await sluice(['plan', save('windows.yaml', `\ufeff${hello.replaceAll('\n', '\r\n')}`)])).toEqual(
    clean,
  );
});

test.each([
  [
    ['plan', save('typo.yaml', hello.replace('replicas', 'replcas'))],
    /typo.yaml:7: spec.replcas: .*"replicas"/,
  ],
  [['plan', save('wide.yaml', Buffer.from(`\ufeff${hello}`, 'utf16le'))], /wide.yaml: .*save it as UTF-8/],
  [['plan', save('escape.yaml', `${hello}  "\\e[2J": 1\n`)], /\\u001b\[2J/],
  [['plan', save('empty.yaml', '')], /empty.yaml: found no/],
  [['dev', join(folder, 'absent.yaml')], /absent.yaml: there is no such file/],
  [['dev', EXAMPLES, '--data-dir', save('file', '')], /cannot use .*file as the data folder/],
  [['status', '--data-dir', folder], /no sluice dev is running on/],
  [['-A', '-o', 'json', 'ps'], /no Kubernetes cluster is configured/],
  [['ps'], /no Kubernetes cluster is configured/],
  [['--kubeconfig', join(folder, 'absent'), '-n=shop', 'ps'], /cannot read the kubeconfig: .*absent/],
  [['status', '--kubeconfig', save('other', 'kind: Config'), '--context', 'x'], /no context "x"/],
])('a failure is one plain line and exit code 1: $1', async (args, message) => {
  const { code, stdout, stderr } = await sluice(args, '', { KUBECONFIG: save('kubeconfig', 'kind: Config') });

  expect({ code, stdout, lines: stderr.trimEnd().split('\n') }).toEqual({
    code: 1,
    stdout: '',
    lines: [expect.stringMatching(message)],
  });
});

test.each(['24.19.0', '25.9.0', '26.5.0'])('on Node %s it says which versions it needs', async (version) => {
  const pretend = save(
    'old.cjs',
    `Object.defineProperty(process.versions, 'node', { value: '${version}' });`,
  );

  const { code, stderr } = await sluice(['plan', EXAMPLES], '', { NODE_OPTIONS: `--require "${pretend}"` });

  expect(code).toBe(1);
  expect(stderr).toContain(`from 24.20 on, and this is Node ${version}`);
});
