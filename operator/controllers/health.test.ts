import { expect, test } from 'vitest';
import { judgeServers, judgeShard, worstOf } from './health.ts';
import { takesSends } from './shard-writes.ts';
import { ready, reconciling, stalled } from './verdict.ts';

const NAMES = ['s-0', 's-1'];
const record = { master: { name: 's-1' }, inSync: NAMES.map((name) => ({ name })) };
const serving = { record, writable: true, routedTo: 's-1' };

function groupOf(reasons, revision = 'now') {
  const members = NAMES.map((name) => ({
    name,
    revision,
    ready: true,
    report: { ready: true, problem: reasons[name] && { reason: reasons[name], message: 'trouble' } },
  }));
  return { name: 's', replicas: 2, state: { revision: 'now', available: 2 }, members };
}

function judge(reasons, shard = serving, revision = 'now') {
  const group = groupOf(reasons, revision);
  return { ...judgeShard(group, shard), writable: takesSends(shard, group.members) };
}

test.each([
  [{ 's-0': 'ReloadFailed' }, 's-0: trouble (2 still serving)'],
  [{ 's-0': 'Errored' }, 's-0: trouble (1 still serving)'],
  [{ 's-0': 'Errored', 's-1': 'Errored' }, 's-0: trouble'],
])('a server whose workers keep crashing is not counted as serving: %o', (reasons, message) => {
  expect(judgeServers(groupOf(reasons)).message).toBe(message);
});

test.each(['StorageFull', 'StorageStuck'])(
  'a master with %s takes no sends, whatever else is going on',
  (reason) => {
    const expected = { ...stalled(reason, 's-1: trouble'), writable: false };

    expect(judge({ 's-1': reason })).toEqual(expected);
    expect(judge({ 's-0': 'StorageDamaged', 's-1': reason })).toEqual(expected);
    expect(judge({ 's-1': reason }, serving, 'earlier')).toEqual(expected);
  },
);

test("a replica's fault is told with what the shard does meanwhile", () => {
  expect(judge({ 's-0': 'StorageStuck' })).toMatchObject({
    message: 's-0: trouble (s is still taking writes)',
    writable: true,
  });
  expect(judge({ 's-0': 'StorageStuck' }, { ...serving, writable: false })).toMatchObject({
    reason: 'StorageStuck',
    message: 's-0: trouble; s takes no writes: s-1 has too few replicas in sync',
    writable: false,
  });
});

test('a shard whose address leads elsewhere is not writable', () => {
  expect(judge({}, { ...serving, routedTo: 's-0' })).toMatchObject({ reason: 'Routing', writable: false });
});

test('a shard that takes writes before its pods are marked ready does not say that it has no members', () => {
  const members = NAMES.map((name) => ({ name, revision: 'now', ready: false }));
  const group = { name: 's', replicas: 2, state: { revision: 'now', available: 0 }, members };

  expect(judgeShard(group, serving).message).toBe(
    's takes writes; waiting for 2 of 2 members to be reported ready',
  );
});

test('one fault does not hide another', () => {
  expect(
    worstOf([ready('Serving', 'fine'), reconciling('Electing', 'down'), stalled('InvalidSecret', 'bad')]),
  ).toEqual(stalled('InvalidSecret', 'bad; down'));
});

test.each([
  { needsPerson: true, phase: 'Stalled' },
  { needsPerson: undefined, phase: 'Reconciling' },
])('an election that lacks disks is $phase where needsPerson is $needsPerson', ({ needsPerson, phase }) => {
  const waiting = { kind: 'wait', reason: 'NoSafeCandidate', message: 'too few disks', needsPerson };

  expect(judge({}, { record: { inSync: record.inSync }, writable: false, waiting }).phase).toBe(phase);
});
