import { expect, test } from 'vitest';
import { KINDS } from '../../operator/api/kinds.ts';
import { validateResource } from '../../operator/api/validate.ts';
import { documentedManifests } from '../support/documents.ts';
import { EXPOSED_SPECS, GUARDED_SPECS } from '../support/exposures.ts';
import {
  answering,
  brokerCluster,
  brokerUser,
  consumerGroup,
  rpcCluster,
  topic,
} from '../support/resources.ts';
import { run } from './kubectl.ts';
import { eventually, useNamespace } from './namespace.ts';

const here = useNamespace('validation');
const module = { inline: answering(1) };
const dryRun = (object: object) =>
  run(
    'kubectl',
    `-n ${here.namespace} create --dry-run=server -o json -f -`.split(' '),
    JSON.stringify(object),
  );

test.each([
  [rpcCluster('a', { module, replcas: 2 }), 'unknown field "spec.replcas"'],
  [rpcCluster('a', { module: {} }), 'give exactly one of inline, configMap and path'],
  [rpcCluster('a', { module, ioThreads: { min: 3, max: 2 } }), 'min must not be above max'],
  [rpcCluster('a', { module, workers: { isolation: 'process' } }), 'Unsupported value: "process"'],
  [brokerCluster('a', { scheduler: { queueType: 'Custom' } }), 'a broker has no module'],
  [
    rpcCluster('a', {
      module,
      env: [{ name: 'A', value: 'b', valueFrom: { secretKeyRef: { name: 'c', key: 'd' } } }],
    }),
    'not both',
  ],
  [rpcCluster('a', { module, methods: { add: { timeout: '0s' } } }), 'must be from 1ms to 24h'],
  [rpcCluster('a', { module, methods: { add: { timeout: '1d1ms' } } }), 'must be from 1ms to 24h'],
  [brokerCluster('a', { replication: { timeout: '0.05d' } }), 'must be from 1ms to 1h'],
  [brokerCluster('a', { storage: { retention: '0d' } }), 'must be from 1s to 876000h'],
  [brokerCluster('a', { storage: { retention: '36500d1s' } }), 'must be from 1s to 876000h'],
  [brokerCluster('a', { storage: { retention: '2w' } }), 'spec.storage.retention'],
  [rpcCluster('a', { module, env: [{ name: 'A' }, { name: 'A' }] }), 'Duplicate value'],
  [rpcCluster('a.b', { module }), 'metadata.name must have at most 40 characters'],
  [brokerCluster('a', { shards: 2, external: { addresses: ['a:1'] } }), 'an address for each shard'],
  [brokerCluster('a', { external: { type: 'NodePort' } }), 'for NodePort a host'],
  [
    brokerCluster('a', { podTemplate: { metadata: { labels: { 'sluice.dev/group': 'b' } } } }),
    'Sluice selects by',
  ],
  [topic('a.b', { clusterRef: { name: 'b' } }), 'or give spec.topicName'],
  [topic('a', { clusterRef: { name: 'b' }, topicName: '%DLQ%a' }), 'spec.topicName'],
  [brokerCluster('a', { replication: { minInSync: 4 } }), 'must not be above replicasPerShard'],
  [brokerCluster('a', { storage: { size: '1Ki' } }), 'must be from 1Mi to 1Pi'],
  [brokerCluster('a', { tenants: [{ namespace: 'b' }, { namespace: 'b' }] }), 'Duplicate value'],
  [brokerCluster('a', { tenants: [{ namespace: 'b', topics: ['*-b'] }] }), 'spec.tenants[0].topics[0]'],
  [brokerCluster('a', { tenants: [{ namespace: 'b', groups: ['%RETRY%*'] }] }), 'spec.tenants[0].groups[0]'],
  [brokerUser('a', { clusterRef: { name: 'b' }, keyOverlap: '31d' }), 'must be from 0s to 720h'],
  [
    brokerUser('a', { clusterRef: { name: 'b' }, quota: { publishBytesPerSecond: 0 } }),
    'must be from 1Ki to 1Ti',
  ],
  ...EXPOSED_SPECS.map((spec) => [brokerCluster('a', spec), 'plaintext listener'] as const),
  [topic('a', { clusterRef: { name: 'b' }, retention: '500ms' }), 'must be from 1s to 876000h'],
  [topic('a', { clusterRef: { name: 'b' }, retention: 'forever' }), 'spec.retention'],
  [topic('a', { clusterRef: { name: 'b' }, maxSize: 0 }), 'must be from 1Ki to 1Pi'],
  [topic('a', { clusterRef: { name: 'b' }, maxSize: '2GB' }), 'spec.maxSize'],
  [topic('a'), 'spec.clusterRef: Required value'],
])('the API server and the schema both refuse a bad resource: %#, $1', async (object, cause) => {
  await expect(dryRun(object)).rejects.toThrow(cause);
  expect(validateResource(object.kind as 'Topic', object)).toHaveProperty('errors');
});

