import type { Schema } from '../../service/index.ts';

export type JsonSchema = Readonly<Record<string, unknown>>;

type Side = 'input' | 'output';

/** A library that follows Standard JSON Schema has this beside `validate`. */
interface Convertible {
  readonly jsonSchema?: Record<Side, (options: { target: string; libraryOptions: object }) => JsonSchema>;
}

export interface Field {
  readonly name: string;
  readonly required: boolean;
  readonly schema: JsonSchema;
}

/** By default zod refuses a whole schema for one type that JSON Schema lacks. Two of those have a known form in JSON. */
const ZOD_OPTIONS = {
  unrepresentable: 'any',
  override({ zodSchema, jsonSchema }: { zodSchema: { type?: string }; jsonSchema: object }): void {
    if (zodSchema.type === 'date') Object.assign(jsonSchema, { type: 'string', format: 'date-time' });
    if (zodSchema.type === 'bigint') Object.assign(jsonSchema, { type: 'integer' });
  },
};
const COMPONENTS = '#/components/schemas/';
/** This splits a reference into the name of a definition, if it is to one, and the rest. */
const POINTER = /^#(?:\/(?:\$defs|definitions)\/([^/]+))?(.*)$/s;
/** These keywords hold values, in which a `$ref` is only data. */
const VALUE_KEYWORDS = new Set(['const', 'default', 'enum', 'examples']);
/** These keywords hold schemas under names of the user's choice. */
const NAMED_SCHEMAS = new Set(['properties', 'patternProperties', '$defs', 'definitions']);

/** Converts the schemas of one document, and collects those that belong in its `components.schemas`. */
export class JsonSchemas {
  readonly components: Record<string, JsonSchema> = {};
  readonly #target: string;

  constructor(target: 'draft-2020-12' | 'draft-07') {
    this.#target = target;
  }

  /** A schema that is missing, or that its library cannot convert, allows any value. */
  convert(method: string, side: Side, given: Schema | undefined): JsonSchema {
    const { $schema: _dialect, $defs, definitions, ...root } = this.#ask(given, side);
    const defined = new Map(Object.entries(($defs ?? definitions ?? {}) as JsonSchema));
    const keys = new Map<unknown, string>();
    // A reference is relative to the whole document, so what it refers to needs a place of its own there.
    const move = (pointer: string): string => {
      const [, step, rest] = POINTER.exec(pointer)!;
      const name = step && decodeStep(step);
      const target = name === undefined ? root : defined.get(name);
      if (!keys.has(target)) {
        const key = this.#freeKey(name === undefined ? `${method}.${side}` : `${method}.${side}.${name}`);
        keys.set(target, key);
        // The key is taken first, since the schema may refer to itself or to another of a like name.
        this.components[key] = {};
        this.components[key] = mapReferences(target ?? {}, move) as JsonSchema;
      }
      return `${COMPONENTS}${keys.get(target)}${rest}`;
    };
    return mapReferences(root, move) as JsonSchema;
  }

  /** Returns the fields of an object's schema, or undefined if it has no fixed list of them. */
  fieldsOf(schema: JsonSchema): Field[] | undefined {
    const { properties, required = [] } = this.resolve(schema) as {
      properties?: Record<string, JsonSchema>;
      required?: string[];
    };
    return (
      properties &&
      Object.entries(properties).map(([name, it]) => ({
        name,
        required: required.includes(name),
        schema: it,
      }))
    );
  }

  /** Returns the schema to which this one only refers, or else this one. */
  resolve(schema: JsonSchema): JsonSchema {
    const { $ref } = schema;
    return (typeof $ref === 'string' && this.components[$ref.replace(COMPONENTS, '')]) || schema;
  }

  #ask(schema: Schema | undefined, side: Side): JsonSchema {
    try {
      const { jsonSchema } = (schema?.['~standard'] ?? {}) as Convertible;
      return jsonSchema?.[side]({ target: this.#target, libraryOptions: ZOD_OPTIONS }) ?? {};
    } catch (error) {
      return { description: `Its schema has no form in JSON Schema: ${String(error)}` };
    }
  }

  #freeKey(name: string): string {
    const key = name.replaceAll(/[^\w.-]/g, '_');
    return Object.hasOwn(this.components, key) ? this.#freeKey(`${key}_`) : key;
  }
}

function mapReferences(value: unknown, move: (pointer: string) => string, hasNames = false): unknown {
  if (Array.isArray(value)) return value.map((it) => mapReferences(it, move));
  if (typeof value !== 'object' || value === null) return value;
  const entries = Object.entries(value).map(([key, part]: [string, unknown]) => {
    if (hasNames) return [key, mapReferences(part, move)];
    if (key === '$ref' && typeof part === 'string' && /^#(\/|$)/.test(part)) return [key, move(part)];
    return [key, VALUE_KEYWORDS.has(key) ? part : mapReferences(part, move, NAMED_SCHEMAS.has(key))];
  });
  return Object.fromEntries(entries);
}

function decodeStep(step: string): string {
  return step.replaceAll('~1', '/').replaceAll('~0', '~');
}
