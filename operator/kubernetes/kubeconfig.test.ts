import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, afterEach, expect, test, vi } from 'vitest';
import { scriptedServer } from '../../test/support/scripted-api.ts';
import { loadKubeConfig } from './kubeconfig.ts';
import { listResources } from './reader.ts';

const folder = mkdtempSync(join(tmpdir(), 'sluice-kubeconfig-'));
afterAll(() => rmSync(folder, { recursive: true }));
afterEach(() => vi.unstubAllEnvs());

function save(name: string, text: string) {
  writeFileSync(join(folder, name), text, { mode: 0o700 });
  return join(folder, name);
}

const saveConfig = (name: string, server: string, user: object = {}) =>
  save(
    name,
    JSON.stringify({
      'current-context': name,
      clusters: [{ name, cluster: { server } }],
      users: [{ name: 'me', user }],
      contexts: [{ name, context: { cluster: name, user: 'me', namespace: 'shop' } }],
    }),
  );

async function recordingServer() {
  const seen = new Set<string>();
  const url = await scriptedServer(({ path, headers }, response) => {
    seen.add(`${path.split('/').at(-2)} ${headers.authorization}`);
    response.end('{"items":[],"metadata":{}}');
  });
  return { url, seen };
}

test('of several files the first wins, and absent or empty ones are passed over', () => {
  const staging = saveConfig('staging', 'https://staging.example', { token: 'first' });
  const production = saveConfig('production', 'https://production.example', { token: 'second' });
  vi.stubEnv('KUBECONFIG', [join(folder, 'absent'), save('empty', ''), staging, '', production].join(':'));

  expect(loadKubeConfig({ kubeconfig: '' }).getCurrentCluster()?.name).toBe('staging');
  expect(loadKubeConfig({ context: 'production' }).getCurrentCluster()?.name).toBe('production');
  expect(loadKubeConfig().getCurrentUser()?.token).toBe('first');
});

test("a token file is found beside the kubeconfig, and an empty namespace is the context's", async () => {
  const { url, seen } = await recordingServer();
  save('token', 'secret\n');

  await listResources({ kubeconfig: saveConfig('filed', url, { tokenFile: 'token' }), namespace: '' });

  expect([...seen]).toEqual(['shop Bearer secret']);
});

test('a credential plugin is found beside the kubeconfig, told its version, and run once', async () => {
  const { url, seen } = await recordingServer();
  save(
    'plugin',
    `#!/bin/sh\necho "$KUBERNETES_EXEC_INFO" >> "$0.runs"\necho '{"status":{"token":"made"}}'\n`,
  );
  const exec = { apiVersion: 'client.authentication.k8s.io/v1', command: './plugin' };
  const scope = { kubeconfig: saveConfig('plugged', url, { exec }) };

  await listResources(scope);
  await listResources(scope);

  expect([...seen]).toEqual(['shop Bearer made']);
  expect(JSON.parse(readFileSync(join(folder, 'plugin.runs'), 'utf8')).apiVersion).toBe(exec.apiVersion);
});

test('a user who would act without the stated groups is refused', () => {
  const kubeconfig = saveConfig('grouped', 'https://a.example', { as: 'ann', 'as-groups': ['readers'] });

  expect(() => loadKubeConfig({ kubeconfig })).toThrow('"as-groups"');
});
