import { expect, test } from 'vitest';
import { BoundedLabels, OTHER } from './bounded-labels.ts';

const labelsFor = (limit: number) =>
  new BoundedLabels<'lag' | 'age' | 'delivered'>({
    limit,
    weights: ['lag', 'age'],
    neverHidden: ['lag', 'age'],
    maxima: ['lag', 'age'],
  });
const row = (name: string, values: object, tenant = '', creator?: string) => ({
  names: [name],
  tenant,
  creator,
  values,
});
const withLags = (lags: number[]) => lags.map((lag, at) => row(`g${at}`, { lag }));
const named = (rows) =>
  rows
    .map(({ names }) => names[0])
    .filter((it) => it !== OTHER)
    .toSorted((a, b) => a.localeCompare(b));

test('the rows past the limit share one label, with their worst lag and their sum of deliveries', () => {
  const rows = [9, 3, 8, 2].map((lag) => row(`g${lag}`, { lag, delivered: 10 }));

  expect(labelsFor(2).apply(rows, 0)).toMatchObject([
    { names: ['g9'] },
    { names: ['g8'] },
    { names: [OTHER], values: { lag: 3, delivered: 20 } },
  ]);
});

test.each([
  { party: 'tenant', hog: ['hog'], small: ['small'] },
  { party: 'user', hog: ['', 'hog'], small: ['', 'small'] },
])("one $party's thousands of groups hide none of another's", ({ hog, small }) => {
  const rows = [
    ...Array.from({ length: 5000 }, (_, at) => row(`hog${at}`, { lag: 1e6 + at }, hog[0], hog[1])),
    ...['a', 'b', 'c'].map((name) => row(name, { lag: 0 }, small[0], small[1])),
  ];

  expect(named(labelsFor(8).apply(rows, 0))).toEqual([
    'a',
    'b',
    'c',
    'hog4995',
    'hog4996',
    'hog4997',
    'hog4998',
    'hog4999',
  ]);
});

test('rows of about the same weight do not trade labels', () => {
  const labels = labelsFor(3);
  const first = named(labels.apply(withLags([900, 100, 90, 80, 70]), 0));

  expect(named(labels.apply(withLags([900, 0, 60, 110, 120]), 15_000))).toEqual(first);
  expect(named(labels.apply(withLags([900, 0, 0, 0, 0]), 1e9))).toEqual(first);
});

test('a row that has gone quiet gives way in time, and one that never had any weight at once', () => {
  const labels = labelsFor(3);
  labels.apply(withLags([900, 100, 0, 0, 0]), 0);

  expect(named(labels.apply(withLags([900, 0, 0, 50, 40]), 15_000))).toEqual(['g0', 'g1', 'g3']);
  expect(named(labels.apply(withLags([900, 0, 0, 50, 40]), 900_000))).toEqual(['g0', 'g3', 'g4']);
});

test('the worst lag and the oldest message get labels at once, however narrowly they lead', () => {
  const labels = labelsFor(3);
  labels.apply(withLags([900, 800, 700, 0]), 0);

  const rows = [...withLags([900, 800, 700, 901]), row('stuck', { lag: 1, age: 30 })];

  expect(named(labels.apply(rows, 1000))).toEqual(['g0', 'g3', 'stuck']);
});
