import { expect, test } from 'vitest';
import { memoryJournal, messageWith } from '../../../test/support/memory-journal.ts';
import { encodeChange } from '../model/changes.ts';
import { logClockStep, loggedAtMs, mendFutureTimes } from './clock-steps.ts';
import { readDueMs } from './deferral.ts';
import { ageingSinceMs } from './message-age.ts';
import { NearTimers } from './near-timers.ts';
import { addTimer, dueTimeOf, releaseTimer } from './timers.ts';
import { ensureTopic } from './topics.ts';
import { prepare } from './transactions.ts';

const [SECOND, HOUR, DAY] = [1000, 3_600_000, 86_400_000];
const START_MS = 1_800_000_000_000;

function setUp() {
  const clock = { nowMs: START_MS };
  const { journal, messageAt } = memoryJournal(() => clock.nowMs);
  const [queue] = ensureTopic(journal, 'orders').queues;
  const near = new NearTimers();
  near.beginFilling();
  journal.onTimer = (timer) => near.add(timer);

  function send(body, properties) {
    const message = messageWith(body, properties);
    addTimer(journal, message, queue, readDueMs(message.properties, clock.nowMs), clock.nowMs);
  }

  /** Lets time pass, and returns the bodies that are delivered. */
  function pass(ms) {
    clock.nowMs += ms;
    const due = near.takeDue(journal.state.lastTimer, (it) => dueTimeOf(journal.state, it) <= clock.nowMs);
    const released = due.filter((timer) =>
      releaseTimer(journal, timer, messageAt(timer.offset), clock.nowMs),
    );
    return released.map(({ offset }) => String(messageAt(offset).body));
  }

  const step = (ms) => logClockStep(journal, ms, (clock.nowMs += ms));
  return { clock, journal, queue, send, pass, step };
}

test('after the clock is set back, no timer is held up and none comes early', () => {
  const { journal, send, pass, step } = setUp();
  send('delay from before', { TIMER_DELAY_SEC: (5 * DAY) / SECOND });
  send('fixed time', { TIMER_DELIVER_MS: START_MS + 6 * DAY });
  step(4 * DAY);
  send('delivered', { DELAY: 1 });
  send('retry', { DELAY: 3 });
  expect(pass(SECOND)).toEqual(['delivered']);

  step(-4 * DAY);
  send('new', { DELAY: 1 });

  const waits = [SECOND, 8 * SECOND, 5 * DAY - 10 * SECOND - 1, 1, DAY - 1, 1];
  expect(waits.map(pass)).toEqual([['new'], ['retry'], [], ['delay from before'], [], ['fixed time']]);
  expect(journal.state.pendingTimers).toBe(0);
});

test('after the clock is set forwards, a timer comes at its fixed time', () => {
  const { send, pass, step } = setUp();
  send('fixed time', { TIMER_DELIVER_MS: START_MS + DAY });

  step(DAY - SECOND);

  expect([pass(SECOND - 1), pass(1)]).toEqual([[], ['fixed time']]);
});

test.each([10 * SECOND, 8 * HOUR])(
  'a delay that is set while a step of %i ms is in doubt keeps its length',
  (stepMs) => {
    const { send, pass, step } = setUp();
    send('from before', { TIMER_DELAY_MS: HOUR + stepMs });
    pass(HOUR - 30 * SECOND);
    send('in doubt', { TIMER_DELAY_SEC: 60 });
    pass(30 * SECOND);

    step(stepMs);
    send('after', { TIMER_DELAY_SEC: 40 });

    const waits = [0, 20 * SECOND, 10 * SECOND - 1, 1, 10 * SECOND];
    expect(waits.map(pass)).toEqual([['from before'], [], [], ['in doubt'], ['after']]);
  },
);

test('a step forwards that is taken back holds up no delay', () => {
  const { send, pass, step } = setUp();
  send('delay', { TIMER_DELAY_SEC: 60 });
  step(4 * DAY);
  expect(pass(SECOND)).toEqual([]);

  step(-4 * DAY);

  expect([pass(59 * SECOND - 1), pass(1)]).toEqual([[], ['delay']]);
});

test.each([4 * DAY, -4 * DAY])(
  'a step of %i ms makes no message or transaction older, nor dates one ahead',
  (stepMs) => {
    const { clock, journal, queue, pass, step } = setUp();
    const id = prepare(
      journal,
      messageWith('', { PGROUP: 'tills' }),
      queue,
      { dueMs: START_MS + 2 * HOUR, user: '' },
      START_MS,
    );
    pass(HOUR);

    step(stepMs);

    const { storedAtMs, dueMs } = journal.state.preparedMessages.get(id);
    const ages = [ageingSinceMs(journal.state.timeBreaks, START_MS, clock.nowMs), storedAtMs].map(
      (it) => clock.nowMs - it,
    );
    expect(ages).toEqual(stepMs > 0 ? [HOUR, HOUR] : [0, 0]);
    expect(dueMs - storedAtMs).toBe(2 * HOUR);
  },
);

test('a log with times from a wrong clock is mended once', () => {
  const { clock, journal, send, pass } = setUp();
  clock.nowMs += 4 * DAY;
  journal.snapshot();
  send('delivered', { DELAY: 1 });
  pass(SECOND);
  clock.nowMs = START_MS;
  send('held up', { DELAY: 2 });

  mendFutureTimes(journal, START_MS);
  const { appliedOffset } = journal.state;
  mendFutureTimes(journal, START_MS);

  expect(journal.state.appliedOffset).toBe(appliedOffset);
  expect(journal.state.segment.atMs).toBe(START_MS);
  expect(ageingSinceMs(journal.state.timeBreaks, START_MS + 4 * DAY, START_MS)).toBe(START_MS);
  expect([pass(5 * SECOND - 1), pass(1)]).toEqual([[], ['held up']]);
});

test('a log with nothing but a timer has a time to hold a wrong clock against', () => {
  const { journal, send } = setUp();

  send('tomorrow', { TIMER_DELIVER_MS: START_MS + DAY });

  expect(loggedAtMs(journal.state)).toBe(START_MS);
});

test('a step is stored as a change that release 0.1 applies to no effect', () => {
  const stored = encodeChange({ kind: 'clockStepped', atMs: START_MS, stepMs: DAY, timerShiftMs: 0 });

  expect(JSON.parse(stored)).toMatchObject({ kind: 'rolledBack', id: -1 });
});
