import { expect, test } from 'vitest';
import { CALLS, HEALTHY, record, START_MS, TUNING } from '../../test/support/history.ts';
import { OpenStep } from './history-step.ts';

const [EARLIER, LATER] = [START_MS - 1000, START_MS + 1000].map((ms) => new Date(ms).toISOString());
const close = (step, afterMs = 5000) => step.close(START_MS + afterMs, TUNING, 'Auto');
const member = (startedAt?, terminating = false) => [{ name: 'a', startedAt, terminating }];

test.each([
  ['is only met by a new operator', [member(), member(EARLIER)], []],
  ['joins', [member(), member(LATER)], ['MemberStarted']],
  ['crashes', [member(EARLIER), member(), member(), member(LATER)], ['MemberLost', 'MemberStarted']],
  ['is cut off', [member(EARLIER), member(), member(EARLIER)], ['MemberLost', 'MemberReached']],
  ['outlives its pod', [member(EARLIER, true), member(EARLIER), member()], ['MemberStopped']],
  ['is scaled away', [member(EARLIER), member(undefined, true), []], ['MemberStopped', 'MemberRemoved']],
])('a member that %s', (_, states, reasons) => {
  const step = new OpenStep(START_MS);

  for (const members of states) step.setMembers(members, START_MS);

  expect(close(step).events.map(({ reason }) => reason)).toEqual(reasons);
});

test('a condition is an event when it changes, and not when a new operator states it again', () => {
  const conditions = (ready, failing) => [
    { type: 'Ready', status: ready, reason: 'Serving', message: '' },
    { type: 'Failing', status: failing, reason: 'Errors', message: 'pay fails' },
  ];
  const step = new OpenStep(START_MS, conditions('Unknown', 'Unknown'));

  for (const failing of ['False', 'True', 'True', 'False'])
    step.setConditions(conditions('True', failing), START_MS);

  expect(close(step).events.map(({ message }) => message)).toEqual([
    'Failing is True (Errors): pay fails',
    'Failing is False',
  ]);
});

test('the calls of a member that dies during a step count, and a repeated report does not', () => {
  const [point] = record(5000, (step, ms, nowMs) => {
    step.addReport('a', HEALTHY, undefined, nowMs);
    step.addReport('a', { ...HEALTHY, windowMs: 0 }, undefined, nowMs);
    if (ms < 2000) step.addReport('b', HEALTHY, undefined, nowMs);
    else step.setMembers([...member(EARLIER), { name: 'b', terminating: false }], nowMs);
  });

  expect(point.totals.callsPerSecond).toBeCloseTo((7 * CALLS) / 5);
  expect(point.troubles).toEqual(['b: the operator cannot reach it']);
});

test("a master's backlogs name the stuck group", () => {
  const backlog = {
    group: 'billing',
    topic: 't',
    queueId: 0,
    messages: 1,
    oldestAgeMs: 2e4,
    stillForMs: 2e4,
  };
  const step = new OpenStep(START_MS);

  step.setBacklogs('a', [backlog]);
  step.addReport('a', HEALTHY, undefined, START_MS);

  expect(close(step).findings).toMatchObject([{ cause: 'Consumer', group: 'billing' }]);
});

test.each([60_000, -60_000])('a clock that jumps by %d ms does not stretch the point', (jumpMs) => {
  const { fromMs, toMs } = close(new OpenStep(START_MS), jumpMs);

  expect(toMs - fromMs).toBe(5000);
});
