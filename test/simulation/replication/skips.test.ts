// A replica that the master's log has left behind skips to a snapshot, and counts again once it has copied the rest.
import { expect, test } from 'vitest';
import { LONG, block, runningShard, sendAndWait } from './scenario.ts';

/** Returns a shard in which c has skipped, and has yet to copy what it skipped. */
function skippingShard() {
  const world = runningShard();
  const before = world.processes.get('c').replica.status();
  world.kill('c');
  for (const kind of ['message', 'message', 'message', 'trim']) sendAndWait(world, 'a', 0, kind);
  world.processes.get('a').reclaim();
  block(world, /c:backfill/);
  world.start('c');
  world.run(LONG);
  return { world, before };
}

test('a replica that has skipped takes the log, but makes no quorum until it is whole', () => {
  const { world, before } = skippingShard();
  const { lastEpoch, endOffset } = before;
  expect(world.processes.get('c').end).toBe(world.processes.get('a').end);
  expect(world.processes.get('c').replica.status()).toMatchObject({
    logDefect: 'Incomplete',
    lastEpoch,
    endOffset,
  });
  expect(world.inSync).toEqual(['a', 'b']);

  world.kill('b');
  expect(sendAndWait(world, 'a', LONG)).toBe(false);

  block(world);
  world.run(LONG);
  expect(sendAndWait(world, 'a')).toBe(true);
  expect(world.inSync).toEqual(['a', 'c']);
});

test('a skip outlasts a restart of the replica and a change of master', () => {
  const { world } = skippingShard();

  for (const name of ['c', 'a']) {
    world.kill(name);
    world.start(name);
    world.run(LONG);
  }

  expect(world.record.master.name).not.toBe('c');
  expect(world.inSync).toEqual(['a', 'b']);
  block(world);
  world.run(LONG);
  expect(world.inSync).toEqual(['a', 'b', 'c']);
});
