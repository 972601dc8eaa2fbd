import type { z } from 'zod';

/** A rule states one constraint twice: `cel` is for the API server, and `holds` is for Sluice's own checks. */
export interface Rule<T> {
  readonly cel: string;
  readonly message: string;
  /** A rule about a change (`oldSelf`) has no `holds`, because only the API server can judge it. */
  readonly holds?: (value: T) => boolean;
  /** If this is set, a rule about a change also judges a new resource, for which `oldSelf` has no value. */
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
