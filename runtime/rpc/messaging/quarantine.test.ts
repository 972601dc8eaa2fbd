import { expect, test, vi } from 'vitest';
import { Quarantine } from './quarantine.ts';

function setUp({ loads = true } = {}) {
  const worker = {
    isUsed: false,
    start: async (signal) => loads && !signal.aborted,
    stop: vi.fn(() => (worker.isUsed = false)),
  };
  const reportPoison = vi.fn();
  const quarantine = new Quarantine({ maxSpareWorkers: 1, createSpareWorker: () => worker, reportPoison });
  /** Each run takes the next of the outcomes, and notes where it ran. */
  function deliver(messageId, outcomes, { attempt = 1, signal = new AbortController().signal } = {}) {
    const places = [];
    const run = async (spare) => {
      places.push(spare ? (spare.isUsed ? 'used' : 'new') : 'shared');
      if (spare) spare.isUsed = true;
      return outcomes.shift();
    };
    return quarantine
      .deliver({ method: 'ship', messageId, attempt, signal, run })
      .then((outcome) => [outcome, ...places]);
  }
  return { deliver, worker, reportPoison };
}

test.each(['Handled', 'Failed', 'NotRun'])('a run that ends as %s is not repeated', async (outcome) => {
  expect(await setUp().deliver('a', [outcome])).toEqual([outcome, 'shared']);
});

test('a message is not blamed for the loss of a worker that an earlier message has used', async () => {
  const { deliver, worker, reportPoison } = setUp();

  const results = await Promise.all([
    deliver('leaves a timer', ['Interrupted', 'Handled']),
    deliver('sound', ['Interrupted', 'Interrupted', 'Handled']),
  ]);

  expect(results).toEqual([
    ['Handled', 'shared', 'new'],
    ['Handled', 'shared', 'used', 'new'],
  ]);
  expect(reportPoison).not.toHaveBeenCalled();
  expect(worker.stop).toHaveBeenCalledTimes(2);
});

test('a message that ends a new worker fails, and its retries stay off the shared workers', async () => {
  const { deliver, reportPoison } = setUp();

  expect(await deliver('a', ['Interrupted', 'Interrupted'])).toEqual(['Failed', 'shared', 'new']);
  expect(await deliver('a', ['Interrupted'], { attempt: 2 })).toEqual(['Failed', 'new']);
  expect(await deliver('b', ['Handled'], { attempt: 2 })).toEqual(['Handled', 'shared']);
  expect(reportPoison).toHaveBeenCalledWith('ship', 'a');
});

test('a message that waits for a spare worker is given back as soon as its subscriber stops', async () => {
  const { deliver } = setUp();
  const stopping = new AbortController();
  const slow = Promise.withResolvers();
  const first = deliver('slow', ['Interrupted', slow.promise]);
  const second = deliver('waiting', ['Interrupted'], { signal: stopping.signal });

  stopping.abort();

  expect(await second).toEqual(['NotRun', 'shared']);
  slow.resolve('Handled');
  await first;
  expect(await deliver('next', ['Interrupted', 'Handled'])).toEqual(['Handled', 'shared', 'new']);
});

test('a message spends its try when no spare worker loads', async () => {
  expect(await setUp({ loads: false }).deliver('a', ['Interrupted'])).toEqual(['Failed', 'shared']);
});
