import type { ExposedMethod } from '../model/discovery.ts';
import type { Implementation } from './implementation.ts';
import { type Field, type JsonSchema, JsonSchemas } from './json-schemas.ts';

/** This matches an escaped colon, a param with its pattern if it has one, or a wildcard. */
const PATH_PART = /::|:([^-./(]+)(?:\((?:\\.|[^()\\]|\([^()]*\))*\))?|\*$/g;
const OPTIONAL_PARAM = /\/:[^/()]*\?$/;
const VERBS_WITH_BODY = new Set(['post', 'put', 'patch']);

const FAILURE = {
  description: 'The call failed.',
  content: asJson({
    type: 'object',
    required: ['error'],
    properties: {
      error: {
        type: 'object',
        required: ['code', 'message'],
        properties: { code: { type: 'integer' }, message: { type: 'string' }, data: {} },
      },
    },
  }),
};

/** Describes the methods that have routes. The result is an OpenAPI document without its `info`. */
export function toOpenApi(exposed: readonly (ExposedMethod & Implementation)[]): object {
  const schemas = new JsonSchemas('draft-2020-12');
  const paths: Record<string, Record<string, object>> = {};
  for (const method of exposed.filter(({ route }) => route)) {
    const { name, description, route, isRaw, needsToken } = method;
    const [upperVerb, pattern] = route!.split(' ') as [string, string];
    const verb = upperVerb.toLowerCase();
    const input = schemas.convert(name, 'input', method.input);
    const output = method.output && asJson(schemas.convert(name, 'output', method.output));
    for (const [at, { path, names }] of toTemplates(pattern).entries()) {
      const hasBody = VERBS_WITH_BODY.has(verb);
      (paths[path] ??= {})[verb] ??= {
        operationId: at === 0 ? name : `${name}.short`,
        description,
        ...describeRequest(input, schemas.fieldsOf(input), names, hasBody && !isRaw),
        ...(hasBody && isRaw && { requestBody: { content: { '*/*': {} } } }),
        responses: {
          ...(output
            ? { 200: { description: 'The result.', content: output } }
            : { '2XX': { description: 'The result, if there is one.' } }),
          default: { $ref: '#/components/responses/Failure' },
        },
        security: needsToken ? [{ token: [] }] : undefined,
      };
    }
  }
  const securitySchemes = exposed.some(({ needsToken }) => needsToken)
    ? { token: { type: 'http', scheme: 'bearer' } }
    : undefined;
  const components = { schemas: schemas.components, responses: { Failure: FAILURE }, securitySchemes };
  return { openapi: '3.1.0', paths, components };
}

/** OpenAPI has no optional param in a path, so a route that ends in one is two paths. */
function toTemplates(pattern: string): { path: string; names: string[] }[] {
  const patterns = OPTIONAL_PARAM.test(pattern)
    ? [pattern.slice(0, -1), pattern.replace(OPTIONAL_PARAM, '') || '/']
    : [pattern];
  return patterns.map((it) => {
    const names: string[] = [];
    const path = it.replaceAll(PATH_PART, (part, name: string = part) => {
      if (part === '::') return ':';
      names.push(name);
      return `{${name}}`;
    });
    return { path, names };
  });
}

/** The fields that the path does not give are in the body if there is one, and otherwise in the query. */
function describeRequest(
  input: JsonSchema,
  fields: readonly Field[] | undefined,
  inPath: readonly string[],
  hasBody: boolean,
): object {
  const parameters: object[] = inPath.map((name) => ({
    name,
    in: 'path',
    required: true,
    schema: fields?.find((it) => it.name === name)?.schema ?? { type: 'string' },
  }));
  if (!fields) {
    if (hasBody) return { parameters, requestBody: { content: asJson(input) } };
    // A query's object stands for all the fields of the query.
    const query = Object.keys(input).length > 0 ? [{ name: 'params', in: 'query', schema: input }] : [];
    return { parameters: [...parameters, ...query] };
  }
  const rest = fields.filter(({ name }) => !inPath.includes(name));
  if (!hasBody || rest.length === 0)
    return { parameters: [...parameters, ...rest.map((field) => ({ ...field, in: 'query' }))] };
  const required = rest.filter((it) => it.required).map(({ name }) => name);
  const properties = Object.fromEntries(rest.map(({ name, schema }) => [name, schema]));
  const body =
    inPath.length === 0 ? input : { ...input, $ref: undefined, type: 'object', properties, required };
  return { parameters, requestBody: { required: required.length > 0, content: asJson(body) } };
}

function asJson(schema: JsonSchema): object {
  return { 'application/json': { schema } };
}
