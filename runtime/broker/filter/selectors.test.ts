import { expect, test } from 'vitest';
import { MAX_FILTERS, classifierAmong, classifierBeside, toSelector } from './selectors.ts';

const tags = (expression: string) => toSelector({ language: 'Tag', expression });
const sql = (expression: string) => toSelector({ language: 'Sql', expression });
const tagged = ['a', 'b', 'c'].map((tag) => `TAGS\u0001${tag}\u0002`);

test.for([
  [tags('a||b'), tags(' b || a || b ||'), true],
  [tags('*'), tags(' '), true],
  [sql("price>1 and colour != 'red'"), sql("price > 1  AND colour<>'red'"), true],
  [tags('a'), tags('A'), false],
  [tags('a'), tags('*'), false],
  [sql("colour = 'a b'"), sql("colour = 'a  b'"), false],
  [sql("colour = 'red'"), sql('colour = red'), false],
] as const)('$0.expression and $1.expression are the same filter: $2', ([one, other, isSame]) => {
  expect(one.key === other.key).toBe(isSame);
});

test('a message is skipped only if no member wants it', () => {
  expect(tagged.map(classifierBeside(tags('a'), [])!)).toEqual(['Deliver', 'Skip', 'Skip']);
  expect(tagged.map(classifierBeside(tags('a'), [sql("TAGS = 'b'")])!)).toEqual([
    'Deliver',
    'ForOther',
    'Skip',
  ]);
  expect(tagged.map(classifierBeside(tags('a'), [tags('*')])!)).toEqual(['Deliver', 'ForOther', 'ForOther']);
});

test('a consumer with one of several filters gets what they agree on', () => {
  expect(tagged.map(classifierAmong([tags('a'), tags('a || b')])!)).toEqual(['Deliver', 'ForOther', 'Skip']);
});

test('beside too many filters nothing is skipped', () => {
  const many = Array.from({ length: MAX_FILTERS }, (_, at) => tags(`other-${at}`));

  expect(tagged.map(classifierBeside(tags('a'), many)!)).toEqual(['Deliver', 'ForOther', 'ForOther']);
  expect(tagged.map(classifierAmong(many)!)).toEqual(['ForOther', 'ForOther', 'ForOther']);
});
