import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { loadSync } from '@grpc/proto-loader';
import protobuf from 'protobufjs';
import { afterAll, expect, test } from 'vitest';
import { EVERY_FIELD } from '../../../test/support/every-field.ts';
import { loadProtos } from '../runner/protos.ts';
import { encodeTextFrame, PREFIX_BYTES } from '../../grpc/framing.ts';

const dir = mkdtempSync(join(tmpdir(), 'sluice-protos-'));
afterAll(() => rmSync(dir, { recursive: true }));
for (const [name, text] of Object.entries(EVERY_FIELD)) writeFileSync(join(dir, name), text);
const codec = loadProtos([join(dir, 'every.proto')], new Map(), new Set()).codecs.get('/every.Mirror/Echo');
const client = loadSync(join(dir, 'every.proto'), { longs: String, enums: String })['every.Mirror'].Echo;

const unframe = (frame) => Buffer.from(frame, 'latin1').subarray(PREFIX_BYTES);
/** Returns what a grpc-js client reads, which shows only the fields that were written. */
const received = (result) => client.responseDeserialize(unframe(codec.encode(result)));
const request = (fields) => codec.decode(encodeTextFrame(client.requestSerialize(fields)));
const struct = (fields) => ({ oneStruct: { fields } });
const loop = (name) => {
  const object = {};
  return Object.assign(object, { [name]: object });
};

class Row {
  oneInt32 = 1;
  get oneString() {
    return 'a';
  }
}

/** This class is shaped like an ORM's rows. */
class Model {
  state = { isNew: false };
  dataValues;
  constructor(dataValues) {
    this.dataValues = dataValues;
  }
  toJSON() {
    return this.dataValues;
  }
}

