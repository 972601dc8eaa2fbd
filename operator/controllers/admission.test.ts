import { expect, test } from 'vitest';
import { validStored } from '../api/validate.ts';
import { idOf } from '../platform/identity.ts';
import { Admission, MAX_USERS } from './admission.ts';
import { pendingDeletions } from './declaration-owners.ts';
import { brokerSettings } from './settings.ts';

let created = 0;

function resource(kind, namespace, spec, name = `r${++created}`) {
  const metadata = { name, namespace, creationTimestamp: new Date(created * 1000).toISOString() };
  return validStored(kind, { apiVersion: 'sluice.dev/v1alpha1', kind, metadata, spec })!;
}

const clusterRef = { name: 'events', namespace: 'owner' };
const cluster = (spec) => resource('BrokerCluster', 'owner', spec, 'events');
const topic = (namespace, topicName, more = {}) =>
  resource('Topic', namespace, { clusterRef, topicName, ...more });
const group = (namespace, groupName) => resource('ConsumerGroup', namespace, { clusterRef, groupName });
const user = (namespace, spec = {}) => resource('BrokerUser', namespace, { clusterRef, ...spec });
const reasons = (broker, resources) => {
  const { refusals } = new Admission(broker, resources.toReversed());
  return resources.map((it) => refusals.get(idOf(it))?.reason);
};

const shop = {
  namespace: 'shop',
  topics: ['shop-*'],
  groups: ['shop-*'],
  subscribe: ['stock', 'news-*'],
  quota: { publishBytesPerSecond: '1Mi', topics: 2, queues: 20, consumerGroups: 1, brokerUsers: 1 },
};
const europe = { namespace: 'europe', topics: ['shop-eu-*'] };
const shared = cluster({ tenants: [shop, europe], allowedNamespaces: ['guest', 'shop'] });

test.each([
  [topic('shop', 'shop-orders'), undefined],
  [topic('shop', 'shop-eu-orders'), 'NameNotOwned'],
  [topic('europe', 'shop-eu-orders'), undefined],
  [topic('shop', 'stock'), 'NameNotOwned'],
  [group('europe', 'shop-eu-packers'), 'NameNotOwned'],
  [topic('guest', 'stock'), undefined],
  [topic('guest', 'shop-orders'), 'NameNotOwned'],
  [group('guest', 'shop-packers'), 'NameNotOwned'],
  [user('guest'), 'NamespaceNotAllowed'],
  [topic('stranger', 'stock'), 'NamespaceNotAllowed'],
  [topic('owner', 'shop-orders'), undefined],
  [user('owner', { administer: ['*'] }), undefined],
])('a $kind in $metadata.namespace is judged by who owns the name: %#', (given, reason) => {
  expect(reasons(shared, [given])).toEqual([reason]);
});

test("a tenant that owns everything still cannot declare the broker's own names", () => {
  const broker = cluster({ tenants: [{ namespace: 'all', topics: ['*'], groups: ['*'] }] });
  const names = [
    ...['RMQ_SYS_TRACE_TOPIC', 'TRANS_CHECK_MAX_TIME_TOPIC', 'TBW102'].map((name) => topic('all', name)),
    ...['SLUICE_REDRIVE', 'TOOLS_CONSUMER'].map((name) => group('all', name)),
  ];

  expect(reasons(broker, names)).toEqual(names.map(() => 'NameNotOwned'));
  expect(topic('all', '%DLQ%other')).toBeUndefined();
});

test('the oldest resources get the quota, and one that is refused uses none', () => {
  const topics = [8, 16, 8, 1].map((queues, at) => topic('shop', `shop-${at}`, { queues }));
  const others = [group('shop', 'shop-a'), group('shop', 'shop-b'), user('shop'), user('shop')];

  expect(reasons(shared, [...topics, ...others])).toEqual(Array(4).fill([undefined, 'QuotaExceeded']).flat());
});

