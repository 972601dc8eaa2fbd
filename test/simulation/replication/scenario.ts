// What the scenarios share. The world checks after every step that nothing acknowledged is lost.
import { expect } from 'vitest';
import { PATIENCE_TICKS } from '../../../runtime/broker/replication/protocol.ts';
import { World } from './world.ts';

export const LONG = 3 * PATIENCE_TICKS;

/** A shard whose master is `a`, with one acknowledged message. The standby operator is away. */
export function runningShard(members?, minInSync?, { mode = 'Sync' as 'Sync' | 'Async', old = [] } = {}) {
  const world = new World(members, minInSync, mode);
  for (const name of old) restart(world, name, { isOld: true });
  world.run(2);
  block(world);
  expect(world.record.master.name).toBe('a');
  expect(sendAndWait(world, 'a')).toBe(true);
  return world;
}

export function restart(world, name, { isOld = false } = {}) {
  world.oldMembers[isOld ? 'add' : 'delete'](name);
  world.kill(name);
  world.start(name);
}

export function block(world, ...patterns) {
  world.blocked = [/standby/, ...patterns];
}

export function sendAndWait(world, name = world.record.master.name, ticks = 0, kind?) {
  const entry = world.send(name, kind);
  world.take(() => undefined);
  world.run(ticks);
  return world.isAcknowledged(entry);
}
