import { pino } from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import type { ShardRecord } from '../../runtime/control/shard.ts';
import type { StoredShard } from '../platform/platform.ts';
import type { Observation } from './decide.ts';
import { ShardDriver, type ShardPort } from './driver.ts';

const disks = ['a', 'b', 'c'].map((name) => ({ name, diskId: name }));
const place = { host: 'h', replicationPort: 1, remotingPort: 2 };

/** Master a has just gone. The store is in memory, so that its faults can be staged. */
function stage(faults: (store: Pick<ShardPort, 'write' | 'route'>) => Partial<ShardPort>) {
  const first = { epoch: 1, version: 1, master: { name: 'a', incarnation: 'a', ...place }, inSync: disks };
  const world = { stored: { record: first, revision: '1' } as StoredShard, published: [] as ShardRecord[] };
  const history: ShardRecord[] = [first];
  let replicas = disks.slice(1).map((disk): Observation => ({
    ...disk,
    ...place,
    incarnation: disk.name,
    epoch: 1,
    version: 1,
    role: 'Follower',
    lastEpoch: 1,
    endOffset: 10,
    masterLost: true,
    writable: false,
    leaving: false,
  }));
  const store: Pick<ShardPort, 'write' | 'route'> = {
    write: async (record, replaces) => {
      if (replaces !== world.stored.revision) throw new Error('conflict');
      history.push(record);
      return (world.stored = { record, revision: String(history.length) });
    },
    route: async () => undefined,
  };
  const driver: ShardDriver = new ShardDriver(
    {
      policy: () => ({ members: ['a', 'b', 'c'], minInSync: 2 }),
      observe: () => replicas,
      read: async () => world.stored,
      publish: (record) => {
        world.published.push(record);
        if (record.master) return;
        replicas = replicas.map((it) => ({
          ...it,
          role: 'Fenced',
          epoch: record.epoch,
          version: record.version,
        }));
      },
      recordEvent: () => undefined,
      changed: () => undefined,
      ...store,
      ...faults(store),
    },
    pino({ enabled: false }),
  );
  onTestFinished(() => driver.stop());
  driver.evaluate();
  return { driver, world, history };
}

test('writes whose answers are lost are read back, and lead to one election', async () => {
  const { driver, history } = stage((store) => ({
    write: async (record, replaces) => {
      await store.write(record, replaces);
      throw new Error('timed out');
    },
  }));

  await expect.poll(() => driver.state.record?.master?.name, { timeout: 30_000 }).toBe('b');
  expect(history.map(({ epoch, master }) => [epoch, master?.name])).toEqual([
    [1, 'a'],
    [2, undefined],
    [2, 'b'],
  ]);
});

test('members hear of no record that was not stored', async () => {
  const { driver, world } = stage(() => ({ write: () => Promise.reject(new Error('the API is away')) }));

  await expect.poll(() => driver.state.failure, { timeout: 30_000 }).toBe('the API is away');
  expect(new Set(world.published.map(({ epoch }) => epoch))).toEqual(new Set([1]));
});

test('during an election the address leads to a survivor', async () => {
  const { driver } = stage((store) => ({
    write: (record, replaces) =>
      record.master ? Promise.reject(new Error('not yet')) : store.write(record, replaces),
  }));

  await expect
    .poll(() => driver.state, { timeout: 30_000 })
    .toMatchObject({ failure: 'not yet', routedTo: 'b' });
});

test('a route that cannot be written holds up no election', async () => {
  const { driver } = stage(() => ({ route: () => Promise.reject(new Error('no Service')) }));

  await expect
    .poll(() => driver.state, { timeout: 30_000 })
    .toMatchObject({ record: { master: { name: 'b' } }, failure: 'no Service' });
});

test('a standby leaves an election to the leader, and makes it when the leader does not', async () => {
  const { driver, history } = stage(() => ({ isStandby: () => true }));
  await new Promise(setImmediate);
  expect(history).toHaveLength(1);

  await expect.poll(() => driver.state.record?.master?.name).toBe('b');
});