test('a user gets what its tenant covers, and is told the rest', () => {
  const greedy = user('shop', {
    publish: ['shop-*-v2', 'stock', 'shop-eu-*'],
    subscribe: ['*'],
    administer: ['news-a', 'shop-a'],
    quota: { publishBytesPerSecond: '2Mi', consumeBytesPerSecond: '3Mi' },
  });

  const { user: granted, excess } = new Admission(shared, [greedy]).users.get(idOf(greedy))!;

  expect(granted).toEqual({
    name: `shop/${greedy.metadata.name}`,
    tenant: 'shop',
    publish: ['shop-*-v2'],
    subscribe: ['shop-*', 'stock', 'news-*'],
    administer: ['shop-a'],
    groups: [],
    quota: { publishBytesPerSecond: 2 ** 20, consumeBytesPerSecond: 3 * 2 ** 20 },
  });
  for (const part of [
    'spec.publish asks for stock, shop-eu-*, and shop may have shop-*;',
    'spec.quota.publishBytesPerSecond asks for 2Mi, and shop may have 1Mi',
    'ask the owner of the BrokerCluster events in owner',
  ])
    expect(excess!.message).toContain(part);
});

test.each([
  { when: 'it owns the name', tenants: [shop], pending: 1 },
  { when: 'a longer claim has taken the name', tenants: [shop, europe], pending: 0 },
  {
    when: 'another tenant has the same claim',
    tenants: [shop, { ...europe, topics: shop.topics }],
    pending: 0,
  },
  { when: 'it is no longer a tenant', tenants: [], pending: 0 },
])("a tenant's deletion stays pending $pending times when $when", ({ tenants, pending }) => {
  const asked = [{ kind: 'Topic', name: 'shop-eu-orders', askedBy: 'shop' }] as const;

  const found = pendingDeletions(asked, new Admission(cluster({ tenants }), []), new Map([['shard', []]]));

  expect(found).toHaveLength(pending);
});

test('a tenant has no more deletions pending than it may have Topics and ConsumerGroups', () => {
  const asked = ['shop', 'owner'].flatMap((askedBy) =>
    [1, 2, 3, 4].map((at) => ({ kind: 'Topic' as const, name: `shop-${askedBy}${at}`, askedBy })),
  );

  const found = pendingDeletions(asked, new Admission(shared, []), new Map([['shard', []]]));

  expect(found.map(({ askedBy }) => askedBy).join(' ')).toBe('shop shop shop owner owner owner owner');
});

test('whatever teams ask for, the settings fit a ConfigMap, and a team within its default quota crowds out no other', () => {
  const long = (at) => `${at}`.padEnd(120, 'x');
  const crowd = (namespace, count) =>
    Array.from({ length: count }, (_, at) => [
      topic(namespace, `${namespace}-${long(at)}`.slice(0, 127), {
        queues: 1,
        retention: '30d',
        maxSize: '1Gi',
      }),
      group(namespace, `${namespace}-${long(at)}`.slice(0, 120)),
      user(namespace, {
        publish: Array.from({ length: 1 + (at % 64) }, (__, nth) => `${namespace}-${long(nth)}`),
      }),
    ]).flat();
  const tenant = (namespace, quota = {}) => ({
    namespace,
    topics: [`${namespace}-*`],
    groups: [`${namespace}-*`],
    quota,
  });
  const lavish = cluster({
    tenants: [tenant('a', { topics: 5000, queues: 5000, consumerGroups: 5000, brokerUsers: MAX_USERS })],
  });
  const resources = crowd('a', 2000);

  const admission = new Admission(lavish, resources);

  expect(JSON.stringify(brokerSettings(lavish, admission, [], 1)).length).toBeLessThan(600 * 1024);
  expect(new Set(admission.refusals.values().map(({ reason }) => reason))).toEqual(
    new Set(['ClusterFull', 'TooManyPatterns']),
  );
  const late = crowd('b', 1);
  const beside = cluster({ tenants: [...lavish.spec.tenants, tenant('b')] });
  expect(reasons(beside, [...resources, ...late]).slice(-3)).toEqual(late.map(() => undefined));
});

test("a team's resources beyond its own quota take no room from another's", () => {
  const tenants = [
    { namespace: 'large', quota: { brokerUsers: 300 } },
    { namespace: 'eager', quota: { brokerUsers: 20 } },
  ];
  const usersOf = (namespace) => Array.from({ length: 300 }, () => user(namespace));

  const found = reasons(cluster({ tenants }), [...usersOf('eager'), ...usersOf('large')]);

  expect(new Set(found.slice(300))).toEqual(new Set([undefined]));
});
