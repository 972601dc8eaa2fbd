import { expect, test } from 'vitest';
import { rpcCluster } from '../../../test/support/resources.ts';
import { RpcCluster } from '../../api/rpc-cluster.ts';
import { buildPodTemplate } from './pod-template.ts';

function podOf(spec, environment = {}) {
  const cluster = RpcCluster.parse(rpcCluster('shop', { module: { path: 'server.js' }, ...spec }));
  const plan = { name: 'shop-rpc', listeners: ['http'], tls: {}, workload: { kind: 'RpcCluster' } };
  const usual = { defaultImage: 'sluice', assignsIds: false, limitRanges: [] };
  const files = { config: { metadata: { name: 'config' } } };
  return buildPodTemplate(cluster, plan, files, { ...usual, ...environment }).spec;
}
const withMain = (fields) => ({ podTemplate: { spec: { containers: [{ name: 'sluice', ...fields }] } } });

test.each([
  [{ image: 'shop' }, ['sluice', 'shop']],
  [withMain({ image: 'shop' }), ['sluice', 'shop']],
  [{}, undefined],
  [{ image: 'shop', module: { inline: 'export {}' } }, undefined],
  [{ image: 'shop', ...withMain({ command: ['node', '/app/dist/runtime/main.js'] }) }, undefined],
])('with %j, the init containers run %j', (spec, images) => {
  expect(podOf(spec).initContainers?.map(({ image }) => image)).toEqual(images);
});

test('the image is inspected as the main container will see it, but without its preloads', () => {
  const mount = { name: 'code', mountPath: '/srv' };
  const { initContainers, containers } = podOf({
    image: 'shop',
    env: [{ name: 'NODE_OPTIONS', value: '--require ./tracing.js' }],
    resources: { limits: { memory: '1Gi' } },
    ...withMain({ workingDir: '/srv', volumeMounts: [mount], securityContext: { runAsUser: 1001 } }),
  });
  const [[copy, inspect], [main]] = [initContainers, containers];
  const optionsOf = ({ env }) => env.filter(({ name }) => name === 'NODE_OPTIONS').map(({ value }) => value);

  expect(inspect).toMatchObject({ workingDir: '/srv', volumeMounts: expect.arrayContaining([mount]) });
  expect([optionsOf(inspect), optionsOf(main)]).toEqual([[''], ['--require ./tracing.js']]);
  expect(main.securityContext.runAsUser).toBe(1001);
  for (const container of [copy, inspect])
    expect(container).toMatchObject({ securityContext: main.securityContext, resources: main.resources });
  expect(main.volumeMounts.at(-1)).toMatchObject({ mountPath: '/.sluice', readOnly: true });
});

test("a pod template can pin the runtime, which then stays when the operator's image changes", () => {
  const initContainers = [
    { name: 'sluice-copy', image: 'sluice:pinned' },
    { name: 'migrate', image: 'shop' },
  ];
  const spec = { image: 'shop', podTemplate: { spec: { initContainers } } };

  expect(podOf(spec).initContainers.map(({ name, image }) => `${name} ${image}`)).toEqual([
    'migrate shop',
    'sluice-copy sluice:pinned',
    'sluice-inspect shop',
  ]);
  expect(podOf(spec, { defaultImage: 'next' })).toEqual(podOf(spec));
});

test('on OpenShift the init containers name no id either', () => {
  expect(JSON.stringify(podOf({ image: 'shop' }, { assignsIds: true }))).not.toMatch(/runAsUser|runAsGroup/);
});
