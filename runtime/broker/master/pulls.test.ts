import { expect, onTestFinished, test, vi } from 'vitest';
import { messageWith } from '../../../test/support/memory-journal.ts';
import { UNLIMITED, CALL } from '../../../test/support/pop-master.ts';
import { newFolder, openShard } from '../../../test/support/stored-shard.ts';
import { StageTimes } from '../../metrics/stages.ts';
import { processClock } from '../../scheduler/clock.ts';
import { Scheduler } from '../../scheduler/scheduler.ts';
import { classifierBeside, toSelector } from '../filter/selectors.ts';
import { toRecord } from '../model/message-record.ts';
import { ENVELOPE_BYTES, RecordType } from '../model/record.ts';
import { DEFAULT_GROUP_SETTINGS } from '../model/shard-state.ts';
import { withQueues } from '../model/topic-settings.ts';
import { BrokerCall } from './broker-call.ts';
import { Connections } from './connections.ts';
import { HeldPulls } from './held-pulls.ts';
import { TermEndedError } from './log-journal.ts';
import { Pulls } from './pulls.ts';
import { Rates } from './rates.ts';

const NAMES = { group: 'tills', topic: 'orders' };
const SCHEDULER = { type: 'Simple', queueType: 'Fifo', readRatio: 0, scanRatio: 0, maxQueueBytes: 2 ** 20 };
const clock = {
  ...processClock,
  now: () => ({ wallMs: Date.now(), monotonicMs: performance.now() }),
  soon: (work) => void setImmediate(() => work()),
};
const tagged = (expression: string) => toSelector({ language: 'Tag', expression });

/** Stores 32 messages with the tag `placed`, and pulls them with real calls and real credit. */
async function setUp(classifier?) {
  const shard = await openShard(await newFolder());
  onTestFinished(() => shard[Symbol.asyncDispose]());
  const { store, journal } = shard;
  shard.addTopic('orders');
  for (let count = 0; count < 32; count++) shard.send('orders', 0, 'x'.repeat(1024), { TAGS: 'placed' });
  await shard.apply();
  vi.spyOn(journal, 'acknowledged').mockImplementation(shard.apply);

  const rates = new Rates(clock as never);
  const groups = { classifierForPull: () => classifier };
  const offsets = { activity: () => ({}) };
  const pulls = new Pulls({ journal, store, clock, rates, groups, offsets } as never);
  onTestFinished(() => pulls.end());
  const connection = new Connections({ clock, deliveryBytes: 2 ** 24, reply() {} } as never).of(0, 1);
  const host = {
    scheduler: new Scheduler(SCHEDULER as never, 4, new StageTimes()),
    clock,
    admission: UNLIMITED,
  };
  const pull = (offset: number, more = {}, peer?) => {
    const operation = {
      type: 'pull',
      ...NAMES,
      queueId: 0,
      offset,
      maxCount: 32,
      maxBytes: 2 ** 18,
      ...more,
    };
    const request = { operation, bytes: 0 };
    const call = new BrokerCall(host as never, connection, request as never, { deadlineMs: Infinity, peer });
    return pulls.pull(operation as never, Object.assign(call, { access: CALL.access }));
  };
  const counted = () => [rates.allDelivered.total, rates.of(NAMES.topic, NAMES.group).minute.sum];
  return { shard, pulls, pull, connection, counted };
}

test('a pull that is handed back counts only what the core then delivers', async () => {
  const { pull, counted } = await setUp();
  expect(await pull(0, { offer: 'Written' })).toHaveProperty('located');

  await pull(0, { handedBackCount: 32, maxCount: 5 });

  expect(counted()).toEqual([5, 5]);
});

test('a master takes back nothing that another has counted', async () => {
  const { pull, counted } = await setUp();

  await pull(0, { handedBackCount: 32, maxCount: 5 });
  await pull(0, { handedBackCount: 32, maxCount: 5 }, { isClosed: false });

  expect(counted()).toEqual([10, 10]);
});

test("a pull that waits behind another member's message holds no credit", async () => {
  const { pull, pulls, connection } = await setUp(classifierBeside(tagged('paid'), [tagged('placed')]));
  const holds = vi.spyOn(HeldPulls.prototype, 'hold');
  onTestFinished(() => holds.mockRestore());

  const pulled = pull(0, { holdMs: 15_000 });
  await expect.poll(() => holds.mock.calls.length).toBe(1);

  expect(connection.credit.heldBytes).toBe(0);
  pulls.end();
  expect(await pulled).toMatchObject({ status: 'AtEnd', nextOffset: 0 });
});

test.each([
  {
    change: { kind: 'group', name: 'tills', settings: { ...DEFAULT_GROUP_SETTINGS, canConsume: false } },
    error: 'has stopped the group',
  },
  {
    change: { kind: 'topic', name: 'orders', settings: { ...withQueues(1), isReadable: false } },
    error: 'is closed to consumers',
  },
])('a held pull gets no message once its $change.kind is closed', async ({ change, error }) => {
  const { shard, pull, pulls } = await setUp();
  const pulled = pull(32, { holdMs: 15_000 });

  shard.journal.record(change as never);
  shard.send('orders', 0, 'late');
  await shard.apply();
  pulls.wake([shard.queueOf('orders')]);

  await expect(pulled).rejects.toThrow(error);
});

test.each([undefined, 'Written'])(
  'a pull with the offer %s gets nothing that took the place of its message during a lookup',
  async (offer) => {
    const { shard, pull } = await setUp();
    const { store, journal } = shard;
    const appendAs = async (epoch: number, queueId: number) => {
      store.log.startEpoch(epoch, 'run');
      const { topicId, length: queueOffset } = shard.queueOf('orders', queueId);
      const placed = { ...messageWith(`of ${queueId}`), topicId, queueId, queueOffset, storedAtMs: 0 };
      const record = toRecord(placed, 'orders');
      store.log.append(RecordType.message, record.length - ENVELOPE_BYTES, (into) => into.set(record));
      await shard.apply();
    };
    shard.addTopic('orders', 2);
    await shard.apply();
    const cutAt = store.log.end;
    await appendAs(2, 0);
    const lookUp = store.reader.entries.bind(store.reader);
    vi.spyOn(store.reader, 'entries').mockImplementationOnce(async (...range) => {
      const entries = await lookUp(...range);
      journal.end();
      store.truncate(cutAt);
      await shard.apply();
      await appendAs(3, 1);
      return entries;
    });

    await expect(pull(32, { offer })).rejects.toThrow(TermEndedError);
  },
);
