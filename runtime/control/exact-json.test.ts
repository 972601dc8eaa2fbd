import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { InexactError, parseExact, stringifyExact } from './exact-json.ts';

test.each([
  ['9007199254740991', 9007199254740991],
  ['9007199254740992', 9007199254740992n],
  ['-9007199254740993', -9007199254740993n],
  [
    '{"a":[1,{"id":18446744073709551615}],"b":"18446744073709551615"}',
    { a: [1, { id: 18446744073709551615n }], b: '18446744073709551615' },
  ],
  ['[1e21,9007199254740992.5,0.12345678901234567,-0]', [1e21, 2 ** 53, 0.12345678901234566, -0]],
  ['{"a":1e30,"a":9007199254740993}', { a: 9007199254740993n }],
  ['9'.repeat(4300), 10n ** 4300n - 1n],
])('text %# is read exactly', (text, value) => {
  expect(parseExact(text)).toEqual(value);
});

test('a field named __proto__ stays a field', () => {
  const text = '{"__proto__":{"id":9007199254740993}}';

  expect(stringifyExact(parseExact(text))).toBe(text);
});

test.each([
  ['{"price":-1e400}', '-1e400, which is too large for a number, in the field "price"'],
  [`{"id":${'9'.repeat(4301)}}`, 'an integer of over 4300 digits in the field "id"'],
])('text %# is refused, naming the field', (text, why) => {
  expect(() => parseExact(text)).toThrow(new InexactError(why));
});

test.each([
  [{ id: 2n ** 64n, small: -1n, text: '1n' }, '{"id":18446744073709551616,"small":-1,"text":"1n"}'],
  [{ byId: new Map([[1, new Set(['a', 2n])]]) }, '{"byId":{"1":["a",2]}}'],
  [[new Map([['a', 1]]), new Set(), {}, null, undefined], '[{"a":1},[],{},null,null]'],
  [
    { at: new Date(0), own: { toJSON: () => 3n }, none: undefined },
    '{"at":"1970-01-01T00:00:00.000Z","own":3}',
  ],
  [undefined, undefined],
])('value %# is written exactly', (value, text) => {
  expect(stringifyExact(value)).toBe(text);
});

test.each([
  [Infinity, 'Infinity, which'],
  [{ a: { b: 1 }, rows: [{ mean: -Infinity }] }, '-Infinity in the field "rows.0.mean"'],
  [{ user: Promise.resolve(1) }, 'the class Promise in the field "user"'],
  [{ names: new Map().keys() }, 'the class Map Iterator in the field "names"'],
  [new Response('text'), 'the class Response, which'],
  [[/a/], 'the class RegExp'],
  [[new ArrayBuffer(1)], 'the class ArrayBuffer'],
  [new Map([['a', new Set([Infinity])]]), 'Infinity in the field "a.0"'],
  [new Map([[{}, 1]]), 'a Map whose keys'],
  [new Map().set(1, 'a').set('1', 'b'), 'a Map whose keys'],
])('value %# is refused, naming the field', (value, why) => {
  expect(() => stringifyExact(value)).toThrow(why);
});

test('NaN and an invalid Date are written as null, and their fields are named', () => {
  const named = [];

  const text = stringifyExact(
    { mean: NaN, at: [new Date('never'), null] },
    { onNoValue: (it) => named.push(it) },
  );

  expect(text).toBe('{"mean":null,"at":[null,null]}');
  expect(named).toEqual(['NaN in the field "mean"', 'an invalid Date in the field "at.0"']);
});

test('a Map that holds itself is found to be a cycle', () => {
  const map = new Map();

  expect(() => stringifyExact(map.set('self', map))).toThrow('circular');
});

test('any value comes back with its large integers, beside any other JSON', async () => {
  const large = fc.bigInt({ min: 2n ** 53n, max: 2n ** 200n });
  await fc.assert(
    fc.property(fc.json(), large, (json, integer) => {
      const text = `[${JSON.stringify(JSON.parse(json))},${integer},{"a":${-integer}}]`;

      expect(parseExact(text)).toMatchObject({ 1: integer, 2: { a: -integer } });
      expect(stringifyExact(parseExact(text))).toBe(text);
    }),
  );
});
