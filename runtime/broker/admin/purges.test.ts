import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { memoryJournal, messageWith } from '../../../test/support/memory-journal.ts';
import { CALL } from '../../../test/support/pop-master.ts';
import { ensureTopic } from '../features/topics.ts';
import { Retention } from '../master/retention.ts';
import { RecordType } from '../model/record.ts';
import { planPurge, purge } from './purges.ts';

/** The real retention of a master with DropOldest, over an index whose lookups wait for `index.ready`. */
function setUp() {
  const journal = Object.assign(memoryJournal(() => 0).journal, { acknowledged: async () => undefined });
  const sizes = [];
  const index = { ready: Promise.resolve(), walked: 0 };
  const entries = async (queue, from, maxCount) => {
    const length = Math.min(maxCount, queue.length - from);
    index.walked += length;
    await index.ready;
    return { length, range: { start: 0, end: 1 }, size: (at) => sizes[from + at], storedAtMs: () => 1 };
  };
  const parts = {
    journal,
    store: { state: journal.state, reader: { entries } },
    replica: { writable: true },
    clock: { monotonicMs: () => 0, wallMs: () => 1, provenAgeMs: () => 0, soon: queueMicrotask },
    offsets: { flush() {} },
    settings: () => ({ storage: { whenFull: 'DropOldest' } }),
    warn: ({ message }) => expect.soft(message).toBeUndefined(),
  };
  const retention = new Retention(parts);
  const append = (count) => {
    const [queue] = ensureTopic(journal, 'jobs').queues;
    for (let at = 0; at < count; at++)
      sizes.push(journal.append(RecordType.message, messageWith('x'.repeat(sizes.length)), queue, 1).size);
  };
  const plan = async () => ({ topic: 'jobs', ...(await planPurge(parts, { topic: 'jobs' }, CALL)) });
  return {
    journal,
    retention,
    index,
    sizes,
    append,
    plan,
    purge: (planned) => purge({ ...parts, retention }, planned, CALL),
  };
}

test('a purge that meets a sweep leaves exactly the later messages and their bytes', async () => {
  const { journal, retention, index, sizes, append, plan, purge } = setUp();
  append(100);
  const planned = await plan();
  const lookup = Promise.withResolvers();
  index.ready = lookup.promise;
  retention.requestFor({ name: 'jobs', maxBytes: journal.state.topics.get('jobs').usage.bytes });
  await nextTurn();
  append(2);
  index.ready = Promise.resolve();

  const purging = purge(planned);
  await nextTurn();
  lookup.resolve();
  const { messages: count } = await purging;
  await nextTurn();

  const { queues, usage, expired } = journal.state.topics.get('jobs');
  const bytes = sizes[100] + sizes[101];
  expect([queues[0], usage]).toMatchObject([
    { first: 100, bytes },
    { records: 2, bytes },
  ]);
  expect([expired > 0, expired + count]).toEqual([true, 100]);
  expect(await purge(planned)).toEqual({ messages: 0, delayed: 0 });
});

test('a plan deletes nothing of a topic that was made again under its name', async () => {
  const { journal, append, plan, purge } = setUp();
  append(1);
  const planned = await plan();
  journal.record({ kind: 'topicDeleted', name: 'jobs' });
  append(1);

  await expect(purge(planned)).rejects.toThrow('has been deleted since its messages were counted');
});

test.each([1, 99])('a purge of %i of 100 messages measures one, and leaves the exact bytes', async (end) => {
  const { journal, index, sizes, append, plan, purge } = setUp();
  append(100);

  await purge({
    ...(await plan()),
    ends: journal.state.topics.get('jobs').queues.map((_, at) => (at ? 0 : end)),
  });

  const bytes = sizes.slice(end).reduce((sum, size) => sum + size);
  expect([index.walked, journal.state.topics.get('jobs').usage.bytes]).toEqual([1, bytes]);
});
