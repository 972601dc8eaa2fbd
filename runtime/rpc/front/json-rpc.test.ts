import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { decodeMessage, encodeResponse } from './json-rpc.ts';

test.each([
  ['[]', 'null', 'the batch is empty'],
  [JSON.stringify(Array(1001).fill(0)), 'null', 'at most 1000 calls'],
  ['null', 'null', 'must be an object'],
  ['{"id":1,"method":"a"}', '1', '"jsonrpc" must be "2.0"'],
  ['{"jsonrpc":"2.0","id":"x","method":1}', '"x"', '"method" must be a string'],
  ['{"jsonrpc":"2.0","method":"a","params":"b"}', 'null', '"params" must be an object or an array'],
  ['{"jsonrpc":"2.0","id":{"rawJSON":"1"},"method":"a"}', 'null', '"id" must be'],
  ['{"jsonrpc":"2.0","id":true,"method":"a"}', 'null', '"id" must be'],
])('invalid request %#: says why', (text, idJson, why) => {
  expect(decodeMessage(text)).toEqual({
    idJson,
    failure: { code: -32600, message: expect.stringContaining(why) },
  });
});

test.each(['9223372036854775807', '1.50', '1e999', '-7', '"\\u0000"', 'null'])(
  'the id %s comes back as it was sent',
  (id) => {
    const text = `{"jsonrpc":"2.0","id":${id},"method":"a"}`;

    expect(decodeMessage(text)).toMatchObject({ idJson: id, method: 'a', body: text });
    expect(decodeMessage(`[${text}]`)).toMatchObject([{ idJson: id, method: 'a', body: text }]);
  },
);

test('a request with too many parts is refused before it is parsed', () => {
  expect(decodeMessage(`[${'{},'.repeat(500_000)}`)).toMatchObject({
    failure: { message: expect.stringContaining('over 500000 objects, arrays and fields') },
  });
});

test('a call has the same id and method in every order of its members, with or without spaces', async () => {
  const id = fc.oneof(fc.nat(), fc.uuid(), fc.string(), fc.double({ noNaN: true, noDefaultInfinity: true }));
  const timeoutMs = fc.oneof(fc.nat(9), fc.constant('2s'));
  const metadata = fc.record({ a: fc.constant(',"meta":{'), meta: fc.record({ timeoutMs }) });
  const meta = fc.record({ metadata, timeoutMs }, { requiredKeys: [] });
  const params = fc.oneof(
    fc.array(fc.jsonValue()),
    fc.record({ a: fc.jsonValue(), id: fc.nat(), meta }, { requiredKeys: ['a', 'id'] }),
  );
  const members = fc.record(
    {
      jsonrpc: fc.constant('2.0'),
      id,
      method: fc.constantFrom('add', 'a.b', 'é"'),
      params,
      meta,
    },
    { requiredKeys: ['jsonrpc', 'method', 'params'] },
  );
  const order = fc.shuffledSubarray(['jsonrpc', 'id', 'method', 'params', 'meta'], { minLength: 5 });
  await fc.assert(
    fc.property(members, order, fc.constantFrom('', ' '), (request, names, space) => {
      const given = names.filter((name) => name in request);
      const text = `{${given.map((name) => `"${name}":${space}${JSON.stringify(request[name])}`).join(`,${space}`)}}`;
      // A batch is always parsed whole.
      expect([decodeMessage(text)]).toEqual(decodeMessage(`[${text}]`));
    }),
    { numRuns: 3000 },
  );
});

test("a call of Sluice's client is read without its params", () => {
  const text =
    '{"jsonrpc":"2.0","id":1,"method":"a","params":{not read},"meta":{"metadata":{"a":"b"},"timeoutMs":70}}';

  expect(decodeMessage(text)).toMatchObject({ idJson: '1', method: 'a', timeoutMs: 70 });
});

test('a request with no id is a notification', () => {
  expect(decodeMessage('{"jsonrpc":"2.0","method":"a"}')).toMatchObject({ idJson: undefined, method: 'a' });
});

test('whatever the text, every response to it is JSON', async () => {
  const field = fc.jsonValue({ maxDepth: 1 });
  const request = fc.record(
    { jsonrpc: fc.constant('2.0'), id: field, method: fc.string(), params: field },
    { requiredKeys: [] },
  );
  const shaped = fc.oneof(request, fc.array(request)).map((message) => JSON.stringify(message));
  await fc.assert(
    fc.property(fc.oneof(fc.string({ unit: 'binary' }), fc.json(), shaped), (text) => {
      for (const { idJson = 'null', failure } of [decodeMessage(text)].flat())
        expect(JSON.parse(encodeResponse(idJson, failure ?? '1')).jsonrpc).toBe('2.0');
    }),
  );
});

test('each request of a batch keeps its own long id, whatever else is called id', () => {
  const call = (id) => `{"params":{"id":1e30,"a":[1,2]},"x":"id","jsonrpc":"2.0","method":"m","id" : ${id}}`;

  const decoded = decodeMessage(`[${call('9007199254740993')},7,${call('"a"')},${call('-1.50')}]`);

  expect(decoded.map(({ idJson }) => idJson)).toEqual(['9007199254740993', 'null', '"a"', '-1.50']);
});
