import type { Schema, Validation } from '../../service/index.ts';
import { invalidParams } from '../model/failures.ts';
import { FailureError } from './errors.ts';

const MAX_ISSUES = 20;

/** Returns what the schema makes of a value. It makes no promise unless the schema does. */
export function validate(schema: Schema, value: unknown): unknown {
  return andThen(schema['~standard'].validate(value), (verdict) => {
    const validation = verdict as Validation<unknown>;
    if (!validation.issues) return validation.value;
    const issues = validation.issues.slice(0, MAX_ISSUES).map(({ path = [], message }) => ({
      path: path.map((step) => String(typeof step === 'object' ? step.key : step)).join('.'),
      message,
    }));
    const why = issues.map(({ path, message }) => (path ? `${path}: ${message}` : message)).join('; ');
    throw new FailureError(invalidParams(why, JSON.stringify({ issues })));
  });
}

export function andThen<Result>(value: unknown, next: (value: unknown) => Result): Result | Promise<Result> {
  return isThenable(value) ? Promise.resolve(value).then(next) : next(value);
}

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as Partial<PromiseLike<unknown>> | null | undefined)?.then === 'function';
}
