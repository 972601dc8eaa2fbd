import { expect, test } from 'vitest';
import { RoomWaits } from './room-waits.ts';

function setUp() {
  const world = { nowMs: 0, isFull: true, alarm: undefined, ended: [] };
  const after = (_ms, ring) => ((world.alarm = ring), { cancel: () => (world.alarm = undefined) });
  const waits = new RoomWaits({
    clock: { monotonicMs: () => world.nowMs, after },
    isRoomComing: () => world.isFull,
    resume: ({ name }) => world.ended.push(name),
  });
  const hold = (name, hasRoom = false, deadlineMs = Infinity) =>
    waits.hold(
      { name, isWanted: (nowMs) => nowMs < deadlineMs, expire: () => world.ended.push(`${name} expired`) },
      hasRoom,
    );
  const pass = (ms) => {
    const { alarm } = world;
    Object.assign(world, { nowMs: world.nowMs + ms, alarm: undefined });
    alarm?.();
    return world.ended.splice(0);
  };
  return { world, waits, hold, pass };
}

test('sends wait in order, a small one behind a large one too, and one that is given up is not stored', () => {
  const { world, hold, pass } = setUp();
  expect([hold('large'), hold('hasty', true, 100), hold('small', true)]).toEqual([true, true, true]);
  expect(pass(500)).toEqual([]);

  world.isFull = false;

  expect(pass(20)).toEqual(['large', 'hasty expired', 'small']);
  expect(hold('next', true)).toBe(false);
});

test('after a wait in vain, no send waits until one has found room', () => {
  const { hold, pass } = setUp();
  hold('first');
  pass(1000);
  hold('second');

  expect(pass(500)).toEqual(['first', 'second']);
  expect([hold('refused'), hold('fitting', true), hold('waiting')]).toEqual([false, false, true]);
});

test('the end of a term hands the waiting sends on, and stores none', () => {
  const { world, waits, hold, pass } = setUp();
  hold('first');
  hold('second');

  expect(waits.end().map(({ name }) => name)).toEqual(['first', 'second']);
  world.isFull = false;
  expect(pass(20)).toEqual([]);
});
