import { z } from 'zod';
import { DNS_LABEL } from './common.ts';
import { MAX_PATTERNS, patterns, Rates } from './rights.ts';
import { bytesBetween } from './units.ts';

const MAX_TENANTS = 128;

const claims = (what: string): z.ZodOptional<z.ZodArray<z.ZodString>> =>
  z
    .array(
      z
        .string()
        .max(128)
        .regex(
          /^(\*|[-|A-Za-z0-9_][-%|A-Za-z0-9_]*\*?)$/,
          'write a whole name, or the beginning of one and *, such as shop-*',
        ),
    )
    .max(MAX_PATTERNS)
    .optional()
    .describe(
      `The ${what} that it owns. Each is a whole name, or the beginning of one and \`*\`. Of the tenants that match a name, the longest match owns it.`,
    );

const count = (fallback: number, max: number, what: string): z.ZodDefault<z.ZodInt> =>
  z.int().min(0).max(max).default(fallback).describe(`The most ${what}.`);

const TenantSpec = z.strictObject({
  namespace: z
    .string()
    .max(63)
    .regex(new RegExp(`^${DNS_LABEL}$`), 'write one namespace, in lower-case letters, digits and "-"')
    .describe("The team's namespace."),
  topics: claims('topics'),
  groups: claims('consumer groups'),
  publish: patterns("Others' topics that its users may send to."),
  subscribe: patterns("Others' topics that its users may consume and query."),
  quota: Rates.extend({
    storage: bytesBetween('1Ki', '1Pi')
      .optional()
      .describe('What its topics, retries and dead letters may take on each shard.'),
    topics: count(100, 5000, 'Topics that it may declare'),
    queues: count(1024, 100_000, 'queues that its Topics may have together'),
    consumerGroups: count(200, 5000, 'ConsumerGroups that it may declare'),
    brokerUsers: count(20, 500, 'BrokerUsers that it may have'),
  })
    .prefault({})
    .describe('How much it may have. All its users share the rates.'),
});
export type TenantSpec = z.infer<typeof TenantSpec>;

export const Tenants = z
  .array(TenantSpec)
  .max(MAX_TENANTS)
  .refine(
    (tenants) => new Set(tenants.map(({ namespace }) => namespace)).size === tenants.length,
    'each namespace may be listed only once',
  )
  .meta({ 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': ['namespace'] });

/** Finds the patterns that two tenants claim. The check is too costly for CEL, so the API server lets them in. */
export function findDoubleClaims(tenants: readonly TenantSpec[] = []): string[] {
  return (['topics', 'groups'] as const).flatMap((kind) => {
    const owners = new Map<string, string>();
    return tenants.flatMap(({ namespace, [kind]: claimed = [] }) =>
      claimed.flatMap((pattern) => {
        const first = owners.get(pattern) ?? namespace;
        owners.set(pattern, first);
        return first === namespace
          ? []
          : `spec.tenants: both ${first} and ${namespace} claim the ${kind} ${pattern}, which ${first} gets as the first in the list; remove one of the two claims`;
      }),
    );
  });
}