test.each([
  rpcCluster('a', { module, resources: { limits: { cpu: 0.5, memory: '1e9' } } }),
  brokerCluster('a', { storage: { size: 5_000_000 } }),
  ...['30d', '1d12h', '12h1d', '1.5d', '0d1s', '36500d', '876000h'].map((retention) =>
    brokerCluster('a', { storage: { retention } }),
  ),
  rpcCluster('a', { module, methods: { add: { timeout: '1d' }, sub: { timeout: '1ms' } } }),
  ...GUARDED_SPECS.map((spec) => brokerCluster('a', spec)),
  topic('a', { clusterRef: { name: 'b' } }),
  topic('a', { clusterRef: { name: 'b' }, retention: '30d', maxSize: '2Gi' }),
  topic('a', { clusterRef: { name: 'b' }, retention: '1s', maxSize: 5_000_000 }),
  consumerGroup('a.b', { clusterRef: { name: 'b' }, groupName: 'A_b' }),
  brokerUser('a.b', { clusterRef: { name: 'b' }, keyOverlap: '0s' }),
  brokerCluster('a', { tenants: [{ namespace: 'b', topics: ['*'] }] }),
])('the API server and the schema give a $kind the same defaults', async (object) => {
  const { spec } = JSON.parse(await dryRun(object));

  expect(spec).toEqual(KINDS[object.kind as 'Topic'].schema.parse(object).spec);
});

test.each(documentedManifests())(
  'the API server takes a manifest in $page, with the same defaults',
  async ({ manifest }) => {
    const { spec } = JSON.parse(await dryRun({ ...manifest, metadata: { name: manifest.metadata.name } }));

    expect(spec).toEqual(KINDS[manifest.kind as 'Topic'].schema.parse(manifest).spec);
  },
);

test('changes that could lose messages are refused', async () => {
  // Only the resource is needed. Paused from the start, it never gets a status that says it has no volume.
  await here.apply(
    brokerCluster('fixed', { paused: true }),
    topic('fixed', { clusterRef: { name: 'fixed' } }),
  );
  const change = (spec: object) => here.patchSpec('brokercluster/fixed', spec);

  await expect(here.patchSpec('topic/fixed', { topicName: 'B' })).rejects.toThrow('cannot be changed');
  await expect(change({ storage: { size: '1Gi' } })).rejects.toThrow('size cannot be lowered');
  await expect(change({ storage: { storageClassName: 'fast' } })).rejects.toThrow('cannot be changed');
  await expect(here.patchSpec('topic/fixed', { queues: 1 })).rejects.toThrow('cannot be lowered');
  await expect(change({ external: {} })).rejects.toThrow('plaintext listener');
  await expect(change({ storage: { size: '10240Mi' } })).resolves.toContain('patched');
});

test.each(Object.values(KINDS))('kubectl explain describes the spec of $plural', async ({ plural }) => {
  expect(await here.kubectl(`explain ${plural}.spec`)).not.toMatch(/no description|<empty>/);
});

test('a spec that Kubernetes will not run is Stalled with the cause', async () => {
  await here.apply(rpcCluster('greedy', { module, resources: { requests: { cpu: 2 }, limits: { cpu: 1 } } }));

  await eventually(() => here.verdict('rpccluster/greedy')).toMatchObject({
    type: 'Stalled',
    reason: 'InvalidSpec',
    message: expect.stringContaining('must not be above limits.cpu'),
  });
});
