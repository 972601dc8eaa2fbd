// .proto files with every type of field in every position.
const INTEGERS = ['int', 'uint', 'sint', 'fixed', 'sfixed'].flatMap((kind) => [`${kind}32`, `${kind}64`]);
const KEYS = [...INTEGERS, 'bool', 'string'];
const SCALARS = [...KEYS, 'double', 'float', 'bytes'];
const WRAPPERS = 'Double Float Int64 UInt64 Int32 UInt32 Bool String Bytes'
  .split(' ')
  .map((it) => `${it}Value`);
const WELL_KNOWN = [
  ...'Timestamp Duration Struct Value ListValue FieldMask Any Empty'.split(' '),
  ...WRAPPERS,
];
const TYPES = [...SCALARS, 'Color', 'Every', ...WELL_KNOWN.map((name) => `google.protobuf.${name}`)];
const IMPORTS = ['any', 'duration', 'empty', 'field_mask', 'struct', 'timestamp', 'wrappers'];

let number = 0;

/** With the prefix `one`, a `google.protobuf.FieldMask` is `one_field_mask`, which handlers see as `oneFieldMask`. */
function fields(types: string[], prefix: string, declare = (type: string) => type): string {
  const nameOf = (type: string) =>
    type
      .replace('google.protobuf.', '')
      .replace(/(?<=[a-z\d])(?=[A-Z])/g, '_')
      .toLowerCase();
  return types.map((type) => `${declare(type)} ${prefix}_${nameOf(type)} = ${++number};`).join('\n');
}

export const EVERY_FIELD = {
  'every.proto': `
syntax = "proto3";
package every;
import "legacy.proto";
${IMPORTS.map((name) => `import "google/protobuf/${name}.proto";`).join('\n')}
enum Color { NONE = 0; RED = 1; DARK = -1; }
message Every {
  ${fields(TYPES, 'one')}
  ${fields(TYPES, 'many', (type) => `repeated ${type}`)}
  ${fields(TYPES, 'maybe', (type) => `optional ${type}`)}
  ${fields(TYPES, 'keyed', (type) => `map<string, ${type}>`)}
  ${fields(KEYS, 'by', (type) => `map<${type}, string>`)}
  oneof choice { ${fields(TYPES, 'pick')} }
  Legacy legacy = 536870911;
}
message Text { string text = 1; }
service Mirror {
  rpc Echo(Every) returns (Every);
  rpc EchoEach(stream Every) returns (stream Every);
  rpc Show(Every) returns (Text);
  rpc Make(Text) returns (Every);
  rpc Fail(Text) returns (Text);
  rpc First(stream Text) returns (Text);
}`,
  'legacy.proto': `
syntax = "proto2";
package every;
import "google/protobuf/descriptor.proto";
extend google.protobuf.FieldOptions { optional bool secret = 50000; }
enum Level { LOW = 1; HIGH = 2; }
message Legacy {
  required int32 id = 1000 [(secret) = true];
  optional int32 retries = 1001 [default = 3];
  optional int64 ceiling = 1002 [default = 9223372036854775807];
  optional bytes magic = 1003 [default = "abcd"];
  optional Level level = 1004 [default = HIGH];
  repeated Level levels = 1005 [packed = true];
  optional group Extra = 1006 { optional string note = 1; }
  ${fields(SCALARS, 'maybe', (type) => `optional ${type}`)}
  ${fields(SCALARS, 'many', (type) => `repeated ${type}`)}
}`,
};
