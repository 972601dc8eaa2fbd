import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { memoryJournal, messageWith } from '../../../test/support/memory-journal.ts';
import { ensureSubscription } from '../features/groups.ts';
import { ensureTopic } from '../features/topics.ts';
import { fillLimits } from '../model/fill-limits.ts';
import { RecordType } from '../model/record.ts';
import { Retention } from './retention.ts';
import { SendRoom } from './send-room.ts';

/** The real retention of a master with DropOldest, over an index in which all messages have one size. */
function setUp(topics, { freeBytes = 0 } = {}) {
  const { journal } = memoryJournal(() => 0);
  const { state } = journal;
  const time = { nowMs: 0 };
  let recordBytes = 0;
  const entries = (queue, from, maxCount) => ({
    length: Math.min(maxCount, queue.length - from),
    range: { start: 0, end: 1 },
    size: () => recordBytes,
    storedAtMs: () => 1,
  });
  const settings = {
    topics,
    groups: [],
    storage: { retentionMs: 2 ** 40, whenFull: 'DropOldest' },
  };
  const parts = {
    journal,
    store: { state, freeBytes, reader: { entries } },
    replica: { writable: true },
    clock: { monotonicMs: () => time.nowMs, wallMs: () => 1, provenAgeMs: () => 0, soon: queueMicrotask },
    offsets: { flush() {} },
    settings: () => settings,
    warn: ({ reason, message }) => expect.soft(reason, message).toBe('UnreadMessagesDeleted'),
  };
  const retention = new Retention(parts as never);
  const append = (name, count) => {
    const [queue] = ensureTopic(journal, name).queues;
    for (let at = 0; at < count; at++)
      recordBytes = journal.append(RecordType.message, messageWith('x'.repeat(1000)), queue, 1).size;
    return queue;
  };
  const tickAt = (nowMs) => {
    time.nowMs = nowMs;
    retention.tick();
    return nextTurn();
  };
  /** Returns a spy that counts the passes over the subscriptions of a group that reads another topic. */
  const watchBystander = () => {
    ensureSubscription(journal, 'bystander', 'elsewhere');
    return vi.spyOn(state.groups.get('bystander').subscriptions, Symbol.iterator as never);
  };
  return {
    journal,
    append,
    tickAt,
    watchBystander,
    sendRoom: new SendRoom({ ...parts, retention } as never),
  };
}

test('sends to a topic at its maxSize make room there, with no pass over the other topics', async () => {
  const { journal, append, watchBystander, sendRoom } = setUp([{ name: 'clicks', maxBytes: 20_000 }]);
  const queue = append('clicks', 18);
  const passes = [watchBystander(), vi.spyOn(journal.state.topics, 'values')];

  for (let count = 0; count < 50; count++) {
    expect(sendRoom.check('clicks', 1100)).toBeUndefined();
    append('clicks', 1);
    await nextTurn();
  }

  expect(queue.length - queue.first).toBeLessThan(18);
  expect(passes.map(({ mock }) => mock.calls.length)).toEqual([0, 0]);
});

test('a run that takes from many topics passes over the subscriptions only a few times', async () => {
  const topics = Array.from({ length: 100 }, (_, at) => ({ name: `topic-${100 + at}`, maxBytes: 2000 }));
  const { append, tickAt, watchBystander } = setUp(topics);
  const queues = topics.map(({ name }) => append(name, 2));
  const passes = watchBystander();

  await tickAt(0);

  expect(queues.filter(({ first }) => first === 0)).toEqual([]);
  expect(passes.mock.calls.length).toBeLessThan(5);
});

test('DropOldest does not go on taking messages while their space cannot be freed', async () => {
  const { journal, append, tickAt } = setUp([]);
  const queue = append('orders', 600);
  const room = { usedBytes: 900_000, capacityBytes: 1_000_000, limits: fillLimits(1_000_000, {}, 1000) };
  vi.spyOn(journal, 'room').mockReturnValue(room);
  await tickAt(0);
  await tickAt(5000);
  const { first } = queue;
  expect(first).toBeGreaterThan(0);

  for (let nowMs = 6000; nowMs < 120_000; nowMs += 1000) await tickAt(nowMs);
  expect(queue.first).toBe(first);

  room.usedBytes -= 30_000;
  await tickAt(120_000);
  expect(queue.first).toBeGreaterThan(first);
});

test('sends that wait together have room made for all of them, though one alone would fit', async () => {
  const { journal, append, sendRoom } = setUp([], { freeBytes: 2 ** 30 });
  const queue = append('orders', 600);
  const room = { usedBytes: 800_000, capacityBytes: 1_000_000, limits: fillLimits(1_000_000, {}, 1000) };
  vi.spyOn(journal, 'room').mockReturnValue(room);
  vi.spyOn(journal, 'segmentBytes', 'get').mockReturnValue(65_536);

  expect([sendRoom.awaitsRoom(1000, 1), sendRoom.awaitsRoom(200_000, 200)]).toEqual([false, true]);
  await nextTurn();

  expect(queue.first).toBeGreaterThan(0);
  expect(journal.state.snapshot).toBeDefined();
});

test('sends that would fit only without their index go on waiting', () => {
  const { journal, sendRoom } = setUp([]);
  const limits = fillLimits(1_000_000, {}, 1000);
  vi.spyOn(journal, 'room').mockReturnValue({
    usedBytes: limits.send - 50_001,
    capacityBytes: 1_000_000,
    limits,
  });

  expect(sendRoom.awaitsRoom(50_000, 50)).toBe(true);
});
