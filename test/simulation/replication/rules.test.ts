// The world checks after every step that nothing acknowledged is lost. Each test stages the race that one rule closes.
import { describe, expect, test } from 'vitest';
import { PATIENCE_TICKS } from '../../../runtime/broker/replication/protocol.ts';
import { LONG, block, runningShard, sendAndWait } from './scenario.ts';

/** While a member is of release 0.1, the set has no quorum. */
const WAITING_FOR_ALL = { old: ['c'] };

describe('1. an epoch belongs to one run of one process', () => {
  test('a restarted master has no role until a new election', () => {
    const world = runningShard();
    const { epoch } = world.record;
    block(world, /a:flush/);
    sendAndWait(world, 'a');
    expect(world.disks.get('b').entries.length).toBeGreaterThan(world.disks.get('a').entries.length);

    world.kill('a');
    world.start('a');
    block(world, /op:decide/);
    world.run(LONG);

    expect(world.processes.get('a').replica.isMaster).toBe(false);
    block(world);
    world.run(2);
    expect(world.record.epoch).toBe(epoch + 1);
    expect(sendAndWait(world)).toBe(true);
  });
});

describe('2. record first, then fence', () => {
  test('a shrink that races the election loses', () => {
    const world = runningShard(undefined, undefined, WAITING_FOR_ALL);
    // The standby hears of the master's wish to drop c, and its write is slow.
    world.blocked = [/^(a>c|c>a)$/, /op:decide/, /standby>api/];
    world.run(LONG);
    expect(world.operators[1].write.record.inSync.map(({ name }) => name)).toEqual(['a', 'b']);
    const unacknowledged = world.send('a');
    world.run();

    // The operator reaches only c, which has lost the master.
    world.blocked = [/^(a>c|c>a)$/, /^([ab]>op|op>[ab])$/, /standby>api/, /api>standby/, /op:decide/];
    world.run();
    world.blocked.pop();
    world.run();
    world.blocked = [/^(a>c|c>a)$/, /^([ab]>op|op>[ab])$/, /standby>[ab]$/];
    world.run();

    expect(world.record.epoch).toBe(2);
    expect(
      world.history.filter(({ inSync }) => inSync.length === 2 && !inSync.some(({ name }) => name === 'c')),
    ).toEqual([]);
    expect(world.isAcknowledged(unacknowledged)).toBe(false);
  });

  test('no master is named until the candidates are fenced', () => {
    const world = runningShard();
    block(world, /:fence/);
    world.kill('a');
    world.run(PATIENCE_TICKS);

    expect(world.record.master).toBeUndefined();
    expect(world.operators[0].waitingFor).toBe('Fencing');
  });

  test('an operator that alone has lost the master changes nothing', () => {
    const world = runningShard();
    const { record } = world;
    block(world, /^(a>op|op>a)$/);
    world.run(LONG);

    expect(world.record).toBe(record);
    expect(sendAndWait(world)).toBe(true);
  });
});

describe('3. grow: wait on the replica, then record; shrink: record, then stop waiting', () => {
  test('writes wait for a proposed quorum as well as the recorded one', () => {
    const world = runningShard();
    block(world, /op>a$/);
    world.kill('c');
    world.run();
    block(world, /op>api/);
    world.run();
    expect(world.operators[0].write.record.inSync).toHaveLength(2);
    world.start('c');
    world.run(2);

    block(world, /op>api/, /b:flush/);

    expect(sendAndWait(world)).toBe(false);
  });

  test('with no quorum, writes wait for a dead replica until its removal is recorded', () => {
    const world = runningShard(undefined, undefined, WAITING_FOR_ALL);
    block(world, /op>api/);
    world.kill('c');

    expect(sendAndWait(world, 'a', LONG)).toBe(false);
    block(world);
    world.run();
    expect(world.inSync).toEqual(['a', 'b']);
    expect(world.acknowledged).toHaveLength(2);
  });

  test('a late write cannot admit a replica that has fallen behind since it was proposed', () => {
    const world = runningShard(undefined, undefined, WAITING_FOR_ALL);
    world.kill('c');
    world.run(1);
    world.start('c');
    block(world, /op>api/);
    world.run(2);
    expect(world.operators[0].write.record.inSync).toHaveLength(3);

    world.kill('c');
    expect(sendAndWait(world, 'a', LONG)).toBe(false);
    // The standby forces a new version with the same set, and the late write then conflicts.
    world.blocked = [/op>api/];
    world.run(1);
    expect(world.acknowledged).toHaveLength(2);
    world.blocked = [];
    world.run(1);

    expect(world.inSync).toEqual(['a', 'b']);
  });
});

