import { describe, expect, test } from 'vitest';
import { toSpec } from '../../../operator/api/shard-spec.ts';
import { LONG, block, restart, runningShard, sendAndWait } from './scenario.ts';

const FIVE = ['a', 'b', 'c', 'd', 'e'];
const replicaOf = (world, name) => world.processes.get(name).replica;
const waitingFor = (world) => world.operators[0].waitingFor;

/** The last acknowledged message is on `a` and `b`, and not on `c`, which is still in the recorded set. */
function shardWhereCLags() {
  const world = runningShard();
  block(world, /^a>c$/);
  expect(sendAndWait(world)).toBe(true);
  return world;
}

describe('a write waits for a quorum', () => {
  test.each(['a', 'b', 'c'])('and not for the disk of %s', (name) => {
    const world = runningShard();
    block(world, new RegExp(`${name}:flush`));

    expect(sendAndWait(world)).toBe(true);
  });

  test('so replicas restart in turn at no cost while the operator is away', () => {
    const world = runningShard();
    block(world, /op/);

    for (const name of ['c', 'b', 'c']) {
      world.kill(name);
      expect(sendAndWait(world)).toBe(true);
      world.run(LONG);
      expect(sendAndWait(world)).toBe(true);
      world.start(name);
      world.run(3);
    }
  });

  test('of two where minInSync is 1, so that either of two members can take over alone', () => {
    const world = runningShard(['a', 'b'], 1);
    world.kill('a');
    world.run(1);

    expect([world.inSync, sendAndWait(world)]).toEqual([['b'], true]);
  });

  test('that follows minInSync at once, and is recorded when enough disks have caught up', () => {
    const world = shardWhereCLags();
    world.policy.minInSync = 3;
    world.run();

    expect([sendAndWait(world), world.record.quorum]).toEqual([false, 2]);
    block(world);
    world.run(1);
    expect([sendAndWait(world), world.record.quorum]).toEqual([true, 3]);
  });

  test("but the replicas do not get further ahead of the master's disk than its memory allows", () => {
    const world = runningShard();
    const master = world.processes.get('a');
    block(world, /^a:flush$/, /op/);
    const { commit } = master.replica;
    // Only the positions count here, so the master is told of acknowledgements for bytes that do not exist.
    world.kill('b', { silently: true });
    world.kill('c', { silently: true });
    for (const [link, name] of [
      [101, 'b'],
      [102, 'c'],
    ]) {
      const { epochs, start, end } = master;
      const { diskId } = world.disks.get(name);
      master.receive(link, { type: 'hello', record: world.record, name, diskId, epochs, start, end });
      master.receive(link, { type: 'ack', offset: 17 * 2 ** 20 });
    }

    expect(master.replica.commit).toBe(commit);
  });
});

describe('a master that waits for the operator to drop a replica', () => {
  test.each([
    { shard: 'two members', members: ['a', 'b'], minInSync: 1, old: [], lost: ['b'] },
    { shard: 'three members', members: undefined, minInSync: 1, old: [], lost: ['b', 'c'] },
    { shard: 'a member of release 0.1', members: undefined, minInSync: 2, old: ['b'], lost: ['c'] },
  ])(
    'holds writes for a moment, and then is not writable, with $shard',
    ({ members, minInSync, old, lost }) => {
      const world = runningShard(members, minInSync, { old });
      block(world, /op/);
      for (const name of lost) world.kill(name);
      world.run(1);
      expect([replicaOf(world, 'a').writable, sendAndWait(world)]).toEqual([true, false]);

      world.run(LONG);

      expect(replicaOf(world, 'a').writable).toBe(false);
      block(world);
      world.run();
      expect(sendAndWait(world)).toBe(true);
    },
  );
});

describe('an election fences a disk of every quorum', () => {
  test('so a lagging member waits for one that has the write, whatever else answers', () => {
    const world = shardWhereCLags();
    world.kill('b');
    world.wipe('a');
    world.start('a');
    world.run(LONG);

    expect([world.record.master, waitingFor(world)]).toEqual([undefined, 'NoSafeCandidate']);
    block(world);
    world.start('b');
    world.run(LONG);
    expect([world.record.master.name, sendAndWait(world)]).toEqual(['b', true]);
  });

  test('which is four of five with a minInSync of 2', () => {
    const world = runningShard(FIVE, 2);
    world.kill('a');
    world.kill('b');
    world.run(LONG);

    expect(waitingFor(world)).toBe('MasterUnreachable');
    world.start('b');
    world.run(LONG);
    expect(sendAndWait(world)).toBe(true);
  });

  test('and passes over a successor that lacks the write', () => {
    const world = shardWhereCLags();
    expect(replicaOf(world, 'a').isDrainedTo('c')).toBe(false);

    replicaOf(world, 'a').handover = { to: 'c' };
    world.run(1);

    expect(world.record.master.name).toBe('b');
  });

  test('but takes a drained successor, though the master writes on and the other replica is faster', () => {
    const world = runningShard();
    expect(replicaOf(world, 'a').isDrainedTo('c')).toBe(true);
    replicaOf(world, 'a').handover = { to: 'c' };
    block(world, /^a>c$/, /op/);
    sendAndWait(world);

    block(world, /^a>c$/);
    world.run(1);

    expect(world.record.master.name).toBe('c');
  });

  test('again if its master dies before the set has caught up', () => {
    const world = shardWhereCLags();
    world.kill('a', { silently: true });
    block(world, /^[ab]>c$/);
    world.run(LONG);
    expect(world.record.master.name).toBe('b');

    world.wipe('b');
    world.start('b');
    world.run(LONG);

    expect(world.record.master).toBeUndefined();
    block(world);
    world.start('a');
    world.run(LONG);
    expect([world.record.master.name, sendAndWait(world)]).toEqual(['a', true]);
  });
});

