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
    const { $schema: _dialect, ...whole } = this.#ask(given, side);
    const key = this.#freeKey(`${method}.${side}`);
    let hasReferences = false;
    const moved = mapReferences(whole, (pointer) => {
      hasReferences = true;
      return `#/components/schemas/${key}${pointer.slice(1)}`;
    }) as JsonSchema;
    // A reference is relative to the whole document, so a schema that has any needs a place of its own there.
    if (hasReferences) this.components[key] = moved;
    const { $defs: _defs, definitions: _definitions, ...inline } = moved;
    return inline;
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
    if (typeof schema.$ref !== 'string' || !schema.$ref.startsWith('#/components/schemas/')) return schema;
    const steps = schema.$ref.split('/').slice(3);
    const found = steps.reduce<unknown>(
      (part, step) => (part as JsonSchema | undefined)?.[step.replaceAll('~1', '/').replaceAll('~0', '~')],
      this.components,
    );
    return (found as JsonSchema | undefined) ?? schema;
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
