// Faults that random seeds reach only rarely, each staged on purpose. A run that breaks any promise rejects.
import { expect, test } from 'vitest';
import { PROBE_TOPIC } from './administrator.ts';
import { Client } from './client.ts';
import { UNTRACKED } from './hog.ts';
import { toSend } from './producers.ts';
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

test('an Async master that hands over shows consumers no timer that its successor lacks', async () => {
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

/** Cuts the master off until another serves, and returns a client and the two members' names. */
async function deposeUnnoticed(world, faults) {
  const deposed = world.master.name;
  faults.inject('isolation', world.master, 60_000);
  while (!world.master || world.master.name === deposed) await world.timeline.sleep(100);
  const client = new Client(world, 'staged', 'shop');
  client.turnTo(world.master.name);
  return { client, deposed };
}

const QUIET = {
  ...THREE,
  mode: 'Sync',
  faults: [],
  producers: [],
  groups: [],
  networkMs: 1,
  flushMs: 1,
  restlessness: 0,
};

test('a deposed master does not take the ack of a lease that it knows nothing of', async () => {
  const answers = [];
  const script = async (world, faults) => {
    const { client, deposed } = await deposeUnnoticed(world, faults);
    const name = { group: 'staged', topic: PROBE_TOPIC };
    await client.insist('send', toSend(PROBE_TOPIC, 0, UNTRACKED));
    const { value } = await client.insist('pop', { ...name, maxCount: 1, invisibleMs: 1000, confirms: true });
    client.turnTo(deposed);
    const { answer } = await client.call('settle', {
      ...name,
      queueId: 0,
      offset: 0,
      attempt: value.receipts[0],
      outcome: 'Ack',
    });
    answers.push(answer?.type);
    client.close();
  };

  await simulateMany(0, SEEDS, { mix: QUIET, script });

  expect(answers).toContain('failure');
  expect(answers).not.toContain('result');
});

test('a deposed master does not take the commit of a transaction that it knows nothing of', async () => {
  const answers = [];
  const script = async (world, faults) => {
    const { client, deposed } = await deposeUnnoticed(world, faults);
    client.turnTo(deposed);
    const end = { producerGroup: 'staged', id: 2 ** 40, outcome: 'Commit' };
    answers.push((await client.call('endTransaction', end)).answer?.type);
    client.close();
  };

  await simulateMany(0, SEEDS, { mix: QUIET, script });

  expect(answers).toContain('failure');
  expect(answers).not.toContain('result');
});

test('a pull that comes after a later commit does not move its group back, but a commit does', async () => {
  const offsets = [];
  const script = async (world) => {
    const client = new Client(world, 'staged', 'shop');
    const queue = { group: 'staged', topic: PROBE_TOPIC, queueId: 0 };
    const filter = { language: 'Tag', expression: '*' };
    const pull = { ...queue, offset: 1, holdMs: 0, maxCount: 1, maxBytes: 1024, filter, filterVersion: 0 };
    const committed = async () => (await client.insist('committed', { ...queue, zeroIfYoung: false })).value;
    for (let count = 0; count < 3; count++) await client.insist('send', toSend(PROBE_TOPIC, 0, UNTRACKED));
    await client.insist('commit', { ...queue, offset: 3 });
    await client.insist('pull', { ...pull, commitOffset: 1 });
    offsets.push(await committed());
    await client.insist('commit', { ...queue, offset: 2 });
    offsets.push(await committed());
    client.close();
  };

  await simulateMany(0, 1, { mix: QUIET, script });

  expect(offsets).toEqual([3, 2]);
});

test('the smallest volume gets its room back after moves have split it into many small files', async () => {
  const mix = {
    members: THREE.members,
    minInSync: 2,
    sizeBytes: 1024 * 1024,
    spareDiskBytes: 0,
    maxBodyBytes: 24 * 1024,
    sendGapMs: 40,
    stormMs: 5000,
    faults: ['wipe', 'lostFile', 'rottenRecord', 'fullDisk', 'crashInWrite', 'isolation'],
  };

  const { refusedForSpace, filesRewritten } = await simulateMany(50_130, SEEDS, { mix });

  expect(refusedForSpace).toBeGreaterThan(0);
  expect(filesRewritten).toBeGreaterThan(0);
});
