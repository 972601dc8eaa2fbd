import { expect, test } from 'vitest';
import { brokerCluster } from '../../test/support/resources.ts';
import { BrokerCluster } from '../api/broker-cluster.ts';
import { isDrained, layOutShards } from './shard-layout.ts';

const NOW = new Date('2030-01-01T00:01:00Z');
const clusterWith = (spec) => BrokerCluster.parse(brokerCluster('e', spec));
const shard = (at, replicas, inSync?, drainingSince?) => ({
  name: `e-broker-${at}`,
  replicas,
  drainingSince,
  record: inSync && { epoch: 1, version: 1, inSync: inSync.map((it) => ({ name: `e-broker-${at}-${it}` })) },
});

test('a shard with a quorum lets members go in steps that leave enough for an election', () => {
  const count = (inSync) => {
    const known = shard(0, inSync.length, inSync);
    const withQuorum = { ...known, record: { ...known.record, quorum: 2 } };
    return layOutShards(clusterWith({ replicasPerShard: 3 }), [withQuorum], NOW)[0].replicas;
  };

  expect([count([0, 1, 2, 3, 4]), count([0, 1, 2, 3])]).toEqual([4, 3]);
});

test.each([
  { wanted: 3, running: 5, inSync: [0, 1, 2, 3, 4], members: 3 },
  { wanted: 3, running: 5, inSync: [0, 3], members: 4 },
  { wanted: 1, running: 3, inSync: [1, 2], members: 3 },
  { wanted: 1, running: 0, inSync: [1, 2], members: 3 },
  { wanted: 1, running: 3, inSync: [], members: 3 },
  { wanted: 1, running: 3, inSync: undefined, members: 3 },
  { wanted: 3, running: 1, inSync: [0], members: 3 },
])(
  '$wanted wanted of $running, with $inSync in sync, makes $members members',
  ({ wanted, running, inSync, members }) => {
    const [layout] = layOutShards(
      clusterWith({ replicasPerShard: wanted }),
      [shard(0, running, inSync)],
      NOW,
    );

    expect(layout).toEqual({ name: 'e-broker-0', replicas: members });
  },
);

test('a removed shard closes once routes have been fetched again, and wanting it back reopens it', () => {
  const known = [
    shard(10, 3),
    shard(2, 3, [], '2030-01-01T00:00:00Z'),
    shard(1, 3, [], '2030-01-01T00:00:00Z'),
  ];

  const layouts = layOutShards(clusterWith({ shards: 2 }), known, NOW);

  expect(layouts.map(({ draining }) => draining)).toEqual([undefined, undefined, 'Closed', 'Closing']);
});

test.each([
  [{}, true],
  [{ left: undefined }, false],
  [{ left: { isClosed: false, unread: 0 } }, false],
  [{ left: { isClosed: true, unread: 1 } }, false],
  [{ readers: [] }, false],
  [{ pendingTimers: 1 }, false],
  [{ openTransactions: 1 }, false],
])('a closed shard that reports %j is drained: %s', (changes, expected) => {
  const readers = [{ group: 'audit', topic: 'orders' }];
  const report = {
    left: { isClosed: true, unread: 0 },
    pendingTimers: 0,
    openTransactions: 0,
    readers,
    ...changes,
  };
  const beside = (other) =>
    isDrained(
      { name: 's', replicas: 1, draining: 'Closed' },
      new Map([
        ['s', report],
        ['t', other],
      ]),
    );

  expect([beside({ readers }), beside(undefined)]).toEqual([expected, false]);
});
