import { expect, test } from 'vitest';
import { reachablePorts } from '../../../test/support/network-policies.ts';
import { brokerCluster, rpcCluster } from '../../../test/support/resources.ts';
import { BrokerCluster } from '../../api/broker-cluster.ts';
import { RpcCluster } from '../../api/rpc-cluster.ts';
import { labelsOf } from './metadata.ts';
import { buildNetworkPolicy, findIsolation } from './network-policy.ts';

const namespace = 'default';
const stranger = { namespace: 'other' };
const shop = { namespace, labels: { app: 'shop' } };
const operator = {
  namespace: 'system',
  labels: { 'app.kubernetes.io/name': 'sluice', 'app.kubernetes.io/component': 'operator' },
};
const podTemplate = {
  metadata: { labels: { team: 'a' } },
  spec: { containers: [{ name: 'side', ports: [{ containerPort: 15_000 }] }] },
};
const broker = (spec = {}) =>
  BrokerCluster.parse(brokerCluster('e', { podTemplate, external: { allowPlaintext: true }, ...spec }));
const expression = (key, operator, values?) => ({
  podSelector: { matchExpressions: [{ key, operator, values }] },
});
const OPEN = [8081, 9464, 9876, 10_911, 10_919, 15_000];

function under(cluster, spec, { hasPods = true } = {}) {
  const theirs = { metadata: { name: 'theirs', namespace }, spec: { policyTypes: ['Ingress'], ...spec } };
  const member = { name: 'pod', namespace, labels: { ...labelsOf(cluster, 'e-broker-0'), team: 'a' } };
  const isolation = findIsolation(cluster, [theirs], hasPods ? [{ metadata: member }] : []);
  const policies = [theirs, buildNetworkPolicy(cluster, 'ours', 'system', isolation)];
  return { member, reach: (from, to = member) => reachablePorts(policies, from, to) };
}

test.each([
  {},
  { podSelector: {}, policyTypes: ['Ingress', 'Egress'] },
  { podSelector: { matchLabels: { team: 'a' } } },
  { podSelector: { matchLabels: { 'sluice.dev/group': 'e-broker-0' } } },
  expression('team', 'In', ['a', 'b']),
  expression('app', 'NotIn', ['shop']),
  expression('team', 'Exists'),
  expression('app', 'DoesNotExist'),
])('under %j, only control and replication are opened', (spec) => {
  const { reach, member } = under(broker(), spec);

  expect([stranger, shop, operator, member].map((it) => reach(it))).toEqual([
    [],
    [],
    [9465],
    [10_911, 10_912],
  ]);
});

test.each([
  { podSelector: { matchLabels: { app: 'shop' } } },
  { podSelector: {}, policyTypes: ['Egress'] },
  expression('team', 'In', ['b']),
  expression('team', 'NotIn', ['a']),
  expression('constructor', 'Exists'),
  expression('team', 'DoesNotExist'),
])('%j closes no port of the members, so they stay open', (spec) => {
  expect(under(broker(), spec).reach(stranger)).toEqual(OPEN);
});

test('nothing is opened before the first pod exists, or of an RpcCluster', () => {
  const rpc = under(RpcCluster.parse(rpcCluster('r', { module: { path: 'a.js' } })), {});

  expect(under(broker(), expression('team', 'Exists'), { hasPods: false }).reach(stranger)).toEqual([]);
  expect([rpc.reach(stranger), rpc.reach(operator)]).toEqual([[], [9465]]);
});

test('stated clients reach the client ports and no other', () => {
  const { reach } = under(
    broker({ networkPolicy: { clients: [{ podSelector: { matchLabels: shop.labels } }] } }),
    {},
  );

  expect([reach(shop), reach(stranger)]).toEqual([[8081, 9876, 10_911], []]);
});

test('egress is left as the namespace has it, apart from replication', () => {
  const [free, limited] = [under(broker(), {}), under(broker(), { policyTypes: ['Egress'] })];

  expect(free.reach(free.member, stranger)).toContain(8080);
  expect(limited.reach(limited.member, stranger)).toEqual([]);
});