test('trims free the disk beside a recorded member that is away, which then copies what is left', () => {
  const world = runningShard();
  block(world, /op/);
  world.kill('c');
  for (const kind of ['message', 'message', 'trim']) sendAndWait(world, 'a', 0, kind);

  world.processes.get('a').reclaim();

  expect(world.disks.get('a').start).toBeGreaterThan(world.disks.get('c').entries.length);
  world.start('c');
  world.run(LONG);
  world.kill('b');
  expect(sendAndWait(world)).toBe(true);
});

test('a member takes no record from a follower that meant to dial another', () => {
  const world = runningShard();
  const { record } = world;
  const stray = { ...record, epoch: 9, master: { ...record.master, name: 'of another shard' } };
  const hello = { type: 'hello', record: stray, name: 'x', diskId: 'x', epochs: [], start: 0, end: 0 };

  replicaOf(world, 'a').receive(99, hello);

  expect([replicaOf(world, 'a').record, sendAndWait(world)]).toEqual([record, true]);
});

test('in Async mode a write needs one disk, and a drained handover loses none', () => {
  const world = runningShard(undefined, undefined, { mode: 'Async' });
  block(world, /^a>[bc]$/);
  expect([sendAndWait(world), replicaOf(world, 'a').isDrainedTo('b')]).toEqual([true, false]);
  const { entry } = world.acknowledged.at(-1);

  replicaOf(world, 'a').isDraining = true;
  expect(sendAndWait(world)).toBe(false);
  block(world, /^a>c$/);
  world.run();
  expect(replicaOf(world, 'a').isDrainedTo('b')).toBe(true);
  replicaOf(world, 'a').handover = { to: 'b' };
  world.run(1);

  expect(world.record.master.name).toBe('b');
  expect(world.processes.get('b').entries).toContain(entry);
});

describe('a log that has lost its start', () => {
  function shardWithOneWholeLog() {
    const world = runningShard();
    world.kill('c');
    world.loseStart('a', 1);
    world.wipe('b');
    return world;
  }

  test('is not elected while a whole one may come', () => {
    const world = shardWithOneWholeLog();
    for (const name of ['a', 'b']) world.start(name);
    world.run(LONG);

    expect(world.record.master).toBeUndefined();
    world.start('c');
    world.run(LONG);
    expect([world.record.master.name, sendAndWait(world)]).toEqual(['c', true]);
  });

  test('is elected as a last resort, and its copies then get a state', () => {
    const world = shardWithOneWholeLog();
    world.loseStart('c', 1);
    for (const name of ['a', 'b', 'c']) world.start(name);
    world.run(LONG);
    world.kill(world.record.master.name);
    world.run(LONG);

    expect([world.record.master.name, sendAndWait(world)]).toEqual(['b', true]);
  });
});

describe('beside release 0.1', () => {
  test('writes wait for every member until the last one is upgraded', () => {
    const world = runningShard(undefined, undefined, { old: ['a', 'b', 'c'] });

    for (const name of ['c', 'b', 'a']) {
      expect(world.record.quorum).toBeUndefined();
      restart(world, name);
      world.run(LONG);
    }

    expect([world.record.quorum, sendAndWait(world)]).toEqual([2, true]);
  });

  test('an old operator finds no set that it could elect a lagging member from', () => {
    const world = shardWhereCLags();
    expect(toSpec(world.record).inSync).toEqual([]);
    world.operators[0].isOld = true;
    world.kill('b');
    world.wipe('a');
    world.start('a');
    world.run(LONG);

    expect([world.record.master, waitingFor(world)]).toEqual([undefined, 'WaitingForDisks']);
  });

  test('an old operator is given a set that every member holds, and can then fail over', () => {
    const world = runningShard();
    world.operators[0].isOld = true;
    replicaOf(world, 'a').assign(world.operators[0].record);
    world.run(1);

    expect([world.inSync, world.record.quorum]).toEqual([['a', 'b', 'c'], undefined]);
    world.kill('a');
    world.run(1);
    expect(sendAndWait(world)).toBe(true);
  });

  test('an old CRD prunes the quorum once, and the shard goes on without one', () => {
    const world = runningShard(undefined, undefined, { old: ['c'] });
    world.hasOldCrd = true;
    restart(world, 'c');
    world.run(LONG);

    expect(world.history.filter(({ inSync, master }) => master && inSync.length === 0)).toHaveLength(1);
    expect([world.inSync, world.record.quorum, sendAndWait(world)]).toEqual([
      ['a', 'b', 'c'],
      undefined,
      true,
    ]);
  });

  test('an old master is not told that a lagging member is in sync', () => {
    const world = shardWhereCLags();
    world.kill('a', { silently: true });
    block(world, /^[ab]>c$/);
    restart(world, 'b', { isOld: true });
    world.run(LONG);

    expect([world.record.master.name, world.inSync]).toEqual(['b', []]);
  });
});
