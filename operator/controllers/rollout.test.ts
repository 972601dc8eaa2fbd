import { expect, test } from 'vitest';
import type { Report } from '../../runtime/control/report.ts';
import type { MemberView } from '../control/live-cluster.ts';
import type { ShardState } from '../failover/driver.ts';
import { judgeShard } from './health.ts';
import { chooseReplacement } from './rollout.ts';

const NEW = { revision: 'new' };
const NAMES = { a: 's-0', b: 's-1', c: 's-2' };
const OF_0_1 = { report: { ready: true, isOldRelease: true } as Report };
const UNREADABLE = {
  ready: false,
  report: {
    ready: false,
    isOldRelease: true,
    problem: { reason: 'StorageUnreadable', message: 'format 2' },
  } as Report,
};
const CRASHING = { ready: false, problem: { reason: 'CrashLoopBackOff', message: 'exit 1' } };

/** Members a, b and c, of which a is master. All run the old revision unless changed. */
function shardWith(changes: Record<string, Partial<MemberView>>, inSync = 'abc') {
  const members = ['a', 'b', 'c'].map((name) => ({
    name: NAMES[name],
    group: 's',
    revision: 'old',
    ports: {},
    ready: true,
    terminating: false,
    report: { ready: true } as Report,
    ...changes[name],
  }));
  const master = { name: NAMES.a, incarnation: '1', host: 'h', replicationPort: 1, remotingPort: 2 };
  const record = {
    epoch: 1,
    version: 1,
    master,
    inSync: inSync.split('').map((name) => ({ name: NAMES[name], diskId: name })),
  };
  const state: ShardState = { record, writable: true, routedTo: NAMES.a };
  return [{ name: 's', replicas: 3, state: { revision: 'new', available: 3 }, members }, state] as const;
}

test.each([
  { when: 'all are outdated', shard: shardWith({}), next: 'b', reason: 'RollingOut' },
  { when: 'only the master is left', shard: shardWith({ b: NEW, c: NEW }), next: 'a', reason: 'RollingOut' },
  { when: 'all are current', shard: shardWith({ a: NEW, b: NEW, c: NEW }), reason: 'Serving' },
  {
    when: 'one is on its way out',
    shard: shardWith({ b: { terminating: true } }),
    reason: 'WaitingForMembers',
  },
  { when: 'one is catching up', shard: shardWith({ b: NEW }, 'ac'), reason: 'RollingOut' },
  { when: 'one lags', shard: shardWith({ a: NEW, b: NEW, c: NEW }, 'ac'), reason: 'Degraded' },
  {
    when: 'one is out of reach',
    shard: shardWith({ c: { report: undefined, linkFailure: 'ETIMEDOUT' } }),
    reason: 'MemberUnreachable',
  },
  {
    when: 'one has a certificate of an earlier CA',
    shard: shardWith({ c: { report: undefined, linkFailure: 'CERT_SIGNATURE_FAILURE', isUntrusted: true } }),
    next: 'c',
    reason: 'MemberUnreachable',
  },
  {
    when: 'the new spec crashes',
    shard: shardWith({ b: { ...NEW, ...CRASHING } }, 'ac'),
    reason: 'CrashLoopBackOff',
  },
  {
    when: 'a crashing spec is corrected',
    shard: shardWith({ c: CRASHING }, 'ab'),
    next: 'c',
    reason: 'RollingOut',
  },
  {
    when: 'a master of release 0.1 waits for an upgraded member',
    shard: shardWith({ a: OF_0_1, b: NEW, c: OF_0_1 }, 'ac'),
    reason: 'RollingOut',
  },
  {
    when: 'the master refuses members of release 0.1',
    shard: shardWith({ a: NEW, b: { ...OF_0_1, terminating: true }, c: OF_0_1 }, 'a'),
    next: 'c',
    reason: 'RollingOut',
  },
  {
    when: 'the spec asks for release 0.1 too late',
    shard: shardWith({ b: { ...NEW, ...UNREADABLE } }, 'ac'),
    reason: 'CannotRollBack',
  },
  {
    when: 'it does so with no upgraded master left',
    shard: shardWith({ a: { ...NEW, ...UNREADABLE } }, 'a'),
    reason: 'StorageUnreadable',
  },
  {
    when: 'that spec is corrected',
    shard: shardWith({ c: UNREADABLE }, 'ab'),
    next: 'c',
    reason: 'RollingOut',
  },
])('replaces $next and says $reason when $when', ({ shard, next, reason }) => {
  expect(chooseReplacement(...shard)?.name).toBe(NAMES[next]);
  expect(judgeShard(...shard).reason).toBe(reason);
});
