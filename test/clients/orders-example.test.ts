import { exec, spawn } from 'node:child_process';
import { once } from 'node:events';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { CLI, EXAMPLES } from '../support/dev.ts';
import { codeBlocks } from '../support/documents.ts';
import { startOtlpReceiver } from '../support/otlp.ts';
import { startPostgres } from '../support/postgres.ts';

const cwd = join(EXAMPLES, 'orders');
const [install, run, use] = codeBlocks(/^sh$/, ['examples/orders/README.md']).map(({ text }) => text);

test('the order example is tested, run and used as its README says', async () => {
  await using held = new AsyncDisposableStack();
  for (const made of ['node_modules', 'package-lock.json', '.sluice'])
    held.defer(() => rm(join(cwd, made), { recursive: true, force: true }));
  const [postgres, receiver] = [held.use(await startPostgres('')), held.use(await startOtlpReceiver())];
  const env = {
    ...process.env,
    PGHOST: postgres.host,
    PGUSER: 'postgres',
    npm_config_prefer_offline: 'true',
  };
  const sluice = `sluice() { node '${CLI}' "$@"; }`;
  const sh = async (script) =>
    (await promisify(exec)(`set -euo pipefail\n${sluice}\n${script}`, { cwd, env, shell: 'bash' })).stdout;

  expect(await sh(install)).toMatch(/pass 3\n.* fail 0/);
  expect(await sh('tsc')).toBe('');

  const dev = spawn(process.execPath, [CLI, ...run.trim().split(' ').slice(1), '--ephemeral-ports'], {
    cwd,
    env: { ...env, OTEL_EXPORTER_OTLP_ENDPOINT: receiver.endpoints.http },
  });
  held.defer(() => (dev.kill(), once(dev, 'close').then(() => undefined)));
  let output = '';
  for (const stream of [dev.stdout, dev.stderr]) stream.on('data', (text) => (output += text));
  await expect.poll(() => output).toMatch(/^ready$/m);
  const address = /orders +http +http:\/\/(\S+)/.exec(output)[1];

  expect(await sh(use.replaceAll('127.0.0.1:8080', address))).toMatch(
    /"item":"tea"[^]*placed an order[^]*\.cpuprofile/,
  );

  await expect.poll(() => output).toContain('shipped an order');
  const { metrics } = JSON.parse(await sh('sluice ps orders --data-dir .sluice -o json'))[0];
  expect(await (await fetch(metrics)).text()).toContain('orders_total{status="shipped"} 1');
  const tree = () =>
    receiver.treeUnder(receiver.spans.find(({ name }) => name === 'place')?.spanId ?? '').join('\n');
  await expect
    .poll(tree)
    .toMatch(/^orders client .*INSERT[^]*^ {2}orders consumer process[^]*^ {4}orders client .*UPDATE/m);
});
