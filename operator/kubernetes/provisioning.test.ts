import { expect, test } from 'vitest';
import { brokerCluster } from '../../test/support/resources.ts';
import { BrokerCluster } from '../api/broker-cluster.ts';
import { LABELS, metadataOf } from './objects/metadata.ts';
import { Provisioning } from './provisioning.ts';

const manifest = BrokerCluster.parse(brokerCluster('e', { storage: { storageClassName: 'fast' } }));
const cluster = { ...manifest, metadata: { name: 'e', namespace: 'n', uid: 'u' } };
const request = (storageClassName) => ({ storageClassName, resources: { requests: { storage: '10Gi' } } });

function made(name, secondsAgo, labels = {}) {
  const metadata = metadataOf(cluster, name);
  const creationTimestamp = new Date(Date.now() - secondsAgo * 1000).toISOString();
  return { ...metadata, labels: { ...metadata.labels, ...labels }, creationTimestamp };
}

/** The test cluster has no admission policy that changes objects, so this stands in for the API server. */
function stage(claim?) {
  const requests = [];
  const client = {
    delete: async ({ kind }) => requests.push(`delete ${kind}`) > 0,
    async *list() {
      requests.push('list events');
      yield { items: [] };
    },
  };
  const caches = { claims: { get: () => claim }, pods: { get: () => ({ metadata: made('pod', 0) }) } };
  return { provisioning: new Provisioning(client, caches), requests };
}

test.each([
  ['an earlier StatefulSet made is replaced', 6, ['delete PersistentVolumeClaim', 'delete Pod']],
  ['an admission policy changed is left to bind', 2, []],
])('a claim of another class that %s', async (_, secondsAgo, expected) => {
  const { provisioning, requests } = stage({ metadata: made('claim', secondsAgo), spec: request('slow') });

  await provisioning.review(cluster, { metadata: made('e-broker-0', 4), spec: { replicas: 1 } });

  expect(requests).toEqual(expected);
});

test('a StatefulSet whose claim template an admission policy changed is not made again and again', async () => {
  const { provisioning, requests } = stage();
  const live = {
    metadata: made('e-broker-0', 4, { [LABELS.inputs]: 'first' }),
    spec: { volumeClaimTemplates: [{ spec: request('slow') }] },
  };

  await provisioning.checkTemplate(cluster, live, 'first');
  expect(requests).toEqual([]);

  await expect(provisioning.checkTemplate(cluster, live, 'corrected')).rejects.toThrow('again');
  expect(requests).toEqual(['delete StatefulSet']);
});
