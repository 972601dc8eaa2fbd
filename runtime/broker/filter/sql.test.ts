import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { Refusal } from '../model/failure.ts';
import { withProperties } from '../model/properties.ts';
import { compileFilter } from './filters.ts';

const SEEDED = { seed: 92, numRuns: 2000 };
const matches = (expression, properties) =>
  compileFilter({ language: 'Sql', expression })(withProperties('', properties));
const ORDER = { TAGS: 'paid', price: '12.5', id: '9007199254740993', rush: 'true', note: "it's" };

test.each([
  ["TAGS = 'paid' and price > 10", true],
  ['price BETWEEN 12.5 AND 13 AND price NOT BETWEEN -1 AND 1e1', true],
  ["TAGS IN ('new', 'paid') AND TAGS NOT IN ('old')", true],
  ['id = 9007199254740993 AND id <> 9007199254740992', true],
  ['rush AND rush = TRUE AND missing IS NULL AND price IS NOT NULL', true],
  ["note = 'it''s' AND note STARTSWITH 'it' AND note ENDSWITH 's' AND note NOT CONTAINS 'x'", true],
  ['FALSE AND FALSE OR TRUE', true],
  ["missing <> 'a'", false],
  ['NOT (missing > 1)', false],
  ['NOT (TAGS > 1)', false],
  ['missing > 1 OR rush', true],
])('%s is %s', (expression, expected) => {
  expect(matches(expression, ORDER)).toBe(expected);
});

test.each([
  ["a LIKE 'b%'", 'needs AND, OR or its end where it has "LIKE", at character 3'],
  ["a = 'b", 'a text that never ends, at character 5'],
  ['a = "b"', 'cannot have "\\""'],
  ["a > 'b'", 'needs a number or a property'],
  ['(a = 1', 'needs ) where it ends'],
  [`${'('.repeat(33)}a${')'.repeat(33)}`, 'nested over 32 deep'],
  ['NOT '.repeat(1000), 'nested over 32 deep'],
  ['a OR '.repeat(1000), 'at most 4096 characters'],
])('a bad filter is refused with its place: %#', (expression, cause) => {
  expect(() => matches(expression, {})).toThrow(cause);
});

// Each tree has its text and its own meaning, with 0.5 for unknown.
const name = fc.constantFrom('a', 'b', 'c');
const number = fc.integer({ min: -3, max: 3 });
const leaf = (text, property, holds) => ({
  text,
  value: (row) => (property in row ? Number(holds(row[property])) : 0.5),
});
const { tree } = fc.letrec((tie) => ({
  tree: fc.oneof(
    { maxDepth: 5 },
    fc.tuple(name, number).map(([p, n]) => leaf(`${p} <= ${n}`, p, (it) => it <= n)),
    fc.tuple(name, number).map(([p, n]) => leaf(`${p}<>'${n}'`, p, (it) => it !== n)),
    fc
      .tuple(name, number, number)
      .map(([p, n, m]) => leaf(`${p} not between ${n} and ${m}`, p, (it) => it < n || it > m)),
    fc
      .tuple(name, number, number)
      .map(([p, n, m]) => leaf(`${p} IN (${n},'${m}')`, p, (it) => it === n || it === m)),
    name.map((p) => ({ text: `${p} IS NULL`, value: (row) => Number(!(p in row)) })),
    tie('tree').map((it) => ({ text: `NOT (${it.text})`, value: (row) => 1 - it.value(row) })),
    fc.tuple(tie('tree'), tie('tree'), tie('tree')).map(([x, y, z]) => ({
      text: `(${x.text} OR ${y.text} AND ${z.text})`,
      value: (row) => Math.max(x.value(row), Math.min(y.value(row), z.value(row))),
    })),
  ),
}));

test('any filter means what three-valued logic says', async () => {
  await fc.assert(
    fc.asyncProperty(tree, fc.dictionary(name, number), async ({ text, value }, row) => {
      fc.pre(text.length <= 4096);
      expect(matches(text, row)).toBe(value(row) === 1);
    }),
    SEEDED,
  );
});

test('any text is either a filter that runs, or refused as a bad one', async () => {
  const word = fc.oneof(
    fc.constantFrom(..."a 1 -.5e3 'x' ' ( ) , = <> < AND OR NOT IN IS NULL BETWEEN CONTAINS TRUE".split(' ')),
    fc.string(),
  );
  await fc.assert(
    fc.asyncProperty(fc.array(word), fc.string(), async (words, a) => {
      const outcome = await Promise.try(() => matches(words.join(' '), { a })).catch((error) => error);
      expect(
        typeof outcome === 'boolean' || (outcome instanceof Refusal && outcome.failure.cause === 'BadFilter'),
      ).toBe(true);
    }),
    SEEDED,
  );
});
