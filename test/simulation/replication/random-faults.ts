// One seeded run: faults and repairs at random under load, and then a check that the shard has healed.
import assert from 'node:assert/strict';
import { rankForPromotion } from '../../../operator/failover/election.ts';
import { PATIENCE_TICKS } from '../../../runtime/broker/replication/protocol.ts';
import type { Process } from './member.ts';
import type { Operator } from './operator.ts';
import { World } from './world.ts';

const STEPS = 1500;
/** The members and minInSync. The default shape is played most. */
const SHAPES = ['3/2', '2/1', '3/2', '3/1', '5/3', '3/2', '3/3', '4/2', '5/2'];
/** What a run has beside the usual faults. Their number shares no factor with that of the shapes. */
const THEMES = ['usual', 'upgrade', 'Async', 'usual', 'minInSync', 'upgrade', 'lost start'] as const;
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

interface Budget {
  readonly theme: (typeof THEMES)[number];
  /** The promise covers the loss of fewer than minInSync disks. */
  wipes: number;
  lostStarts: number;
  /** minInSync never goes below this. */
  readonly leastInSync: number;
}

type Random = ReturnType<typeof seededRandom>;

/** The multiplicative generator of Park and Miller. */
function seededRandom(seed: number) {
  let state = (Math.imul(seed + 1, 0x9e3779b1) >>> 1) % 0x7ffffffe || 1;
  const below = (limit: number) => (state = (state * 48_271) % 0x7fffffff) % limit;
  return { below, pick: <Item>(items: readonly Item[]) => items[below(items.length)]! };
}

function injectFault(world: World, { below, pick }: Random, budget: Budget) {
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
    () => budget.wipes-- > 0 && world.wipe(name),
    // Worst for a master: its replicas go first.
    () => members.forEach((member) => member !== world.record?.master?.name && world.kill(member)),
    () => below(4) === 0 && world.deleteRecord(),
  ])();
}

function mixReleases(world: World, { below, pick }: Random) {
  const name = pick(world.policy.members);
  const isOld = below(3) === 0;
  const restartAs = (old: boolean) => {
    world.oldMembers[old ? 'add' : 'delete'](name);
    world.kill(name);
    world.start(name);
  };
  // Each part is upgraded and rolled back on its own.
  pick<() => unknown>([
    () => restartAs(isOld),
    () => (pick(world.operators).isOld = isOld),
    () => (world.hasOldCrd = isOld),
    () => world.record?.quorum && (restartAs(true), world.kill(world.record.master?.name ?? '')),
    () => world.blocked.push(new RegExp(`^${name}:flush$`)),
  ])();
}

/** While the whole shard is down, one log loses its start, and perhaps another member its disk. */
function loseStart(world: World, { pick }: Random, budget: Budget) {
  const { members } = world.policy;
  const [name, other] = [pick(members), pick(members)];
  const process = world.processes.get(name);
  if (!process || process.disk.start !== process.start) return;
  const start = Math.min(process.replica.replicatedOffset, process.durableEnd) - 1;
  if (start <= process.start || budget.lostStarts-- <= 0) return;
  world.loseStart(name, start);
  if (other !== name && budget.wipes-- > 0) world.wipe(other);
  for (const member of members) world.kill(member);
  for (const member of members) world.start(member);
}

function injectThemeFault(world: World, random: Random, budget: Budget) {
  const { theme, leastInSync } = budget;
  if (theme === 'upgrade') mixReleases(world, random);
  else if (theme === 'lost start') loseStart(world, random, budget);
  else if (theme === 'minInSync')
    world.policy.minInSync = leastInSync + random.below(world.policy.members.length - leastInSync + 1);
}

/** A trim brings a snapshot, which would hide the loss of a log's start. */
function write(world: World, { pick }: Random, { theme }: Budget) {
  const kind = pick(WRITES);
  world.send(pick(world.policy.members), theme === 'lost start' && kind === 'trim' ? 'message' : kind);
}

function repair(world: World, { below, pick }: Random, name = pick(world.policy.members)) {
  world.blocked.splice(below(world.blocked.length + 1), 1);
  if (world.processes.get(name)?.replica.leaving) world.kill(name);
  if (!world.processes.has(name)) world.start(name);
}

function hasOneCopy({ record, acknowledged }: World) {
  return record?.inSync.length === 1 && acknowledged.at(-1)?.entry.epoch.epoch === record.epoch;
}

