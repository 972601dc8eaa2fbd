import { PRUNING_GUARD } from './objects/pruning-guard.ts';
import type { ApiClient } from './api-client.ts';
import { type Kind, type KubeObject, targetOf } from './objects/resources.ts';

/** Returns the pruning annotations that an object lacks, merged with any options that it has already. */
export function missingGuard(annotations: Readonly<Record<string, string>> = {}): Record<string, string> {
  return Object.fromEntries(
    Object.entries(PRUNING_GUARD).flatMap(([key, wanted]) => {
      const present = annotations[key]?.split(',').map((option) => option.trim()) ?? [];
      const missing = wanted.split(',').filter((option) => !present.includes(option));
      return missing.length > 0 ? [[key, [...present, ...missing].join(',')]] : [];
    }),
  );
}

/** Adds the pruning annotations that an object lacks, and resolves to the updated object. */
export async function guardFromPruning<T extends KubeObject>(
  client: ApiClient,
  kind: Kind,
  object: T,
): Promise<T> {
  const annotations = missingGuard(object.metadata.annotations);
  if (Object.keys(annotations).length === 0) return object;
  return client.merge<T>(targetOf(kind, object), { metadata: { annotations } });
}
