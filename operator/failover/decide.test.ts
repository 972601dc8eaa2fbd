import { expect, test } from 'vitest';
import { decideShard } from './decide.ts';

const POLICY = { members: ['a', 'b', 'c'], minInSync: 2 };
const disks = (names) => names.map((name) => ({ name, diskId: `disk-${name}` }));
const place = { host: '127.0.0.1', replicationPort: 1, remotingPort: 2 };
const LED_BY_A = {
  epoch: 4,
  version: 9,
  master: { name: 'a', incarnation: 'run-a', ...place },
  inSync: disks(['a', 'b']),
};
const ELECTION = { epoch: 5, version: 10, inSync: disks(['a', 'b']) };

function replica(name, changes = {}) {
  const position = { epoch: 4, version: 9, lastEpoch: 4, endOffset: 100 };
  const state = { role: name === 'a' ? 'Master' : 'Follower', masterLost: false, leaving: false };
  return { ...disks([name])[0], incarnation: `run-${name}`, ...place, ...position, ...state, ...changes };
}
const fenced = (name, changes = {}) => replica(name, { role: 'Fenced', epoch: 5, version: 10, ...changes });

test.each([
  { when: 'no replica has lost it', replicas: [replica('b')], reason: 'MasterUnreachable' },
  {
    when: 'only an outsider has lost it',
    replicas: [replica('b'), replica('c', { masterLost: true })],
    reason: 'MasterUnreachable',
  },
  {
    when: 'an in-sync replica has lost it too',
    replicas: [replica('b', { masterLost: true })],
    reason: 'ElectionStarted',
  },
])('an unreachable master gives $reason when $when', ({ replicas, reason }) => {
  expect(decideShard(LED_BY_A, replicas, POLICY).reason).toBe(reason);
});

test.each([
  { proposal: { epoch: 4, version: 9, inSync: disks(['a', 'b', 'c']) }, kind: 'write' },
  { proposal: { epoch: 4, version: 8, inSync: disks(['a', 'b', 'c']) }, kind: 'steady' },
  { proposal: { epoch: 3, version: 9, inSync: disks(['a', 'b', 'c']) }, kind: 'steady' },
  { proposal: { epoch: 4, version: 9, inSync: disks(['a']) }, kind: 'steady' },
])('a proposal counts only on the present record, and with minInSync members: %j', ({ proposal, kind }) => {
  expect(decideShard(LED_BY_A, [replica('a', { proposal })], POLICY).kind).toBe(kind);
});

test('the longest in-sync log wins, however long an outsider is', () => {
  const replicas = [fenced('a'), fenced('b', { endOffset: 120 }), fenced('c', { endOffset: 500 })];

  expect(decideShard(ELECTION, replicas, POLICY).record.master.name).toBe('b');
});

test('a member that is back with a wiped disk is no candidate', () => {
  const decision = decideShard(ELECTION, [fenced('a', { diskId: 'new' }), fenced('c')], POLICY);

  expect(decision).toMatchObject({ reason: 'NoSafeCandidate', message: expect.stringContaining('a, b') });
});

test('a disk that has seen a newer record blocks an election, and is named', () => {
  const decision = decideShard(ELECTION, [fenced('b'), fenced('c', { epoch: 9 })], POLICY);

  expect(decision).toMatchObject({
    reason: 'NoSafeCandidate',
    message: expect.stringContaining('disk of c'),
  });
});

test('the record remembers the disk of a member that is out of sync, and that the shard was removed', () => {
  const removal = { logOffsets: { s0: 7 } };
  const propose = (record, names) => {
    const proposal = { epoch: 4, version: record.version, inSync: disks(names) };
    return decideShard(
      record,
      [replica('a', { version: record.version, proposal }), replica('b'), replica('c')],
      POLICY,
    ).record;
  };

  const shrunk = propose({ ...LED_BY_A, inSync: disks(['a', 'b', 'c']), removal }, ['a', 'b']);

  expect(shrunk).toMatchObject({ outOfSync: disks(['c']), removal });
  expect(propose(shrunk, ['a', 'b', 'c'])).toMatchObject({ outOfSync: undefined, removal });
});

const UNKNOWN_SET = { ...ELECTION, inSync: [] };
const NO_STATE = { logDefect: 'NoState', lastEpoch: 0 };

test.each([
  { when: 'no log gives a state', a: NO_STATE, b: NO_STATE, c: NO_STATE, master: undefined },
  {
    when: 'one is damaged and one is empty',
    a: { logDefect: 'DamagedTail' },
    b: { lastEpoch: 0 },
    master: undefined,
  },
  { when: 'the longest is damaged', a: { logDefect: 'DamagedTail', endOffset: 200 }, master: 'b' },
  { when: 'one of the longest lacks its start', a: { logDefect: 'MissingStart' }, master: 'b' },
  { when: 'the longest has no state', a: { logDefect: 'NoState', endOffset: 200 }, master: undefined },
])('with no recorded set, the master is $master when $when', (wanted) => {
  const replicas = POLICY.members.map((name) => fenced(name, wanted[name]));

  expect(decideShard(UNKNOWN_SET, replicas, POLICY).record?.master.name).toBe(wanted.master);
});

test('an in-sync log with no state is never elected, and the wait says why', () => {
  const replicas = [fenced('a', { logDefect: 'NoState' }), fenced('b', { diskId: 'new' })];

  expect(decideShard(ELECTION, replicas, POLICY)).toMatchObject({
    reason: 'NoSafeCandidate',
    message: expect.stringContaining('the log of a lacks its oldest segments'),
  });
});

const QUORUM_ELECTION = { ...ELECTION, inSync: disks(['a', 'b', 'c']), quorum: 2 };

test('a disk counts once towards an election, though another member runs on a clone of it', () => {
  const clone = { diskId: 'disk-b' };
  const lost = { masterLost: true };
  const led = { ...LED_BY_A, inSync: QUORUM_ELECTION.inSync, quorum: 2 };

  const watching = decideShard(led, [replica('b', lost), replica('c', { ...clone, ...lost })], POLICY);
  const electing = decideShard(QUORUM_ELECTION, [fenced('b'), fenced('c', clone)], POLICY);
  const choosing = decideShard(
    QUORUM_ELECTION,
    [fenced('a', { endOffset: 120, leaving: true }), fenced('b'), fenced('c', clone)],
    POLICY,
  );

  expect([watching.reason, electing.reason]).toEqual(['MasterUnreachable', 'NoSafeCandidate']);
  expect(choosing.record.master.name).toBe('a');
});

test.each([
  { when: 'two have new disks', b: [fenced('b', { diskId: 'new-b' })], needsPerson: true },
  { when: 'one has a new disk and one may come', b: [], needsPerson: false },
])('an election that lacks disks says whether waiting can help, when $when', ({ b, needsPerson }) => {
  const decision = decideShard(
    QUORUM_ELECTION,
    [fenced('a', { diskId: 'new-a' }), ...b, fenced('c')],
    POLICY,
  );

  expect(decision.reason).toBe('NoSafeCandidate');
  expect(decision.needsPerson ?? false).toBe(needsPerson);
  expect(decision.message).toContain(needsPerson ? 'sluice promote' : 'waiting for the disk of 1 of');
});
