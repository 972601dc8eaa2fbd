import { expect, test } from 'vitest';
import { brokerCluster, rpcCluster, topic } from '../../test/support/resources.ts';
import { parseQuantity } from './units.ts';
import { parseDurationMs } from '../../runtime/control/duration.ts';
import { describeError, validateResource } from './validate.ts';

const module = { path: 'a.mjs' };

test('a BrokerCluster with no spec is replicated, flushed, authenticated and retained', () => {
  expect(validateResource('BrokerCluster', { ...brokerCluster('a'), spec: undefined })).toMatchObject({
    value: {
      spec: {
        replicasPerShard: 3,
        replication: { mode: 'Sync', onTimeout: 'Error' },
        storage: { flush: 'Sync', deletionPolicy: 'Retain' },
        auth: { mode: 'Required' },
      },
    },
  });
});

test.each([
  [rpcCluster('a'), 'spec.module: this field is required'],
  [rpcCluster('a', { module, replcas: 1 }), 'spec.replcas: unknown field; did you mean "replicas"?'],
  [rpcCluster('a', { module, workers: { mni: 1 } }), 'spec.workers.mni: unknown field; did you mean "min"?'],
  [
    rpcCluster('a', { module, methods: { add: { Timeout: '1s' } } }),
    'spec.methods.add.Timeout: unknown field; did you mean "timeout"?',
  ],
  [rpcCluster('a', { module, methods: { add: { timeout: 5 } } }), 'write a duration with its unit'],
  [
    rpcCluster('a', { module, workers: { isolation: 'process' } }),
    '"process" is not supported; use Thread or Process',
  ],
  [brokerCluster('a', { scheduler: { queueType: 'Custom' } }), 'a broker has no module'],
  [rpcCluster('a', { module, env: [{ name: 'A', vaule: 'b' }] }), 'did you mean "value"'],
  [rpcCluster('a', { module, env: [{ name: 'PORT', value: 80 }] }), 'write it in quotes'],
  [rpcCluster('a', { module, scheduler: { maxQueueBytes: '64MB' } }), 'write a size such as 64Mi'],
  [rpcCluster('a', { module: { ...module, inline: 'x' } }), 'give exactly one of'],
  [rpcCluster('1a', { module }), 'a lower-case letter, then'],
  [brokerCluster('a', { shards: 33 }), 'spec.shards'],
  [
    brokerCluster('a', { storage: { whenFull: 'DeleteOldest' } }),
    '"DeleteOldest" is not supported; use Reject',
  ],
  [brokerCluster('a', { replicasPerShard: 1, replication: { minInSync: 2 } }), 'must not be above'],
  [topic('a', { clusterRef: { name: 'b' }, queues: 0 }), 'spec.queues'],
  [topic('a', { clusterRef: { name: 'b' }, retention: 30 }), 'write a duration with its unit'],
  [topic('a', { clusterRef: { name: 'b' }, retention: '0s' }), 'spec.retention: must be from 1s to 876000h'],
  [topic('a', { clusterRef: { name: 'b' }, maxSize: '2GB' }), 'write a size such as 64Mi'],
  [topic('a', { clusterRef: { name: 'b' }, maxSize: 0 }), 'spec.maxSize: must be from 1Ki to 1Pi'],
])('a bad resource gets one error that names the cause: $1', (object, cause) => {
  const result = validateResource(object.kind as 'Topic', object);

  expect('errors' in result && result.errors.map(describeError)).toEqual([expect.stringContaining(cause)]);
});

test('quantities and durations have the values that Kubernetes gives them', () => {
  expect(['64Mi', '1.5Gi', '500m', '1e3', '2k', '1E', 7].map(parseQuantity)).toEqual([
    67_108_864, 1_610_612_736, 0.5, 1000, 2000, 1e18, 7,
  ]);
  expect(['2500ms', '1h30m', '1.001s', '.5m'].map(parseDurationMs)).toEqual([2500, 5_400_000, 1001, 30_000]);
});

test('a day is 24 hours', () => {
  const days = ['30d', '1d12h', '12h1d', '1.5d', '.5d'].map((text) => parseDurationMs(text) / 86_400_000);
  const retained = brokerCluster('a', { storage: { retention: '30d' } });

  expect(days).toEqual([30, 1.5, 1.5, 1.5, 0.5]);
  expect(validateResource('BrokerCluster', retained)).toHaveProperty('value');
});
