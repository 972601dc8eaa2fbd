import { expect, test } from 'vitest';
import { LABELS } from './objects/metadata.ts';
import { Upgrades } from './upgrades.ts';

function workload(name, version, { available = 1, ...labels } = {}) {
  const own = { [LABELS.instance]: name, [LABELS.component]: 'rpc', [LABELS.managedBy]: 'sluice' };
  const built = { [LABELS.operator]: version, [LABELS.revision]: version, [LABELS.inputs]: '1' };
  return {
    metadata: { name, namespace: 'n', uid: name, generation: 1, labels: { ...own, ...built, ...labels } },
    spec: { replicas: 1 },
    status: { observedGeneration: 1, replicas: 1, updatedReplicas: 1, availableReplicas: available },
  };
}
const stuck = workload('first', 'new', { available: 0, [LABELS.upgrading]: 'true' });
const turnOf = (upgrades, live, wanted) => upgrades.takeTurn(live, wanted, (turn) => Promise.resolve(turn));

test('of workloads that ask at the same moment, one gets the turn, and the next is woken when it is whole', async () => {
  const upgrades = new Upgrades(1, () => []);

  const turns = await Promise.all(
    ['a', 'b'].map((name) => turnOf(upgrades, workload(name, 'old'), workload(name, 'new'))),
  );

  expect(turns).toEqual(['Upgrade', 'Wait']);
  expect(upgrades.nextInLine(stuck, false)).toEqual([]);
  expect(upgrades.nextInLine(workload('a', 'new', { [LABELS.upgrading]: 'true' }), false)).toMatchObject([
    { name: 'b' },
  ]);
});

test.each([
  { what: 'a sound one', live: workload('a', 'old'), wanted: workload('a', 'new'), turn: 'Wait' },
  { what: 'the stuck one', live: stuck, wanted: workload('first', 'new'), turn: 'Upgrade' },
  { what: 'its rollback', live: stuck, wanted: workload('first', 'old'), turn: 'Apply' },
  {
    what: 'a changed spec',
    live: workload('a', 'old'),
    wanted: workload('a', 'new', { [LABELS.inputs]: '2' }),
    turn: 'Apply',
  },
  {
    what: 'a broken one',
    live: workload('a', 'old', { available: 0 }),
    wanted: workload('a', 'new'),
    turn: 'Apply',
  },
  {
    what: 'a pinned one',
    live: workload('a', 'old'),
    wanted: workload('a', 'new', { [LABELS.revision]: 'old' }),
    turn: 'Apply',
  },
])('while an upgrade is stuck, $what gets $turn', async ({ live, wanted, turn }) => {
  expect(await turnOf(new Upgrades(1, () => [stuck]), live, wanted)).toBe(turn);
});