test.each([
  [new Model({ typo: 1 }), 'result.typo is not a field'],
  [
    { oneInt32: 2 ** 32 + 5 },
    'oneInt32 must be an integer from -2147483648 to 2147483647, but is 4294967301',
  ],
  [{ oneInt32: 1.5 }, 'oneInt32 must be an integer'],
  [{ oneSint32: NaN }, 'oneSint32 must be an integer'],
  [{ oneSfixed32: '' }, 'oneSfixed32 must be an integer'],
  [{ oneInt32: true }, 'oneInt32 must be an integer'],
  [{ oneInt32: 2n ** 31n }, 'oneInt32 must be an integer'],
  [{ oneUint32: -1 }, 'oneUint32 must be an integer from 0'],
  [{ oneInt64: 2 ** 53 }, 'oneInt64 is a number past 2^53'],
  [{ oneInt64: 2n ** 63n }, 'oneInt64 must be an integer'],
  [{ oneInt64: '12abc' }, 'oneInt64 must be an integer'],
  [{ oneInt64: new Date(0) }, 'but is a Date'],
  [{ oneUint64: '18446744073709551616' }, 'oneUint64 must be an integer'],
  [{ oneFixed64: protobuf.util.Long.fromNumber(-1) }, 'oneFixed64 must be an integer from 0'],
  [{ oneFloat: 1e39 }, "oneFloat must be a number within a float's range"],
  [{ oneDouble: '1e999' }, 'oneDouble must be a number'],
  [{ oneDouble: '' }, 'oneDouble must be a number'],
  [{ oneDouble: 2n ** 53n + 1n }, 'oneDouble must be a number that a double holds exactly'],
  [{ oneBool: 'false' }, 'oneBool must be true or false, but is "false"'],
  [{ oneInt32: '5.01' }, 'oneInt32 must be an integer'],
  [{ oneDouble: new Date(0) }, 'oneDouble must be a number'],
  [{ $type: 'every.Text' }, 'result.$type is not a field'],
  [{ oneString: NaN }, 'oneString must be a string, but is NaN'],
  [{ oneString: 2 ** 53 }, 'oneString must be a string'],
  [{ oneString: false }, 'oneString must be a string, but is false'],
  [{ oneString: new Date(NaN) }, 'but is an invalid Date'],
  [{ oneString: Buffer.from('a') }, 'oneString must be a string'],
  [{ oneStruct: new Map().set(1, 'a').set('1', 'b') }, 'oneStruct["1"] has the same key twice'],
  [{ oneString: { password: 'hunter2' } }, /oneString must be a string, but is an object$/],
  [{ oneString: '🍵'.slice(0, 1) }, 'oneString has half of a surrogate pair'],
  [{ oneBytes: 'hello' }, 'oneBytes must be a Buffer'],
  [{ oneBytes: 'some text...' }, 'oneBytes must be a Buffer'],
  [{ oneBytes: 'abc' }, 'oneBytes must be a Buffer'],
  [{ oneBytes: [256] }, 'oneBytes must be a Buffer'],
  [{ oneBytes: new Uint16Array(1) }, 'oneBytes must be a Buffer'],
  [{ oneColor: 'BLUE' }, 'oneColor must be a value of the enum every.Color, but is "BLUE"'],
  [{ oneColor: 'constructor' }, 'oneColor must be a value of the enum'],
  [{ oneColor: 0.5 }, 'oneColor must be an integer'],
  [{ legacy: { id: 1, level: 7 } }, 'legacy.level must be a value of the enum'],
  [{ legacy: {} }, 'legacy.id is required'],
  [{ typo: 1 }, 'result.typo is not a field of every.Every'],
  [{ one_string: 'a' }, 'name it oneString'],
  [JSON.parse('{"__proto__":{}}'), 'result.__proto__ is not a field'],
  [{ oneEmpty: { ok: true } }, 'oneEmpty.ok is not a field'],
  [{ pickBool: false, pickString: '' }, 'pickString is set together with pickBool, in the oneof choice'],
  [{ choice: { pickBool: true } }, 'choice is a oneof'],
  [{ manyString: 'abc' }, 'manyString must be an array'],
  [{ manyString: new Set(['a']) }, 'but is a Set'],
  [{ manyInt32: [1, null] }, 'manyInt32[1] must be an integer'],
  [{ manyEvery: [{}, null] }, 'manyEvery[1] must be an object'],
  [{ manyInt32Value: [null] }, 'manyInt32Value[0] must be a value'],
  [
    { manyEvery: [{ keyedEvery: { a: { oneBool: 2 } } }] },
    'result.manyEvery[0].keyedEvery["a"].oneBool must',
  ],
  [{ keyedString: { a: undefined } }, 'keyedString["a"] must be a string'],
  [{ keyedInt32: [1] }, 'keyedInt32 must be an object or a Map'],
  [{ byInt32: { 4294967301: 'a' } }, 'byInt32["4294967301"] has a key that must be an integer'],
  [{ byInt64: { '01': 'a' } }, 'has a key that must be an integer in plain digits'],
  [{ byBool: { yes: 'a' } }, 'byBool["yes"] has a key that must be true or false'],
  [{ byInt64: new Map().set(1, 'a').set(1n, 'b') }, 'byInt64 has the same key twice'],
  [{ oneEvery: new Map([['oneBool', true]]) }, 'but is a Map'],
  [{ oneEvery: Promise.resolve({}) }, 'but is a Promise'],
  [{ oneTimestamp: new Date(NaN) }, 'but is an invalid Date'],
  [{ oneTimestamp: 1_700_000_000 }, 'oneTimestamp must be a Date'],
  [{ oneTimestamp: '2023-02-30T00:00:00Z' }, 'oneTimestamp must be a Date'],
  [{ oneTimestamp: '2023-02-03T00:00:00' }, 'oneTimestamp must be a Date'],
  [{ oneTimestamp: { seconds: 1_700_000_000_000 } }, 'oneTimestamp.seconds must be an integer'],
  [{ oneTimestamp: { nanos: -1 } }, 'oneTimestamp.nanos must be an integer'],
  [{ oneDuration: 1500 }, 'oneDuration must be a string such as "1.5s"'],
  [{ oneDuration: { seconds: 1, nanos: -1 } }, 'opposite signs'],
  [{ oneStruct: [] }, 'oneStruct must be an object'],
  [{ oneStruct: { a: [NaN] } }, 'oneStruct["a"][0] must be a value that JSON has'],
  [{ oneStruct: { a: Buffer.of(1) } }, 'oneStruct["a"] must be a value that JSON has'],
  [{ oneStruct: { a: new Date(NaN) } }, 'oneStruct["a"] must be a value that JSON has'],
  [{ oneValue: 2n ** 53n + 1n }, 'oneValue must be a number that a double holds exactly'],
  [{ oneAny: { '@type': 'every.Missing' } }, 'oneAny["@type"] must be a message'],
  [{ oneAny: { '@type': 'every.Text', text: true } }, 'oneAny.text must be a string'],
  [{ oneAny: { text: 'a' } }, 'oneAny.text is not a field'],
  [{ oneStruct: loop('a') }, 'contains itself'],
  [loop('oneEvery'), 'contains itself'],
  [[], 'result must be an object with the fields of every.Every, but is an Array'],
  ['text', 'result must be an object'],
])('result %# is refused, with the path of its fault', (result, why) => {
  expect(() => codec.encode(result)).toThrow(why);
});

