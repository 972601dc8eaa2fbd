import { exec } from 'node:child_process';
import { readdir, mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { createClient } from '../../runtime/client/index.ts';
import { codeBlocks, commandsOf } from '../support/documents.ts';
import { startPostgres } from '../support/postgres.ts';
import { eventually, useNamespace } from './namespace.ts';

/** The tests have this address on the cluster's own network. */
const OWN_ADDRESS = '10.200.0.1';
const here = useNamespace('orders');

test('the order example is deployed as its README says, ships what is placed, and can be looked into', async () => {
  await using _ = await startPostgres('', OWN_ADDRESS);
  const dir = await mkdtemp(join(tmpdir(), 'sluice-orders-'));
  onTestFinished(() => rm(dir, { recursive: true }));
  // The image was built and pushed before the cluster's network, which has no route out, was entered.
  const [, ...deploy] = commandsOf(codeBlocks(/^sh$/, ['examples/orders/README.md']).at(-1).text);
  const env = {
    ...process.env,
    IMAGE: process.env.SLUICE_ORDERS_IMAGE,
    PGHOST: OWN_ADDRESS,
    PGUSER: 'postgres',
  };
  const script = ['set -e', `kubectl() { command kubectl -n ${here.namespace} "$@"; }`, ...deploy].join('\n');
  await promisify(exec)(script, { cwd: 'examples/orders', env, shell: 'bash' });
  const { endpoints, members } = await here.status('rpccluster/orders');
  await using client = createClient({ url: endpoints.http });

  const { id } = await client.call('place', { item: 'tea' });

  await eventually(() => client.call('order', { id })).toMatchObject({ status: 'shipped' });
  await eventually(() => here.status('consumergroup/shipping')).toMatchObject({ consumers: 1, lag: 0 });
  expect(await (await fetch(members[0].metrics)).text()).toContain('orders_total{status="shipped"} 1');
  expect((await here.sluice('logs', 'orders', '--method', 'ship', '--no-follow')).stdout).toContain(id);
  for (const kind of [['--duration', '1s'], ['--heap']])
    expect(await here.sluice('profile', 'orders', '--dir', dir, ...kind)).toMatchObject({ code: 0 });
  expect((await readdir(dir)).join()).toMatch(/\.cpuprofile.*\.heapsnapshot|\.heapsnapshot.*\.cpuprofile/);
  expect(await here.kubectl('get configmaps -o json')).not.toContain(
    (await here.credentials('shop')).secretKey,
  );
});
