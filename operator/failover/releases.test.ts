import { expect, test } from 'vitest';
import { decideShard } from './decide.ts';

const NEW = { acceptsQuorum: true };
const OLD = {};
const place = { host: '127.0.0.1', replicationPort: 1, remotingPort: 2 };
const diskOf = (name) => ({ name, diskId: `disk-${name}` });

/** All the members are in sync. One that is `undefined` does not answer. */
function decide(members, minInSync, master?) {
  const names = Object.keys(members);
  const position = { epoch: 5, version: 10, lastEpoch: 4, endOffset: 100, role: 'Fenced' };
  const replicas = names
    .filter((name) => members[name])
    .map((name) => ({ ...diskOf(name), incarnation: name, ...place, ...position, ...members[name] }));
  const record = {
    epoch: 5,
    version: 10,
    inSync: names.map(diskOf),
    master: master && { name: master, incarnation: master, ...place },
  };
  return decideShard(record, replicas, { members: names, minInSync });
}

test.each([
  {
    when: 'the old master dies half-way',
    members: { a: undefined, b: { ...NEW, endOffset: 120 }, c: OLD },
    elected: 'c of b c',
  },
  {
    when: 'the old master restarts before its turn',
    members: { a: NEW, b: NEW, c: OLD },
    elected: 'c of a b c',
  },
  {
    when: 'the old master is replaced last',
    members: { a: { ...OLD, leaving: true }, b: NEW, c: NEW },
    elected: 'b of b c',
  },
  {
    when: 'it hands over to the only new member',
    members: { a: { ...OLD, handover: { to: 'b' } }, b: NEW, c: OLD },
    elected: 'c of a b c',
  },
  {
    when: 'it hands over to one of two new members',
    members: { a: { ...OLD, handover: { to: 'c' } }, b: NEW, c: NEW },
    elected: 'c of b c',
  },
  {
    when: 'the old master of two is replaced',
    members: { a: { ...OLD, leaving: true }, b: NEW },
    elected: 'b of a b',
  },
])('elects $elected when $when', ({ members, elected }) => {
  const { master, inSync } = decide(members, 2).record;

  expect(`${master.name} of ${inSync.map(({ name }) => name).join(' ')}`).toBe(elected);
});

test.each([
  { members: { a: OLD, b: NEW }, minInSync: 2, kind: 'write' },
  { members: { a: OLD, b: NEW, c: OLD }, minInSync: 2, kind: 'write' },
  { members: { a: { ...OLD, leaving: true }, b: NEW }, minInSync: 2, kind: 'steady' },
  { members: { a: OLD, b: NEW }, minInSync: 1, kind: 'steady' },
  { members: { a: OLD, b: NEW, c: NEW }, minInSync: 2, kind: 'steady' },
])('a new master gives way only to an old member that it needs: %j', ({ members, minInSync, kind }) => {
  expect(decide(members, minInSync, 'b').kind).toBe(kind);
});