test.each([
  [undefined, {}],
  [{ oneString: null, oneEvery: null, typo: undefined }, {}],
  [{ oneInt32: 0, oneBool: false, maybeString: '' }, 'same'],
  [
    { oneInt32: '-5', oneUint32: 5n, oneDouble: '1.50', oneFloat: 'NaN' },
    { oneInt32: -5, oneUint32: 5, oneDouble: 1.5, oneFloat: NaN },
  ],
  [{ oneUint64: protobuf.util.Long.MAX_UNSIGNED_VALUE }, { oneUint64: '18446744073709551615' }],
  [{ manyColor: [1, 'DARK', 77] }, { manyColor: ['RED', 'DARK', 77] }],
  [{ manyBytes: [[1], Uint8Array.of(2).buffer] }, { manyBytes: [Buffer.of(1), Buffer.of(2)] }],
  [{ manyBytes: ['aGk=', ''] }, { manyBytes: [Buffer.from('hi'), Buffer.of()] }],
  [
    { oneDouble: new Model('1.5'), oneInt32: '5.00', oneInt64: new Model('9007199254740993') },
    { oneDouble: 1.5, oneInt32: 5, oneInt64: '9007199254740993' },
  ],
  [{ $typeName: 'every.Every', oneEvery: { $type: 'every.Every' } }, { oneEvery: {} }],
  [{ manyBool: [0, 1] }, { manyBool: [false, true] }],
  [
    { manyString: [5, -0.25, 2n ** 64n, new URL('http://a/'), new Date(0)] },
    { manyString: ['5', '-0.25', '18446744073709551616', 'http://a/', '1970-01-01T00:00:00.000Z'] },
  ],
  [{ oneStringValue: new Model('65f1') }, { oneStringValue: { value: '65f1' } }],
  [{ oneTimestamp: new Model('1970-01-01T00:00:01Z') }, { oneTimestamp: { seconds: '1', nanos: 0 } }],
  [new Model({ oneInt32: 1 }), { oneInt32: 1 }],
  [{ oneValue: null }, { oneValue: { nullValue: 'NULL_VALUE' } }],
  [{ pickValue: null }, { pickValue: { nullValue: 'NULL_VALUE' } }],
  [{ pickValue: null, pickString: 'a' }, { pickString: 'a' }],
  [{ manyValue: null, keyedValue: null }, {}],
  [new Row(), { oneInt32: 1, oneString: 'a' }],
  [{ oneTimestamp: new Date(-1) }, { oneTimestamp: { seconds: '-1', nanos: 999e6 } }],
  [{ oneTimestamp: '1970-01-01T01:00:01.5+01:00' }, { oneTimestamp: { seconds: '1', nanos: 5e8 } }],
  [{ oneTimestamp: { seconds: '5', nanos: 1 } }, 'same'],
  [{ oneDuration: '-0.5s' }, { oneDuration: { seconds: '0', nanos: -5e8 } }],
  [{ oneFieldMask: 'user.displayName,age' }, { oneFieldMask: { paths: ['user.display_name', 'age'] } }],
  [{ oneBoolValue: false }, { oneBoolValue: { value: false } }],
  [{ oneInt32Value: { value: 1 } }, 'same'],
  [struct({ a: { stringValue: 'b' } }), 'same'],
  [struct({ a: { nullValue: null } }), struct({ a: { nullValue: 'NULL_VALUE' } })],
  [struct({ a: 'b' }), struct({ fields: { structValue: { fields: { a: { stringValue: 'b' } } } } })],
  [{ oneStruct: new Map([['fields', {}]]) }, struct({ fields: { structValue: {} } })],
  [
    { oneStruct: { a: new Date(0), b: undefined } },
    struct({ a: { stringValue: '1970-01-01T00:00:00.000Z' } }),
  ],
  [
    { oneValue: { kind: 'boolValue' } },
    { oneValue: { structValue: { fields: { kind: { stringValue: 'boolValue' } } } } },
  ],
  [{ manyValue: [null] }, { manyValue: [{ nullValue: 'NULL_VALUE' }] }],
  [{ oneAny: { typeUrl: 'a/b', value: Buffer.of(1) } }, { oneAny: { type_url: 'a/b', value: Buffer.of(1) } }],
  [
    { oneAny: { '@type': 'google.protobuf.Duration', value: '1s' } },
    { oneAny: { type_url: 'type.googleapis.com/google.protobuf.Duration', value: Buffer.of(8, 1, 16, 0) } },
  ],
])('result %# arrives as what it stands for', (result, expected) => {
  expect(received(result)).toEqual(expected === 'same' ? result : expected);
});

