// Checks a result against its message type while it writes it, so that the check costs no second pass.
import protobuf, { type Field, type MapField, type OneOf, type Type, type Writer } from 'protobufjs8';
import { IS_UNSENT, type IsUnsent } from './decoder.ts';
import { isRecord, MisfitError, mustBe } from './misfit.ts';
import { enumWriter, jsonOf, SCALARS, textOf } from './scalars.ts';
import { checkDepth, type Conversion, CONVERSIONS, isValueType } from './well-known.ts';

type Write = (writer: Writer, value: unknown, depth: number) => unknown;
type Fields = Record<string, unknown> & { [IS_UNSENT]?: IsUnsent };

interface FieldWriter {
  readonly field: Field;
  /** This is unset for a proto3 `optional` field, which is a oneof of one member. */
  readonly oneof: OneOf | undefined;
  readonly takesNull: boolean;
  readonly write: Write;
}

const WIRE_TYPE = { delimited: 2, startGroup: 3, endGroup: 4 };
const SCALAR_WIRE_TYPES: Readonly<Record<string, number>> = protobuf.types.basic;
const CANONICAL_INTEGER = /^(0|-?[1-9]\d*)$/;
const BOOL_KEYS = new Map<unknown, boolean>([
  ['true', true],
  ['false', false],
]);

const messageWriters = new WeakMap<Type, MessageWriter>();

/**
 * The encoder throws a `MisfitError` for a result that the type cannot hold. A missing result becomes the empty
 * message.
 */
export function createEncoder(type: Type): (result: unknown) => Buffer {
  // An rpc that returns Empty says that its caller wants no result, so nothing is lost by dropping it.
  if (type.fullName === '.google.protobuf.Empty') return () => Buffer.alloc(0);
  if (isValueType(type))
    return (result) => (result === undefined ? Buffer.alloc(0) : encode(type, result, 0));
  return (result) => encode(type, result ?? {}, 0);
}

function encode(type: Type, value: unknown, depth: number): Buffer {
  const writer = protobuf.Writer.create();
  writerOf(type).write(writer, value, depth);
  return writer.finish(true) as Buffer;
}

function writerOf(type: Type): MessageWriter {
  let writer = messageWriters.get(type);
  if (!writer) messageWriters.set(type, (writer = new MessageWriter(type)));
  return writer;
}

class MessageWriter {
  readonly #type: Type;
  readonly #convert: Conversion | undefined;
  readonly #fields = new Map<string, FieldWriter>();
  readonly #required: readonly string[];

  constructor(type: Type) {
    this.#type = type;
    this.#convert = CONVERSIONS.get(type.fullName);
    this.#required = type.fieldsArray.filter((field) => field.required).map((field) => field.name);
    for (const field of type.fieldsArray) {
      const oneof = field.partOf && field.partOf.oneof.length > 1 ? field.partOf : undefined;
      const takesNull = isValueType(field.resolvedType) && !field.repeated && !field.map;
      this.#fields.set(field.name, { field, oneof, takesNull, write: fieldWriter(field) });
    }
  }

  write(writer: Writer, value: unknown, depth: number): void {
    checkDepth(depth);
    const fields = this.#fieldsOf(this.#convert ? this.#converted(value, depth) : value);
    const isUnsent = fields[IS_UNSENT];
    let chosen: Field[] | undefined;
    let name = '';
    try {
      for (name in fields) {
        const item = fields[name];
        if (item === undefined) continue;
        const known = this.#fields.get(name);
        if (!known) this.#checkOtherKey(name, item);
        if (!known || isUnset(known, item, fields) || isUnsent?.(known.field, item)) continue;
        if (known.oneof) choose((chosen ??= []), known.field);
        known.write(writer, item, depth);
      }
      for (name of this.#required)
        if (fields[name] === undefined || fields[name] === null) throw new MisfitError('is required');
    } catch (error) {
      throw MisfitError.inField(error, name);
    }
  }

  #converted(value: unknown, depth: number): unknown {
    return this.#convert!(value, { type: this.#type, encode: (type, item) => encode(type, item, depth + 1) });
  }

  /** An instance of a class may have its fields as getters, which a loop over its keys would miss. */
  #fieldsOf(value: unknown): Fields {
    if (typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype)
      return value as Fields;
    if (!isRecord(value)) throw mustBe(`an object with the fields of ${this.#type.fullName.slice(1)}`, value);
    // A message of protobufjs inherits a default for every field that it does not have.
    if ('$type' in value) return { ...value };
    // An ORM's row has its own state in its keys, and only its data in what `toJSON` gives.
    const json = jsonOf(value);
    const fields = { ...(isRecord(json) ? json : value) };
    for (const name of this.#fields.keys())
      if (name in value && !(name in Object.prototype)) fields[name] = value[name];
    return fields;
  }

