// One seeded run: faults and repairs at random under load, and then a check that the shard has healed.
import assert from 'node:assert/strict';
import { PATIENCE_TICKS } from '../../../runtime/broker/replication/protocol.ts';
import type { Process } from './member.ts';
import type { Operator } from './operator.ts';
import { World } from './world.ts';

const STEPS = 1500;
const SHAPES = [
  { members: ['a', 'b', 'c'], minInSync: 2 },
  { members: ['a', 'b'], minInSync: 1 },
  { members: ['a', 'b', 'c'], minInSync: 2 },
  { members: ['a', 'b', 'c', 'd', 'e'], minInSync: 3 },
];
const WRITES = [
  'message',
  'message',
  'message',
  'message',
  'commit',
  'commit',
  'question',
  'question',
  'trim',
] as const;

type Random = ReturnType<typeof seededRandom>;

/** The multiplicative generator of Park and Miller. */
function seededRandom(seed: number) {
  let state = (Math.imul(seed + 1, 0x9e3779b1) >>> 1) % 0x7ffffffe || 1;
  const below = (limit: number) => (state = (state * 48_271) % 0x7fffffff) % limit;
  return { below, pick: <Item>(items: readonly Item[]) => items[below(items.length)]! };
}

function injectFault(world: World, { below, pick }: Random, budget: { wipes: number }) {
  const { members } = world.policy;
  const name = below(2) === 0 ? pick(members) : (world.record?.master?.name ?? pick(members));
  const replica = world.processes.get(name)?.replica;
  const parties = [...members, 'op', 'standby', 'api'];
  const [one, other, operator] = [pick(parties), pick(parties), pick(world.operators)];
  const block = (pattern: string) => world.blocked.push(new RegExp(pattern));
  pick<() => unknown>([
    () => world.kill(name, { silently: below(2) === 0 }),
    () => (world.kill(name), world.start(name)),
    () => below(4) === 0 && members.forEach((member) => (world.kill(member), world.start(member))),
    () => block(`^${one}>${other}$`),
    () => block(`^(${name}>${other}|${other}>${name})$`),
    () => block(`^${one}>|>${one}$`),
    () => block(`^${name}:${pick(['flush', 'fence'])}$`),
    () => block(`^(late|${operator.name})>api$`),
    () => replica && (replica.leaving = true),
    () => replica?.isMaster && (replica.handover = { to: pick(members) }),
    // The promise covers the loss of fewer than minInSync disks.
    () => budget.wipes-- > 0 && world.wipe(name),
    // Worst for a master: its replicas go first.
    () => members.forEach((member) => member !== world.record?.master?.name && world.kill(member)),
    () => below(4) === 0 && world.deleteRecord(),
  ])();
}

function repair(world: World, { below, pick }: Random, name = pick(world.policy.members)) {
  world.blocked.splice(below(world.blocked.length + 1), 1);
  if (world.processes.get(name)?.replica.leaving) world.kill(name);
  if (!world.processes.has(name)) world.start(name);
}

function hasOneCopy({ record, acknowledged }: World) {
  return record?.inSync.length === 1 && acknowledged.at(-1)?.entry.epoch.epoch === record.epoch;
}

function act(world: World, random: Random, budget: { wipes: number }) {
  const roll = random.below(1000);
  const process = world.processes.get(random.pick(world.policy.members));
  const operator = random.pick(world.operators);
  if (hasOneCopy(world) && roll < 20 && budget.wipes-- > 0) world.wipe(world.inSync![0]!);
  else if (roll < 10) injectFault(world, random, budget);
  else if (roll < 30) repair(world, random);
  else if (roll >= 130 && roll < 230) world.send(random.pick(world.policy.members), random.pick(WRITES));
  else if (!actAlone(roll, process, operator)) random.pick(world.steps())?.run();
}

/** Returns whether the roll was for one of these two. */
function actAlone(roll: number, process: Process | undefined, operator: Operator) {
  if (roll < 130) process?.replica.tick();
  else if (roll < 240) process?.reclaim();
  else if (roll < 250 && process && process.durableEnd < process.end) process.flush(process.durableEnd + 1);
  else if (roll < 270 && operator.write && !operator.abandoned)
    [operator.abandoned, operator.write] = [operator.write, undefined];
  else return false;
  return true;
}

/** With the record deleted, disks that never got a record look like wiped ones, so the shard waits for a person. */
function promoteIfAsked(world: World) {
  if (world.inSync?.length !== 0 || world.operators[0]!.waitingFor !== 'NoSafeCandidate') return false;
  const [longest] = [...world.processes.values()].toSorted(
    (one, other) =>
      (other.epochs.at(-1)?.epoch ?? 0) - (one.epochs.at(-1)?.epoch ?? 0) || other.end - one.end,
  );
  longest!.replica.force();
  world.run(3 * PATIENCE_TICKS);
  return true;
}

function checkHealed(world: World) {
  const last = world.send(world.record?.master?.name ?? '');
  world.take(() => undefined);
  world.run(1);
  const statuses = [...world.processes.values()].map(({ replica }) => replica.status());
  assert(
    world.isAcknowledged(last),
    `no service after the faults end (${world.operators[0]!.waitingFor}): ${JSON.stringify([world.record, statuses])}`,
  );
  assert.deepEqual(world.inSync, world.policy.members, 'no service: a member never rejoined');
  for (const { diskId, entries, start } of world.disks.values())
    world.clients.checkHolds(diskId, entries, start);
}

/** Throws if a promise is broken. */
export function simulate(seed: number, checksService = true) {
  const random = seededRandom(seed);
  const { members, minInSync } = SHAPES[seed % SHAPES.length]!;
  const world = new World(members, minInSync);
  const budget = { wipes: minInSync - 1 };
  for (let count = 0; count < STEPS; count++) world.take(() => act(world, random, budget));

  world.blocked = [];
  for (const name of members) repair(world, random, name);
  world.run(5 * PATIENCE_TICKS);
  const forced = Number(promoteIfAsked(world));
  world.clients.checkSomeDiskHolds([...world.disks.values()]);
  if (checksService) checkHealed(world);
  const elections = new Set(world.history.map(({ epoch }) => epoch)).size;
  return {
    acknowledged: world.acknowledged.length,
    settled: world.clients.settled.size,
    elections,
    forced,
    trims: Number(world.disks.get('a')!.start > 0),
  };
}

export function simulateMany(firstSeed: number, runs: number, checksService = true) {
  const totals = { acknowledged: 0, settled: 0, elections: 0, forced: 0, trims: 0 };
  for (let seed = firstSeed; seed < firstSeed + runs; seed++) {
    try {
      for (const [name, count] of Object.entries(simulate(seed, checksService)))
        totals[name as keyof typeof totals] += count;
    } catch (cause) {
      throw new Error(`seed ${seed}: ${(cause as Error).message}`, { cause });
    }
  }
  return totals;
}