function act(world: World, random: Random, budget: Budget) {
  const roll = random.below(1000);
  const process = world.processes.get(random.pick(world.policy.members));
  const operator = random.pick(world.operators);
  if (hasOneCopy(world) && roll < 20 && budget.wipes-- > 0) world.wipe(world.inSync![0]!);
  else if (roll < 8) injectFault(world, random, budget);
  else if (roll < 26) repair(world, random);
  else if (roll < 32) injectThemeFault(world, random, budget);
  else if (roll >= 130 && roll < 230) write(world, random, budget);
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

/**
 * A shard may wait for a person in two cases. With the record deleted, disks that never got a record look like wiped
 * ones. And once `minInSync` disks are damaged, a crash can cost another that was copying a log with no start.
 */
function promoteIfAsked(world: World, { wipes, lostStarts }: Budget) {
  const lostTooMany = wipes <= 0 && lostStarts <= 0 && world.droppedCopies > 0;
  const mayWait = world.inSync?.length === 0 || lostTooMany;
  if (!mayWait || world.operators[0]!.waitingFor !== 'NoSafeCandidate') return false;
  const [best] = rankForPromotion([...world.processes.values()].map(({ replica }) => replica.status()));
  world.processes.get(best!.name)!.replica.force();
  world.run(3 * PATIENCE_TICKS);
  return true;
}

function checkHealed(world: World) {
  const last = world.send(world.record?.master?.name ?? '');
  world.take(() => undefined);
  world.run(1);
  const statuses = [...world.processes.values()].map(({ replica }) => replica.status());
  const facts = `(${world.operators[0]!.waitingFor}): ${JSON.stringify([world.record, statuses])}`;
  assert(world.isAcknowledged(last), `no service after the faults end ${facts}`);
  assert.deepEqual(world.inSync, world.policy.members, `no service: a member never rejoined ${facts}`);
  for (const disk of world.disks.values()) world.clients.checkHolds(disk.diskId, disk);
}

/** With the operators away, each replica in turn is killed or frozen, and writes go on without a tick's delay. */
function checkWithoutOperator(world: World, { below }: Random) {
  const { master, quorum, inSync } = world.record!;
  if (quorum === undefined || quorum === inSync.length || world.oldMembers.size > 0) return 0;
  for (const name of world.policy.members.filter((member) => member !== master!.name)) {
    const isFrozen = below(2) === 0;
    world.blocked = [/op|standby/, ...(isFrozen ? [new RegExp(`^${name}[>:]|>${name}$`)] : [])];
    if (!isFrozen) world.kill(name);
    for (const ticks of [0, PATIENCE_TICKS + 1]) {
      world.run(ticks);
      const entry = world.send(master!.name);
      world.take(() => undefined);
      world.run();
      assert(world.isAcknowledged(entry), `no service without the operator and ${name}`);
    }
    world.blocked = [/op|standby/];
    if (!isFrozen) world.start(name);
    world.run(PATIENCE_TICKS);
  }
  return 1;
}

/** Throws if a promise is broken. */
export function simulate(seed: number, checksService = true) {
  const random = seededRandom(seed);
  const [size, minInSync] = SHAPES[seed % SHAPES.length]!.split('/').map(Number) as [number, number];
  const members = ['a', 'b', 'c', 'd', 'e'].slice(0, size);
  const theme = THEMES[seed % THEMES.length]!;
  const world = new World(members, minInSync, theme === 'Async' ? 'Async' : 'Sync');
  const leastInSync = theme === 'minInSync' ? 1 + random.below(minInSync) : minInSync;
  const budget = { theme, wipes: leastInSync - 1, lostStarts: 1, leastInSync };
  // Most runs begin with a shard that serves, so that their faults fall on a set with a quorum.
  if (random.below(4) > 0) world.run();
  world.isBackfillSlow = seed % 2 === 0;
  for (let count = 0; count < STEPS; count++) world.take(() => act(world, random, budget));

  world.blocked = [];
  world.isBackfillSlow = false;
  for (const name of members) repair(world, random, name);
  world.run(5 * PATIENCE_TICKS);
  const forced = Number(promoteIfAsked(world, budget));
  world.clients.checkSomeDiskHolds([...world.disks.values()]);
  if (checksService) checkHealed(world);
  const unattended = checksService ? checkWithoutOperator(world, random) : 0;
  const elections = new Set(world.history.map(({ epoch }) => epoch)).size;
  return {
    acknowledged: world.acknowledged.length,
    unattended,
    elections,
    forced,
    backfills: world.backfills,
    trims: Number(world.disks.get('a')!.start > 0),
  };
}

export function simulateMany(firstSeed: number, runs: number, checksService = true) {
  const totals = { acknowledged: 0, unattended: 0, elections: 0, forced: 0, backfills: 0, trims: 0 };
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
