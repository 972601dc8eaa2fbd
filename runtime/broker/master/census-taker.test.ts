import { expect, test } from 'vitest';
import { NAMES, PopMaster } from '../../../test/support/pop-master.ts';
import { DEFAULT_GROUP_SETTINGS } from '../model/shard-state.ts';
import { CensusTaker } from './census-taker.ts';
import { Tally } from './tally.ts';

/** The message at each queue offset was stored that many seconds after the start, which was 1,000 s ago. */
function takerOn(master: PopMaster) {
  const startMs = master.now.wallMs - 1_000_000;
  const disk = { reads: 0, isStuck: false };
  const storedAtMs = (_queue, offset: number) =>
    disk.isStuck ? new Promise(() => undefined) : Promise.resolve((disk.reads++, startMs + offset * 1000));
  const after = (ms: number, work: () => void) => ({ cancel: clearTimeout.bind(null, setTimeout(work, ms)) });
  const taker = new CensusTaker({
    store: { state: master.state, reader: { storedAtMs } },
    clock: { ...master.parts.clock, soon: setImmediate, after },
    replica: master.replica,
    rates: { takeTally: () => new Tally() },
    settings: () => ({ auth: {} }),
  } as never);
  const take = async () =>
    Object.fromEntries(
      (await taker.take(new Map()))!.subscriptions.map(({ names, values }) => [names[0], values]),
    );
  return { taker, disk, take };
}

function addGroup(master: PopMaster, group: string, offset: number, mode = 'Shared') {
  master.record({ kind: 'group', name: group, settings: DEFAULT_GROUP_SETTINGS });
  master.record({ kind: 'subscription', group, topic: NAMES.topic, mode, offsets: { 0: offset } });
}

test('a popping group is behind by what it has not acknowledged, and the oldest of that gives the age', async () => {
  const master = new PopMaster();
  const { taker, take } = takerOn(master);
  for (let sent = 0; sent < 6; sent++) master.send('x');
  const [first, , third, fourth] = await master.receive({ maxCount: 4 });
  for (const message of [first, third, fourth]) await master.settle(message);
  master.state.groups.get(NAMES.group)!.members.add('pod');

  expect(await take()).toMatchObject({ workers: { lag: 3, ageSeconds: 999 } });
  expect(taker.lagsOf([{ ...NAMES, clientId: 'pod' }])).toEqual([{ arrived: 6, unconsumed: 3, waiting: 2 }]);
});

test('expired messages and dropped subscriptions are no lag', async () => {
  const master = new PopMaster();
  for (let sent = 0; sent < 6; sent++) master.send('x');
  addGroup(master, 'late', 1);
  addGroup(master, 'gone', 0, 'Dropped');
  master.state.topics.get(NAMES.topic)!.queues[0]!.first = 4;

  expect(await takerOn(master).take()).toEqual({ late: { delivered: 0, lag: 2, ageSeconds: 996 } });
});

test('thousands of groups take turns at the disk, and one that stands still ages with no read', async () => {
  const master = new PopMaster();
  const { disk, take } = takerOn(master);
  master.state.topics.get(NAMES.topic)!.queues[0]!.length = 2000;
  for (let at = 1199; at >= 0; at--) addGroup(master, `g${at}`, at);

  const first = await take();
  expect([disk.reads, Object.keys(first).length, first.g0.lag]).toEqual([512, 1001, 2000]);

  await take();
  await take();
  master.pass(5000);
  expect([(await take()).g0.ageSeconds, disk.reads]).toEqual([1005, 1200]);
});

test('a stuck disk leaves out only the ages', async () => {
  const master = new PopMaster();
  const { disk, take } = takerOn(master);
  master.send('x');
  addGroup(master, 'late', 0);
  disk.isStuck = true;

  expect(await take()).toEqual({ late: { delivered: 0, lag: 1, ageSeconds: undefined } });
});
