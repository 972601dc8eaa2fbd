import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { Refusal, failure } from '../model/failure.ts';
import { result } from '../model/messages.ts';
import { ClientCall } from './client-call.ts';
import { CoreConnection } from './core-connection.ts';
import { JointCalls } from './joint-calls.ts';

const GIVEN_UP = { ...failure('Unavailable', 'given up'), isGivenUp: true };

/** Items are words. The core is asked for a list of them, and an item that begins with `ordered` may not go later. */
function setUp({ asks = 1 } = {}) {
  const requests = [];
  const connect = (number) => new CoreConnection(number, (request) => requests.push(request), Boolean);
  const core = connect(-1);
  const joint = new JointCalls({
    isAlike: (a, b) => a === b,
    maxBytes: () => 256 * 1024,
    mayGoLater: (item) => !item.startsWith('ordered'),
    async run(_terms, items, caller) {
      let answer;
      for (let count = 0; count < asks; count++)
        answer = await caller.askCore({ operation: { items }, deadlineMs: caller.deadlineMs });
      if (answer.type === 'failure') throw Refusal.of(answer);
      return answer.value;
    },
  });
  const calls = () => requests.filter(({ type }) => type === 'call');
  return {
    requests,
    calls,
    connect,
    core,
    asked: () => calls().map(({ operation }) => operation.items),
    answer: (at, answer) => core.answer(calls()[at].ticket, answer),
    add: (item, { terms = 'orders', deadlineMs = Infinity, bytes = 0, on = core } = {}) => {
      const stream = { deadlineMs, isOver: false };
      const call = new ClientCall(stream, { core: on });
      return {
        outcome: joint.add(terms, item, call, bytes),
        addMore: (more) => ({ outcome: joint.add(terms, more, call, bytes) }),
        cancel: () => Object.assign(stream, { isOver: true }).onClose(false),
      };
    },
  };
}

const outcomesOf = (parts) => Promise.all(parts.map(({ outcome }) => outcome));

test('the calls of one turn go as one, and each gets its own outcome', async () => {
  const { add, asked, answer } = setUp();
  const bad = new Error('too late');
  const parts = [add('a'), add('bad')];
  // Node runs its ticks between the frames of one read.
  await new Promise((resolve) => process.nextTick(resolve));
  parts.push(add('c'));
  await nextTurn();

  expect(asked()).toEqual([['a', 'bad', 'c']]);
  expect(answer(0, result([1, bad, 3]))).toBe(3);
  expect(await outcomesOf(parts)).toEqual([1, bad, 3]);
});

test('a refusal of the whole reaches every call, and none is sent again', async () => {
  const { add, asked, answer } = setUp();
  const parts = [add('a'), add('b')];
  await nextTurn();

  answer(0, failure('Forbidden', 'closed'));

  expect((await outcomesOf(parts)).map(({ message }) => message)).toEqual(['closed', 'closed']);
  expect(asked()).toHaveLength(1);
});

test('calls with other terms, or from another connection, go apart', async () => {
  const { add, asked, connect } = setUp();
  add('a');
  add('b', { terms: 'payments' });
  add('c', { on: connect(-2) });
  add('d');
  await nextTurn();

  expect(asked()).toEqual([['a', 'd'], ['b'], ['c']]);
});

test('a call with another deadline starts a batch, which later calls do not overtake', async () => {
  const { add, asked, calls } = setUp();
  for (const [item, deadlineMs] of Object.entries({ a: 5004, b: 5000, c: 900, d: 5000 }))
    add(item, { deadlineMs });
  await nextTurn();

  expect(asked()).toEqual([['a', 'b'], ['c'], ['d']]);
  expect(calls().map(({ deadlineMs }) => deadlineMs)).toEqual([5000, 900, 5000]);
});

test.for([
  { bound: 'items', count: 1030, bytes: 1, sizes: [1024, 6] },
  { bound: 'bytes', count: 5, bytes: 100_000, sizes: [2, 2, 1] },
])('a batch is bounded in $bound', async ({ count, bytes, sizes }) => {
  const { add, asked } = setUp();
  const items = Array.from({ length: count }, (_, at) => String(at));
  for (const item of items) add(item, { bytes });
  await nextTurn();

  expect(asked().map(({ length }) => length)).toEqual(sizes);
  expect(asked().flat()).toEqual(items);
});

test('a call that is given up before its batch goes never reaches the core', async () => {
  const { add, asked } = setUp();
  const [, cancelled] = [add('a'), add('b'), add('c')];
  cancelled.cancel();
  await nextTurn();

  expect(asked()).toEqual([['a', 'c']]);
  expect((await cancelled.outcome).message).toContain('given the call up');
});

test('a cancelled call takes its waiting batch back, and the others go again unless that would reorder them', async () => {
  const { add, asked, answer, requests } = setUp();
  const parts = [add('a'), add('cancelled'), add('ordered')];
  await nextTurn();

  parts[1].cancel();
  expect(requests.at(-1)).toMatchObject({ type: 'cancel', ticket: requests[0].ticket });
  answer(0, GIVEN_UP);
  await nextTurn();

  expect(asked().slice(1)).toEqual([['a']]);
  answer(1, result(['stored']));
  expect(await outcomesOf(parts)).toEqual(['stored', expect.any(Refusal), expect.any(Refusal)]);
});

test('the items of one call stay together when their batch is taken back', async () => {
  const { add, asked, answer } = setUp();
  const [first, cancelled] = [add('a'), add('cancelled')];
  const parts = [first, first.addMore('ordered'), first.addMore('b'), add('c')];
  await nextTurn();

  cancelled.cancel();
  answer(0, GIVEN_UP);
  await nextTurn();

  expect(asked().slice(1)).toEqual([['a', 'b'], ['c']]);
  answer(1, result([1, 2]));
  answer(2, result([3]));
  expect(await outcomesOf(parts)).toEqual([1, expect.any(Refusal), 2, 3]);
});

// Acks ask twice where the master is of release 0.1.
test('a batch asks nothing more on a connection that has closed, since that would open it again', async () => {
  const { add, answer, core, requests } = setUp({ asks: 2 });
  const parts = [add('a'), add('b')];
  await nextTurn();

  core.close();
  answer(0, result([1, 2]));
  await nextTurn();

  expect(requests.map(({ type }) => type)).toEqual(['call', 'closed']);
  expect(await outcomesOf(parts)).toEqual([expect.any(Refusal), expect.any(Refusal)]);
});

test('a call that is cancelled between two questions of its batch costs the others nothing', async () => {
  const { add, asked, answer } = setUp({ asks: 2 });
  const [kept, cancelled] = [add('a'), add('cancelled')];
  await nextTurn();

  answer(0, result([1, 2]));
  cancelled.cancel();
  await nextTurn();

  expect(asked().slice(1)).toEqual([['a']]);
  answer(1, result([1]));
  await nextTurn();
  answer(2, result([1]));
  expect(await kept.outcome).toBe(1);
});
