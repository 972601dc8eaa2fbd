import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { call } from '../support/call-load.ts';
import { followLogs, logItems } from '../support/logs.ts';
import { rpcCluster } from '../support/resources.ts';
import { useNamespace } from './namespace.ts';

const here = useNamespace('logs');
const TRACE_ID = '4bf92f3577b34da6a3ce929d0e0e4736';

const inline = `
  export const say = ({ text }, { log }) => log.info(text);
  export const complain = ({ text }, { log }) => log.warn({ trace_id: '${TRACE_ID}' }, text);`;

async function members(): Promise<{ name: string; url: string }[]> {
  const { items } = await here.get('pods -l app.kubernetes.io/instance=talker');
  return items.map(({ metadata, status }) => ({ name: metadata.name, url: `http://${status.podIP}:8080` }));
}

async function earlier(...args: string[]) {
  const { code, stdout, stderr } = await here.sluice('logs', 'talker', '--no-follow', '-o', 'json', ...args);
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  return logItems(stdout).map(({ msg }) => msg);
}

beforeAll(async () => {
  await here.apply(rpcCluster('talker', { replicas: 2, module: { inline } }));
  await here.ready('rpccluster/talker');
});

test('the earlier lines of all pods are merged by time, and filtered before they are counted', async () => {
  const [first, second] = await members();
  await call(first.url, 'complain', { text: 'complaint' });
  for (const [at, { url }] of [first, second, first, second].entries())
    await call(url, 'say', { text: `line ${at}` });

  await expect.poll(() => earlier('--method', 'say')).toEqual(['line 0', 'line 1', 'line 2', 'line 3']);
  expect(await earlier('--tail', '3')).toEqual(['line 1', 'line 2', 'line 3']);
  expect(await earlier('--tail', '1', '--level', 'warn')).toEqual(['complaint']);
  expect(await earlier('--trace', `00-${TRACE_ID}-00f067aa0ba902b7-01`)).toEqual(['complaint']);
  expect(await earlier('--member', second.name, '--method', 'say', '--since', '1h')).toEqual([
    'line 1',
    'line 3',
  ]);
  expect(await earlier('--since', '2100-01-01T00:00:00Z')).toEqual([]);
});

test('it follows pods that restart, come and go, and prints each line once', async () => {
  const [first, second] = await members();
  await using logs = followLogs(['talker', '-n', here.namespace, '--tail', '1']);
  const said = () => logs.messages().filter((msg) => /^(line|live)/.test(msg));
  await expect.poll(said).toEqual(['line 3']);

  await call(first.url, 'say', { text: 'live before' });
  await here.kubectl(`exec ${first.name} -- node -e`, `process.kill(1, 'SIGTERM')`).catch(() => undefined);
  await expect.poll(logs.notices, { timeout: 60_000 }).toContain(`${first.name} has restarted`);
  await expect.poll(() => call(first.url, 'say', { text: 'live again' })).toBeNull();
  await here.kubectl(`delete pod ${second.name} --grace-period=1`);
  await expect.poll(logs.notices, { timeout: 60_000 }).toContain(`${second.name} is gone`);
  const isNew = ({ name }: { name: string }) => name !== first.name && name !== second.name;
  await expect
    .poll(async () => call((await members()).find(isNew)!.url, 'say', { text: 'live anew' }))
    .toBeNull();

  await expect.poll(said).toEqual(['line 3', 'live before', 'live again', 'live anew']);
  expect(logs.notices()).toContain(`${(await members()).find(isNew)!.name} is new`);
  expect(logs.notices()).not.toContain('cannot');
  // The lines of the container that ended are still there for a later reader.
  expect(await earlier('--member', first.name, '--method', 'say')).toEqual(
    expect.arrayContaining(['live before', 'live again']),
  );
});

test('a user who may not read logs is told which rights are needed', async () => {
  await here.kubectl('create serviceaccount viewer');
  await here.kubectl(
    'create role viewer --verb list --resource pods,rpcclusters,brokerclusters,topics,consumergroups',
  );
  await here.kubectl(`create rolebinding viewer --role viewer --serviceaccount ${here.namespace}:viewer`);
  const config = JSON.parse(await here.kubectl('config view --minify --flatten -o json'));
  config.users[0].user = { token: (await here.kubectl('create token viewer')).trim() };
  const folder = await mkdtemp(join(tmpdir(), 'sluice-logs-'));
  onTestFinished(() => rm(folder, { recursive: true }));
  await writeFile(join(folder, 'config'), JSON.stringify(config));

  await expect
    .poll(() => here.sluice('logs', 'talker', '--kubeconfig', join(folder, 'config')), { timeout: 20_000 })
    .toMatchObject({ code: 1, stderr: expect.stringMatching(/forbidden.*to get pods\/log\n$/) });
});
