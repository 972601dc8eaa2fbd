import { expect, test } from 'vitest';
import { NAMES, PopMaster } from '../../../test/support/pop-master.ts';
import { keepToPlan, planReset } from './resets.ts';

test('a group that has popped past its target stays there, and loses the leases that were to be skipped', async () => {
  const master = new PopMaster();
  master.send('poison');
  await master.receive();
  const plan = planReset(master.state, NAMES.group, master.state.topics.get(NAMES.topic), [1]);
  for (const body of ['done', 'running']) master.send(body);
  await master.settle((await master.receive())[0]);

  expect(keepToPlan(master.parts.journal, { ...NAMES, ...plan })).toEqual([]);

  master.pass(2000);
  expect(await master.pop()).toMatchObject([{ body: 'running' }]);
});
