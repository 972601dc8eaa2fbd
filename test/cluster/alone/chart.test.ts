import { readFile } from 'node:fs/promises';
import { afterAll, expect, test } from 'vitest';
import { startCallLoad } from '../../support/call-load.ts';
import { codeBlocks } from '../../support/documents.ts';
import { answering, brokerCluster, rpcCluster, topic } from '../../support/resources.ts';
import { readBack, SendLoad } from '../../support/send-load.ts';
import { install } from '../install.ts';
import { OPERATOR_NAMESPACE, run } from '../kubectl.ts';
import { eventually, operator, OPERATOR_PODS, useNamespace } from '../namespace.ts';

const here = useNamespace('chart');
const there = useNamespace('unserved');
const helm = (command: string) => run('helm', [...command.split(' '), 'sluice', '-n', OPERATOR_NAMESPACE]);
const module = { inline: answering(1) };
const IMAGE = process.env.SLUICE_IMAGE!;

/** Resolves to the most workloads that were ever seen rolling at once. */
async function awaitImages(wanted: Record<string, string>) {
  let most = 0;
  await eventually(async () => {
    const { items } = await here.get('deployments,statefulsets');
    const rolling = items.filter(({ metadata, spec, status }) => {
      const counts = [status.replicas, status.updatedReplicas, status.availableReplicas];
      return (
        status.observedGeneration !== metadata.generation || counts.some((count) => count !== spec.replicas)
      );
    });
    most = Math.max(most, rolling.length);
    const images = items.map(({ metadata, spec }) => [metadata.name, spec.template.spec.containers[0].image]);
    return rolling.length === 0 && Object.fromEntries(images);
  }).toEqual(wanted);
  return most;
}

const shell = (lines: string) => run('bash', ['-e', '-o', 'pipefail', '-c', lines]);
const leftovers = async () =>
  (await operator.names('jobs,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings')).filter(
    (name) => name.includes('/sluice-'),
  );

afterAll(() => install());

test('helm test passes, and values that the schema does not know are refused', async () => {
  expect(await helm('test')).toContain('Succeeded');
  await expect(install('--set', 'replcas=1')).rejects.toThrow('replcas');
});

test('helm upgrade under load moves one cluster at a time, leaves a pinned one, and can be rolled back', async () => {
  await here.apply(
    rpcCluster('free', { module }),
    rpcCluster('pinned', { module, image: IMAGE }),
    brokerCluster('events', { replicasPerShard: 2, replication: { minInSync: 1 } }),
    topic('orders', { clusterRef: { name: 'events' } }),
  );
  await here.ready('rpccluster/free rpccluster/pinned brokercluster/events topic/orders');
  const [pinned, orders] = [await here.podRuns('pinned'), await here.target()];
  await using sends = await SendLoad.start(orders, 1);
  await using calls = startCallLoad((await here.status('rpccluster/free')).endpoints.http, 'answer', {}, 1);
  const next = IMAGE.replace(/:.*/, ':next');

  const [most] = await Promise.all([
    awaitImages({ 'free-rpc': next, 'pinned-rpc': IMAGE, 'events-broker-0': next }),
    install('--set', 'image.tag=next'),
  ]);

  await Promise.all([sends.stop(), calls.stop()]);
  expect({ most, failed: calls.counts.failed }).toEqual({ most: 1, failed: 0 });
  expect((await readBack(orders, sends.acknowledged)).lost).toEqual([]);
  await here.kubectl('delete brokercluster/events');
  await helm('rollback');
  await awaitImages({ 'free-rpc': IMAGE, 'pinned-rpc': IMAGE });
  expect(await here.podRuns('pinned')).toEqual(pinned);
});

test('with listed namespaces it serves those, and has no right in any other', async () => {
  const canRead = (namespace: typeof here) =>
    namespace
      .kubectl(`auth can-i -q get secrets --as system:serviceaccount:${OPERATOR_NAMESPACE}:sluice-operator`)
      .then(
        () => true,
        () => false,
      );
  await install('--set', `namespaces={${here.namespace},default}`);
  await eventually(() => operator.names(`pods ${OPERATOR_PODS}`)).toHaveLength(2);

  await there.apply(rpcCluster('idle', { module, replicas: 0 }));
  await here.apply(rpcCluster('idle', { module, replicas: 0 }));

  await here.ready('rpccluster/idle');
  expect(await there.status('rpccluster/idle')).toEqual({ observedGeneration: -1 });
  expect([await canRead(here), await canRead(there)]).toEqual([true, false]);
  expect(await operator.names('clusterroles -l app.kubernetes.io/name=sluice')).toEqual([]);
});

test('uninstalling keeps the CRDs and the clusters, which can still be deleted; the documented plain install takes over', async () => {
  const runs = await here.podRuns('free');
  const manifest = await readFile('deploy/operator.yaml', 'utf8');
  expect(manifest, 'run deploy/render > deploy/operator.yaml').toBe(await run('deploy/render', []));

  await helm('uninstall --wait');
  expect((await here.status('rpccluster/free')).conditions[0]).toMatchObject({
    status: 'Unknown',
    message: expect.stringContaining('uninstalled'),
  });
  await here.kubectl('delete rpccluster/pinned topic/orders --timeout=30s');
  await eventually(() => here.names('deployments')).not.toContain('deployment.apps/pinned-rpc');
  expect(await leftovers()).toEqual([]);
  const [{ text }] = codeBlocks(/^sh$/, ['docs/kubernetes.md']);
  await shell(text.replace(/registry\.example\.com\/sluice:[\d.]+/, IMAGE));

  await there.ready('rpccluster/idle');
  await here.ready('rpccluster/free');
  expect(await shell('kubectl apply -f crds/')).not.toContain('configured');
  expect(await here.podRuns('free')).toEqual(runs);
  await operator.kubectl(
    'delete deployments,pdb,roles,rolebindings,serviceaccounts,clusterroles,clusterrolebindings -l app.kubernetes.io/name=sluice',
  );
});

test('an install whose image cannot be pulled can be uninstalled, and leaves nothing', async () => {
  // The default image is on no node and in no registry.
  await run('helm', ['install', 'sluice', process.env.SLUICE_CHART!, '-n', OPERATOR_NAMESPACE]);

  await expect(helm('uninstall --timeout=5s')).rejects.toThrow('uninstallation completed');

  expect(await run('helm', ['list', '--short', '-n', OPERATOR_NAMESPACE])).toBe('');
  expect([await operator.names('deployments'), await leftovers()]).toEqual([[], []]);
});