test('a proto2 field that was not sent reads as its default, and an echo sets it only once it is changed', () => {
  const { legacy } = request({ legacy: { id: 1, maybeInt32: 0 } });

  expect(legacy).toMatchObject({ retries: 3, ceiling: '9223372036854775807', magic: Buffer.from('abcd') });
  expect(received({ legacy: { ...legacy, retries: 4 } })).toEqual({
    legacy: { id: 1, maybeInt32: 0, retries: 4 },
  });
});

test('an echo leaves a Value unset if it was not sent', () => {
  const unsent = request({});

  expect(unsent.oneValue).toBe(null);
  expect(received({ ...unsent })).not.toHaveProperty('oneValue');
});

function codecOf(name, text) {
  const path = join(dir, name);
  writeFileSync(path, text);
  return loadProtos([path], new Map(), new Set()).codecs.get('/S/Call');
}

test.each([true, 'done', { rowCount: 1 }])('an rpc that returns Empty ignores the result %j', (result) => {
  const empty = codecOf(
    'nothing.proto',
    'syntax = "proto3"; import "google/protobuf/empty.proto"; service S { rpc Call(google.protobuf.Empty) returns (google.protobuf.Empty); }',
  );

  expect(unframe(empty.encode(result))).toHaveLength(0);
});

test('no result does not pass for a message with a required field', () => {
  const strict = codecOf(
    'strict.proto',
    'syntax = "proto2"; message M { required int32 id = 1; } service S { rpc Call(M) returns (M); }',
  );

  expect(() => strict.encode(undefined)).toThrow('result.id is required');
});

test.each([['api'], ['api', 'type', 'source_context', 'descriptor']])(
  '%s.proto can be imported',
  (...names) => {
    const imports = names.map((name) => `import "google/protobuf/${name}.proto";`).join('');
    const api = codecOf(
      'described.proto',
      `syntax = "proto3"; ${imports} service S { rpc Call(google.protobuf.Api) returns (google.protobuf.Api); }`,
    );
    const result = { sourceContext: { fileName: 'a.proto' }, syntax: 'SYNTAX_PROTO3' };

    expect(api.decode(api.encode(result))).toMatchObject(result);
  },
);

test('a 64-bit map key whose bytes spell digits stays itself', () => {
  const byInt64 = { [Buffer.from('12345678').readBigInt64LE()]: 'a', 12345678: 'b', '-1': 'c' };

  expect(request({ byInt64 }).byInt64).toEqual(byInt64);
});

test('an echo of a Value with no kind does not become data', () => {
  const { oneValue, oneStruct } = request({ oneValue: {}, ...struct({ a: {} }) });

  expect(received({ oneValue, oneStruct })).toEqual({ oneValue: {}, ...struct({ a: {} }) });
});

test.each([
  { where: 'a string', fields: { oneString: '~~' } },
  { where: "a map's key", fields: { byString: { '~~': 'a' } } },
  { where: 'a proto2 string', fields: { legacy: { id: 1, maybeString: '~~' } } },
])('a request with invalid UTF-8 in $where is refused', ({ fields }) => {
  const message = encodeTextFrame(client.requestSerialize(fields)).replace('~~', '\xc3(');

  expect(() => codec.decode(message)).toThrow(/^Invalid params: .*utf-8/i);
});
