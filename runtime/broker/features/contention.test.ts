import { expect, test } from 'vitest';
import { Contention } from './contention.ts';

const MIB = 2 ** 20;

function setUp() {
  const contention = new Contention(0);
  const standings = (nowMs) => {
    contention.tick(nowMs);
    return ['heavy', 'other'].map((tenant) => contention.standingOf(tenant, nowMs));
  };
  contention.note('heavy', 100 * MIB, 0);
  return { contention, standings };
}

test('a tenant yields while a lighter one is active, and has the shard to itself again a minute later', () => {
  const { contention, standings } = setUp();
  expect(standings(0)[0]).toBe('Alone');

  contention.note('other', 1024, 0);

  expect([4000, 6000, 61_000].map((nowMs) => standings(nowMs)[0])).toEqual(['Yielding', 'Shared', 'Alone']);
});

test('nobody yields to a tenant that has become as heavy', () => {
  const { contention, standings } = setUp();
  contention.note('other', 1024, 0);
  expect(standings(0)).toEqual(['Yielding', 'Shared']);

  contention.note('other', 80 * MIB, 0);

  expect(standings(0)).toEqual(['Shared', 'Shared']);
});
