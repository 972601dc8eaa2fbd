import { z } from 'zod';

/** A structural schema is the subset of OpenAPI that a CRD may hold. */
export interface StructuralSchema {
  type?: string;
  description?: string;
  default?: unknown;
  enum?: unknown[];
  format?: string;
  pattern?: string;
  minimum?: number;
  maximum?: number;
  required?: string[];
  properties?: Record<string, StructuralSchema>;
  additionalProperties?: StructuralSchema;
  items?: StructuralSchema;
  'x-kubernetes-int-or-string'?: true;
  'x-kubernetes-preserve-unknown-fields'?: true;
  'x-kubernetes-validations'?: { rule: string; message: string }[];
}

type Source = Omit<StructuralSchema, 'properties' | 'additionalProperties' | 'items'> & {
  properties?: Record<string, Source>;
  additionalProperties?: Source | false;
  items?: Source;
  anyOf?: Source[];
};

const KEYWORDS_KEPT = new Set([
  'type',
  'description',
  'default',
  'enum',
  'format',
  'nullable',
  'pattern',
  'minimum',
  'maximum',
  'minLength',
  'maxLength',
  'minItems',
  'maxItems',
  'maxProperties',
  'required',
  'x-kubernetes-validations',
  'x-kubernetes-preserve-unknown-fields',
  'x-kubernetes-list-type',
  'x-kubernetes-list-map-keys',
]);

/** Converts a zod schema for a CRD. An unknown keyword throws, because the API server would drop or misread it. */
export function toStructuralSchema(schema: z.ZodType): StructuralSchema {
  return convert(z.toJSONSchema(schema, { target: 'openapi-3.0', io: 'input' }) as Source, '');
}

function convert(source: Source, path: string): StructuralSchema {
  const { properties, additionalProperties, items, anyOf, ...plain } = source;
  const unknown = Object.keys(plain).find((keyword) => !KEYWORDS_KEPT.has(keyword));
  if (unknown) throw new Error(`${path}: a CRD cannot express "${unknown}"`);
  if (anyOf) return { ...plain, ...convertQuantity(anyOf, path) };
  if (!plain.type) throw new Error(`${path}: a CRD needs a type here`);
  if (additionalProperties && Object.keys(additionalProperties).length === 0)
    return convert({ ...plain, properties, 'x-kubernetes-preserve-unknown-fields': true }, path);
  if (properties && additionalProperties) throw new Error(`${path}: a CRD cannot mix fields and a map`);

  const result: StructuralSchema = withFormat(plain);
  if (properties && Object.keys(properties).length > 0) {
    result.properties = Object.fromEntries(
      Object.entries(properties).map(([name, field]) => [name, convert(field, `${path}.${name}`)]),
    );
  }
  if (additionalProperties) result.additionalProperties = convert(additionalProperties, `${path}.*`);
  if (items) result.items = convert(items, `${path}[]`);
  return result;
}

function withFormat(schema: StructuralSchema): StructuralSchema {
  const result = { ...schema };
  if (result.format === 'date-time') delete result.pattern;
  if (result.type === 'integer') result.format = 'int64';
  if (result.minimum === Number.MIN_SAFE_INTEGER) delete result.minimum;
  if (result.maximum === Number.MAX_SAFE_INTEGER) delete result.maximum;
  return result;
}

/** Converts the only union that a CRD can hold, which is a number or a string that spells one. */
function convertQuantity(options: Source[], path: string): StructuralSchema {
  const [number, text] = options.map((option) => convert(option, path));
  if (options.length === 2 && number && text?.type === 'string') {
    const { type: _, ...constraints } = { ...text, minimum: number.minimum };
    if (number.type === 'integer') return { ...constraints, 'x-kubernetes-int-or-string': true };
    // Pods take `cpu: 0.5`, which int-or-string would refuse.
    if (number.type === 'number') return { ...constraints, 'x-kubernetes-preserve-unknown-fields': true };
  }
  throw new Error(`${path}: a CRD cannot express this union`);
}
