import type { ExposedMethod } from '../model/discovery.ts';
import type { Implementation } from './implementation.ts';
import { type JsonSchema, JsonSchemas } from './json-schemas.ts';

/** Describes the methods that clients can call by JSON-RPC. The result is an OpenRPC document without its `info`. */
export function toOpenRpc(exposed: readonly (ExposedMethod & Implementation)[]): object {
  const schemas = new JsonSchemas('draft-07');
  const methods = exposed
    .filter(({ isPublic }) => isPublic)
    .map(({ name, description, input, output }) => ({
      name,
      description,
      ...describeParams(schemas, schemas.convert(name, 'input', input)),
      result: { name: 'result', schema: schemas.convert(name, 'output', output) },
    }));
  return { openrpc: '1.3.2', methods, components: { schemas: schemas.components } };
}

/** OpenRPC lists params one by one, so a schema that is not an object or a tuple goes in an extension. */
function describeParams(schemas: JsonSchemas, whole: JsonSchema): object {
  const fields = schemas.fieldsOf(whole);
  // OpenRPC wants the required params first.
  if (fields)
    return {
      paramStructure: 'by-name',
      params: fields.toSorted((a, b) => Number(b.required) - Number(a.required)),
    };
  const { items, minItems } = schemas.resolve(whole) as { items?: unknown; minItems?: number };
  if (!Array.isArray(items))
    return { params: [], 'x-params-schema': Object.keys(whole).length > 0 ? whole : undefined };
  const params = items.map((schema: unknown, at) => ({
    name: String(at),
    required: at < (minItems ?? 0),
    schema,
  }));
  return { paramStructure: 'by-position', params };
}
