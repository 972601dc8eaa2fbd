import { closest, distance } from 'fastest-levenshtein';
import { z } from 'zod';
import { EXPOSURE_REFUSAL, isExposed } from './exposure.ts';
import { KINDS, type Resource, type ResourceKind } from './kinds.ts';

export interface FieldError {
  readonly path: readonly PropertyKey[];
  readonly message: string;
}

export type Validated<T> = { readonly value: T } | { readonly errors: readonly FieldError[] };

/** Checks a resource and fills in its defaults. Its status is not the user's, so it is left out. */
export function validateResource<K extends ResourceKind>(
  kind: K,
  object: object,
): Validated<Extract<Resource, { kind: K }>> {
  const result = readResource(kind, object);
  const resource: Resource | undefined = 'value' in result ? result.value : undefined;
  return resource?.kind === 'BrokerCluster' && isExposed(resource.spec)
    ? { errors: [{ path: ['spec', 'external'], message: EXPOSURE_REFUSAL }] }
    : result;
}

function readResource<K extends ResourceKind>(
  kind: K,
  object: object,
): Validated<Extract<Resource, { kind: K }>> {
  const { status: _, ...written } = object as { status?: unknown };
  return validate(KINDS[kind].schema, written) as Validated<Extract<Resource, { kind: K }>>;
}

const checkedObjects = new WeakMap<object, Resource | undefined>();

/** Validates a stored resource and caches the result. The rules that apply only to new resources are skipped. */
export function validStored<K extends ResourceKind>(
  kind: K,
  object: object,
): Extract<Resource, { kind: K }> | undefined {
  if (!checkedObjects.has(object)) {
    const result = readResource(kind, object);
    checkedObjects.set(object, 'value' in result ? result.value : undefined);
  }
  return checkedObjects.get(object) as Extract<Resource, { kind: K }> | undefined;
}

export function validate<S extends z.ZodType>(schema: S, input: unknown): Validated<z.output<S>> {
  const result = schema.safeParse(input, { error: wordIssue });
  if (result.success) return { value: result.data };
  return {
    errors: result.error.issues.flatMap((issue) => {
      if (issue.code !== 'unrecognized_keys') return [{ path: issue.path, message: issue.message }];
      const known = fieldsAt(schema, issue.path);
      return issue.keys.map((key) => ({
        path: [...issue.path, key],
        message: `unknown field; ${suggest(key, known)}`,
      }));
    }),
  };
}

export function describeError({ path, message }: FieldError): string {
  return path.length > 0 ? `${z.core.toDotPath(path)}: ${message}` : message;
}

export function suggest(word: string, known: readonly string[]): string {
  const lowered = known.map((name) => name.toLowerCase());
  const nearest = closest(word.toLowerCase(), lowered);
  return distance(word.toLowerCase(), nearest) <= Math.max(2, word.length / 3)
    ? `did you mean "${known[lowered.indexOf(nearest)]}"?`
    : `use one of ${known.join(', ')}`;
}

function wordIssue(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.input === undefined) return 'this field is required';
  if (issue.code !== 'invalid_value') return undefined;
  return `${JSON.stringify(issue.input)} is not supported; use ${issue.values.map(String).join(' or ')}`;
}

function fieldsAt(schema: unknown, path: readonly PropertyKey[]): string[] {
  if (schema instanceof z.ZodOptional || schema instanceof z.ZodPrefault)
    return fieldsAt(schema.unwrap(), path);
  const [head, ...rest] = path;
  if (schema instanceof z.ZodRecord) return fieldsAt(schema.valueType, rest);
  if (schema instanceof z.ZodArray) return fieldsAt(schema.element, rest);
  const { shape } = schema as z.ZodObject;
  return head === undefined ? Object.keys(shape) : fieldsAt(shape[String(head)], rest);
}
