import { expect, test } from 'vitest';
import { Account, createBudgets } from './request-budget.ts';

function setUp(limit) {
  const budget = createBudgets(limit).of('');
  const granted = [];
  const ask = (account, name, bytes) => {
    const reservation = { bytes, onGranted: () => granted.push(name) };
    if (budget.reserve(account, reservation)) granted.push(name);
    return {
      release: () => budget.release(account, reservation),
      enlarge: (more) => budget.enlarge(account, reservation, more),
    };
  };
  return { budget, granted, ask, accounts: Array.from({ length: 3 }, () => new Account()) };
}

test("one connection gets half of the room, and the rest is for others' first requests", () => {
  const {
    granted,
    ask,
    accounts: [a, b],
  } = setUp(100);

  for (const name of ['a1', 'a2', 'a3']) ask(a, name, 25);
  ask(b, 'b1', 50);

  expect(granted).toEqual(['a1', 'a2', 'b1']);
});

test('smaller requests do not pass a connection that waits with no room', () => {
  const {
    budget,
    granted,
    ask,
    accounts: [a, b, c],
  } = setUp(100);
  const first = ask(a, 'a1', 40);
  ask(b, 'b1', 80);
  ask(c, 'c1', 10);
  ask(a, 'a2', 5);
  expect([granted, budget.isAnyShutOut]).toEqual([['a1'], true]);

  first.release();

  expect([granted, budget.isAnyShutOut]).toEqual([['a1', 'b1', 'c1', 'a2'], false]);
});

test('connections that wait take turns, and a request that leaves the queue takes no room', () => {
  const {
    granted,
    ask,
    accounts: [a, b],
  } = setUp(100);
  const [a1, a2, a3] = [ask(a, 'a1', 100), ask(a, 'a2', 100), ask(a, 'a3', 100)];
  const [b1, b2] = [ask(b, 'b1', 100), ask(b, 'b2', 100)];

  for (const request of [b1, a1, a2, b2, a3]) request.release();

  expect([granted, a.bytes, b.bytes]).toEqual([['a1', 'a2', 'b2', 'a3'], 0, 0]);
});

test('a request that is alone may be larger than the room, and grows only into what is free otherwise', () => {
  const {
    ask,
    accounts: [a, b],
  } = setUp(100);
  const alone = ask(a, 'a1', 60);
  expect(alone.enlarge(60)).toBe(true);
  alone.release();

  const [first] = [ask(a, 'a2', 30), ask(b, 'b1', 30)];

  expect([first.enlarge(41), first.enlarge(40), a.bytes]).toEqual([false, true, 70]);
});

test('a share whose many connections have taken all the room keeps no other share waiting', () => {
  const budgets = createBudgets(100);
  const reserve = (share) => budgets.of(share).reserve(new Account(), { bytes: 25, onGranted() {} });

  expect(Array.from({ length: 5 }, () => reserve('flood'))).toEqual([true, true, true, true, false]);
  expect(Array.from({ length: 3 }, () => reserve('other'))).toEqual([true, true, false]);
});
