import type { Condition } from '../api/status.ts';

/** Returns what the conditions say is wrong and no report shows. */
export function troublesOf(conditions: readonly Condition[] = []): string[] {
  return conditions.flatMap(({ type, status, message }) => {
    if (type === 'Ready' && status === 'False') return `it is not Ready: ${message}`;
    return type === 'MixedSubscriptions' && status === 'True' ? message : [];
  });
}