describe('4. never record fewer than minInSync members', () => {
  test('a master left alone stops taking writes, so losing its disk loses nothing', () => {
    const world = runningShard();
    world.kill('b');
    world.run(1);
    expect(sendAndWait(world)).toBe(true);
    world.kill('c');

    expect(sendAndWait(world, 'a', LONG)).toBe(false);
    expect(world.inSync).toEqual(['a', 'c']);
    world.wipe('a');
    for (const name of ['a', 'b', 'c']) world.start(name);
    world.run(LONG);
    expect(world.record.master.name).toBe('c');
    expect(sendAndWait(world)).toBe(true);
  });
});

describe('5. a new master serves nothing until its epoch record is acknowledged', () => {
  test('it neither takes writes nor shows what it inherited', () => {
    const world = runningShard();
    world.kill('a');
    block(world, /c:flush/);
    world.run(1);
    const { replica } = world.processes.get('b');

    expect(replica).toMatchObject({ isMaster: true, writable: false, commit: 0 });
    block(world);
    world.run();
    expect(replica.writable).toBe(true);
  });

  test('a deposed master that has not heard of it completes no replica round', () => {
    const world = runningShard();
    const round = world.send('a');
    block(world, /^a>|>a$/);
    world.run(LONG);
    expect(sendAndWait(world)).toBe(true);

    block(world, /op>a$/, /^a>op/);
    world.run(LONG);

    expect(world.isAcknowledged(round)).toBe(false);
  });
});

describe('6. the record is kept as long as the volumes', () => {
  test('with no record, the election waits for every disk', () => {
    const world = runningShard();
    world.kill('c');
    world.run(1);
    sendAndWait(world);
    for (const name of ['a', 'b']) world.kill(name);
    world.deleteRecord();
    world.start('c');
    world.run(LONG);

    expect(world.operators[0].waitingFor).toBe('WaitingForDisks');
    for (const name of ['a', 'b']) world.start(name);
    world.run(LONG);
    expect(sendAndWait(world)).toBe(true);
  });

  test('with no in-sync disk left, the shard stays down and says why', () => {
    const world = runningShard();
    world.kill('c');
    world.run(1);
    sendAndWait(world);
    world.wipe('a');
    world.kill('b');
    for (const name of ['a', 'c']) world.start(name);
    world.run(LONG);

    expect(world.record.master).toBeUndefined();
    expect(world.operators[0].waitingFor).toBe('NoSafeCandidate');
  });
});

describe('a stuck disk', () => {
  test.each(['a', 'b'])('of %s leaves the set, and holds up no election', (name) => {
    const world = runningShard();
    block(world, new RegExp(`${name}:(flush|fence)`));

    expect(sendAndWait(world, 'a', 2 * LONG)).toBe(true);

    expect(world.inSync).toEqual(['a', 'b', 'c'].filter((other) => other !== name));
    expect(sendAndWait(world)).toBe(true);
  });

  test('of every member causes no election', () => {
    const world = runningShard();
    block(world, /:flush/);

    sendAndWait(world, 'a', 2 * LONG);

    expect(world.record.epoch).toBe(1);
  });
});

test('a master that hands over stays in the set, under the successor that it named', () => {
  const world = runningShard();

  world.processes.get('a').replica.handover = { to: 'c' };
  world.run(2);

  expect([world.record.master.name, world.inSync, world.record.epoch]).toEqual(['c', ['a', 'b', 'c'], 2]);
});

test('a far-behind replica catches up no faster than its rate, while writes go on', () => {
  const world = runningShard();
  world.kill('c');
  world.run(1);
  world.processes.get('a').append(Array(5_000_000).fill(world.processes.get('a').entries.at(-1)));
  world.processes.get('a').policy.catchUpBytesPerSecond = 400_000;
  world.take(() => undefined);
  world.run();

  world.start('c');
  world.run(4);

  expect(world.processes.get('c').end).toBeLessThan(600_000);
  expect(sendAndWait(world)).toBe(true);
  world.run(50);
  expect(world.inSync).toEqual(['a', 'b', 'c']);
});

test('a replica whose disk is always slow is dropped once, and comes back when it is prompt again', () => {
  const world = runningShard();
  const crawl = () =>
    Array.from({ length: 8 }, (_, tick) => {
      if (tick === 0) world.take(() => world.processes.get('c').flush());
      return sendAndWait(world, 'a', 1);
    });
  block(world, /^c:flush$/);
  crawl();

  expect([crawl(), crawl(), crawl()].flat()).not.toContain(false);
  block(world);
  world.run(LONG);
  expect(world.inSync).toEqual(['a', 'b', 'c']);
});

test('a master that only the operator can reach is replaced, and with all members apart there is one election', () => {
  const world = runningShard();
  block(world, /^(a>[bc]|[bc]>a)$/);
  world.run(LONG);
  expect([world.record.master.name, sendAndWait(world)]).toEqual(['b', true]);
  const { epoch } = world.record;

  block(world, /^[abc]>[abc]$/);
  world.run(10 * LONG);

  expect(world.record.epoch).toBeLessThanOrEqual(epoch + 1);
});
