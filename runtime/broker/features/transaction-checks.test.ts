import { expect, test } from 'vitest';
import { memoryJournal, messageWith } from '../../../test/support/memory-journal.ts';
import { ABANDONED_TOPIC } from '../model/names.ts';
import { ensureTopic } from './topics.ts';
import { CROWDED_AGE_MS, TransactionChecks } from './transaction-checks.ts';
import { abandon, findOpen, prepare } from './transactions.ts';

const DAY_MS = 86_400_000;

function setUp() {
  const { journal, messageAt } = memoryJournal(() => 0);
  const [queue] = ensureTopic(journal, 'orders').queues;
  const checks = new TransactionChecks(journal, 0);
  const open = (group, dueMs = 0) =>
    prepare(journal, messageWith('', { PGROUP: group }), queue, { dueMs, user: 'shop' }, 0);
  const plan = (nowMs, connected = [], provenMs = nowMs) =>
    checks.planRound({
      now: { wallMs: nowMs, monotonicMs: nowMs },
      provenAgeMs: (sinceMs) => provenMs - sinceMs,
      isCrowdedBy: (growth) => journal.budget.isCrowdedBy(growth),
      findProducer: ({ producerGroup }) => connected.find((it) => it === producerGroup),
    });
  const fill = (group, dueMs?) =>
    expect(() => {
      for (;;) open(group, dueMs);
    }).toThrow(`more transactions of the producer group "${group}" are refused`);
  return { journal, messageAt, checks, open, plan, fill };
}

const summarise = (steps) => [
  ...new Set(steps.map(({ kind, prepared }) => `${kind} ${prepared.producerGroup}`)),
];

test("a round of checks reaches one producer group's transaction behind a thousand of another's", () => {
  const { open, plan } = setUp();
  for (let at = 0; at < 1000; at++) open('hog');
  open('tills');

  const steps = plan(1, ['hog', 'tills']);

  expect(steps).toHaveLength(256);
  expect(summarise(steps.slice(0, 2))).toEqual(['Check hog', 'Check tills']);
});

test('a gRPC producer is given only what is due, open and of its own topics', () => {
  const { journal, checks, open, plan } = setUp();
  const [ended, due] = [open('orders'), open('orders'), open('orders', 2), open('tills')];
  const find = (topic, mayEnd = true) => checks.findDue([topic], { mayEnd: () => mayEnd } as never, 1)?.id;
  plan(1);

  journal.record({ kind: 'rolledBack', id: ended });

  expect([find('orders'), find('orders', false), find('tills')]).toEqual([due, undefined, undefined]);
});

test('a transaction with no producer waits for seven proven days while there is room', () => {
  const { open, plan } = setUp();
  open('gone');

  expect(plan(7 * DAY_MS)).toEqual([]);
  expect(plan(8 * DAY_MS, [], DAY_MS)).toEqual([]);
  expect(summarise(plan(7 * DAY_MS + 1))).toEqual(['Abandon gone']);
});

test.each([0, 6 * DAY_MS])(
  'when room is needed, the hog with a first check at %i gives it up and loses no message',
  (dueMs) => {
    const { journal, messageAt, open, plan, fill } = setUp();
    open('small');
    fill('hog', dueMs);
    const { size } = journal.state.preparedMessages;
    expect(plan(CROWDED_AGE_MS)).toEqual([]);
    expect(summarise(plan(CROWDED_AGE_MS + 1, ['hog']))).not.toContain('Abandon hog');

    const steps = plan(CROWDED_AGE_MS + 1);
    for (const { prepared } of steps)
      abandon(journal, findOpen(journal, prepared.id, messageAt(prepared.offset)), 0);

    expect(summarise(steps)).toEqual(['Abandon hog']);
    expect(journal.state.topics.get(ABANDONED_TOPIC).queues[0].length).toBe(
      size - journal.state.preparedMessages.size,
    );
    expect(journal.describeFullState()).toBeUndefined();
    expect(plan(CROWDED_AGE_MS + 2)).toEqual([]);
  },
);
