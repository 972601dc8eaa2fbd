// Faults that random seeds have found, each staged on purpose. A run that breaks any promise rejects.
import { expect, test } from 'vitest';
import { simulateMany } from './simulate.ts';

const SEEDS = 10;
const THREE = { members: ['a', 'b', 'c'], minInSync: 2, remakes: false, hasHog: false };

test("a replica that is elected soon after the shard's start goes on with the shard's time", async () => {
  const mix = {
    ...THREE,
    mode: 'Sync',
    faults: ['clockJump'],
    producers: ['timer'],
    sendGapMs: 20,
    networkMs: 1,
    flushMs: 5,
  };
  const script = async ({ machines, timeline }, faults) => {
    await timeline.sleep(100);
    for (const machine of machines) machine.clockErrorMs = 3_600_000;
    faults.inject('handover');
    await timeline.sleep(1000);
    for (const machine of machines) machine.clockErrorMs = 0;
  };

  const { handovers, timersFired } = await simulateMany(0, SEEDS, { mix, script });

  expect(handovers).toBeGreaterThan(0);
  expect(timersFired).toBeGreaterThan(0);
});

test('an Async master that hands over shows consumers no timer that its heir lacks', async () => {
  const mix = {
    ...THREE,
    mode: 'Async',
    faults: [],
    producers: ['timer'],
    groups: ['pull'],
    sendGapMs: 10,
    networkMs: 20,
    flushMs: 1,
    maxBodyBytes: 8,
  };
  const script = async (world, faults) => {
    const { timeline, network, master, machines } = world;
    await timeline.sleep(1000);
    faults.inject('absentOperator', master, 500);
    faults.inject('handover');
    await timeline.sleep(100);
    for (const { name } of machines) network.cut(master.name, name);
    await timeline.sleep(1000);
    for (const { name } of machines) network.mend(master.name, name);
  };

  const { handovers, asyncLosses } = await simulateMany(0, SEEDS, { mix, script });

  expect(handovers).toBeGreaterThan(0);
  expect(asyncLosses).toBe(0);
});
