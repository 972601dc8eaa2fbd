import type { z } from 'zod';

/** One constraint, stated for the API server (`cel`) and for everything else (`holds`) side by side. */
export interface Rule<T> {
  readonly cel: string;
  readonly message: string;
  /** Left out of rules about a change (`oldSelf`), which only the API server can judge. */
  readonly holds?: (value: T) => boolean;
  /** Has a rule about a change judge a new resource too, for which `oldSelf` has no value. */
  readonly optionalOldSelf?: true;
}

export function withRules<S extends z.ZodType>(schema: S, ...rules: Rule<z.output<S>>[]): S {
  return schema
    .superRefine((value, context) => {
      if (context.issues.length > 0) return;
      for (const { holds, message } of rules) {
        if (holds?.(value) === false) context.addIssue({ code: 'custom', message });
      }
    })
    .meta({
      'x-kubernetes-validations': rules.map(({ cel, message, optionalOldSelf }) => ({
        rule: cel,
        message,
        optionalOldSelf,
      })),
    });
}
