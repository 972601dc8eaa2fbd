import protobuf, { type Field, type Type } from 'protobufjs8';
import { isValueType } from './well-known.ts';

/** These options give values as protobuf's JSON has them. */
const AS_JSON = { longs: String, enums: String, defaults: true, oneofs: true };

/**
 * A handler reads an optional proto2 field that was not sent as its default, and a Value as null. Both are values in a
 * result. This key, which a spread copies, lets an echo of the request leave such a field unset.
 */
export const IS_UNSENT = Symbol('isUnsent');

export type IsUnsent = (field: Field, value: unknown) => boolean;

/** proto2 lets a string have invalid UTF-8, which would reach the handler as other text. */
class StrictReader extends protobuf.BufferReader {
  override string(): string {
    return this.stringVerify();
  }
}

// The library keeps a map's 64-bit key as eight characters, and takes them for a decimal key if they are all digits.
protobuf.util.longToHash = String;

const prepared = new WeakSet<Type>();

/** Returns a function that decodes a request into what its handler sees. */
export function createDecoder(type: Type): (bytes: Buffer) => unknown {
  prepare(type);
  return (bytes) => type.toObject(type.decode(new StrictReader(bytes)), AS_JSON);
}

function prepare(type: Type): void {
  if (prepared.has(type)) return;
  prepared.add(type);
  for (const field of type.fieldsArray) {
    if (field.resolvedType instanceof protobuf.Type) prepare(field.resolvedType);
    // The library decodes a default that happens to look like Base64.
    if (field.bytes && field.getOption('default'))
      field.typeDefault = Buffer.from(field.getOption('default') as string);
  }
  const ambiguous = type.fieldsArray.filter(hidesPresence);
  if (ambiguous.length > 0) markUnsentFields(type, ambiguous);
  // A Value that has no kind would otherwise look like the data `{}`.
  if (isValueType(type)) afterToObject(type, (object) => (object.kind ??= undefined));
}

function hidesPresence(field: Field): boolean {
  if (field.repeated || field.map || field.required || field.partOf) return false;
  return field.resolvedType instanceof protobuf.Type ? isValueType(field.resolvedType) : field.hasPresence;
}

function markUnsentFields(type: Type, fields: readonly Field[]): void {
  const defaults = type.toObject(type.create(), AS_JSON);
  afterToObject(type, (object, message) => {
    if (fields.every(({ name }) => Object.hasOwn(message, name))) return;
    const isUnsent: IsUnsent = ({ parent, name }, value) =>
      parent === type &&
      !Object.hasOwn(message, name) &&
      (Buffer.isBuffer(value) && Buffer.isBuffer(defaults[name])
        ? value.equals(defaults[name])
        : Object.is(value, defaults[name]));
    object[IS_UNSENT] = isUnsent;
  });
}

/** The library calls each type's own `toObject`, at whatever depth a message of it lies. */
function afterToObject(
  type: Type,
  amend: (object: Record<string | symbol, unknown>, message: object) => void,
): void {
  const toObject = type.setup().toObject.bind(type);
  type.toObject = (...args) => {
    const object = toObject(...args);
    amend(object, args[0]);
    return object;
  };
}