  /** In a request, the name of a oneof tells which member is set, so an echo has that key too. */
  #checkOtherKey(name: string, value: unknown): void {
    const type = this.#type;
    // Code from ts-proto and protobuf-es puts the type's name in each message.
    if ((name === '$type' || name === '$typeName') && value === type.fullName.slice(1)) return;
    const oneof = type.oneofsArray.find((it) => it.name === name);
    if (oneof) {
      if (value === null || oneof.oneof.includes(value as string)) return;
      throw new MisfitError(`is a oneof; set one of ${oneof.oneof.join(', ')} in its place`);
    }
    const camelCase = protobuf.util.camelCase(name);
    const hint = this.#fields.has(camelCase) ? `; name it ${camelCase}` : '';
    throw new MisfitError(`is not a field of ${type.fullName.slice(1)}${hint}`);
  }
}

/** Null leaves a field unset, unless the field is a Value and no other member of its oneof is given. */
function isUnset({ field, oneof, takesNull }: FieldWriter, item: unknown, fields: Fields): boolean {
  if (item !== null) return false;
  return (
    !takesNull || oneof?.oneof.some((name) => name !== field.name && fields[name] !== undefined) === true
  );
}

function choose(chosen: Field[], field: Field): void {
  const rival = chosen.find((it) => it.partOf === field.partOf);
  if (rival) throw new MisfitError(`is set together with ${rival.name}, in the oneof ${field.partOf!.name}`);
  chosen.push(field);
}

function fieldWriter(field: Field): Write {
  if (field.map) return mapWriter(field);
  if (!field.repeated) return taggedWriter(field, field.id);
  const isPacked = field.packed && wireTypeOf(field) !== WIRE_TYPE.delimited;
  const writeItem: Write = isPacked ? scalarWriter(field) : taggedWriter(field, field.id);
  const tag = tagOf(field.id, WIRE_TYPE.delimited);
  return (writer, items, depth) => {
    if (!Array.isArray(items)) throw mustBe('an array', items);
    if (items.length === 0) return;
    if (isPacked) writer.uint32(tag).fork();
    let index = 0;
    try {
      for (; index < items.length; index++) writeItem(writer, items[index], depth);
    } catch (error) {
      throw MisfitError.atKey(error, index);
    }
    if (isPacked) writer.ldelim();
  };
}

function mapWriter(field: Field): Write {
  const tag = tagOf(field.id, WIRE_TYPE.delimited);
  const writeKey = keyWriter((field as unknown as MapField).keyType);
  const writeValue = taggedWriter(field, 2);
  const writeEntry = (writer: Writer, key: unknown, value: unknown, depth: number): void => {
    try {
      writeKey(writer.uint32(tag).fork(), key);
      writeValue(writer, value, depth);
      writer.ldelim();
    } catch (error) {
      throw MisfitError.atKey(error, key);
    }
  };
  return (writer, map, depth) => {
    if (map instanceof Map) {
      for (const [key, value] of map) writeEntry(writer, key, value, depth);
      if (new Set(map.keys().map((key) => textOf(key) ?? String(key))).size < map.size)
        throw new MisfitError('has the same key twice');
    } else if (isRecord(map)) {
      for (const key of Object.keys(map)) writeEntry(writer, key, map[key], depth);
    } else {
      throw mustBe('an object or a Map', map);
    }
  };
}

function keyWriter(type: string): (writer: Writer, key: unknown) => void {
  const tag = tagOf(1, SCALAR_WIRE_TYPES[type]!);
  const write = SCALARS[type]!;
  const isInteger = type !== 'string' && type !== 'bool';
  return (writer, key) => {
    try {
      // "1" and "01" would be one key, and one of their values would be lost.
      if (isInteger && typeof key === 'string' && !CANONICAL_INTEGER.test(key))
        throw mustBe('an integer in plain digits', key);
      write(writer.uint32(tag), type === 'bool' ? (BOOL_KEYS.get(key) ?? key) : key);
    } catch (error) {
      throw error instanceof MisfitError ? new MisfitError(`has a key that ${error.message}`) : error;
    }
  };
}

/** Writes one value of the field's type under the given field number. */
function taggedWriter(field: Field, id: number): Write {
  const { resolvedType } = field;
  const isGroup = field.delimited && !field.map;
  const tag = tagOf(id, isGroup ? WIRE_TYPE.startGroup : wireTypeOf(field));
  if (!(resolvedType instanceof protobuf.Type)) {
    const write = scalarWriter(field);
    return (writer, value) => write(writer.uint32(tag), value);
  }
  // The writer is looked up on first use, since a type may contain itself.
  let message: MessageWriter | undefined;
  return (writer, value, depth) => {
    message ??= writerOf(resolvedType);
    message.write(isGroup ? writer.uint32(tag) : writer.uint32(tag).fork(), value, depth + 1);
    return isGroup ? writer.uint32(tagOf(id, WIRE_TYPE.endGroup)) : writer.ldelim();
  };
}

function scalarWriter({ type, resolvedType }: Field): (typeof SCALARS)[string] {
  return resolvedType instanceof protobuf.Enum ? enumWriter(resolvedType) : SCALARS[type]!;
}

function wireTypeOf({ type, resolvedType }: Field): number {
  if (resolvedType instanceof protobuf.Type) return WIRE_TYPE.delimited;
  return SCALAR_WIRE_TYPES[resolvedType ? 'int32' : type]!;
}

function tagOf(id: number, wireType: number): number {
  return id * 8 + wireType;
}
