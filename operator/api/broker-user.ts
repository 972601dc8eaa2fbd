import { z } from 'zod';
import { API_VERSION, Metadata, nameRule, ObjectName } from './common.ts';
import { clusterRef } from './declarations.ts';
import { KeyOverlap, patterns, rightFields } from './rights.ts';
import { withRules } from './rules.ts';

const Spec = z.strictObject({
  clusterRef: clusterRef('`tenants`'),
  secretName: ObjectName.optional().describe(
    'A Secret in this namespace with `accessKey` and `secretKey`. It is generated if it is not there. Left out, it is NAME-keys.',
  ),
  ...rightFields,
  groups: patterns('The consumer groups that it may consume as. Left out, it may use none.'),
  keyVersion: z.int().min(1).default(1).describe('Changing it gives a generated Secret a new secret key.'),
  keyOverlap: KeyOverlap.default('1h').describe(
    'How long a key goes on working after it has left the Secret. `0s` revokes such keys at once.',
  ),
});

export const BrokerUser = withRules(
  z.strictObject({
    apiVersion: z.literal(API_VERSION),
    kind: z.literal('BrokerUser'),
    metadata: Metadata,
    spec: Spec.describe('What it may do.'),
  }),
  nameRule(/^[-.a-z0-9]+$/, 63, 'lower-case letters, digits, "-" and "."'),
).describe('A user of a BrokerCluster, with its keys, rights and quota.');
export type BrokerUser = z.infer<typeof BrokerUser>;

/** Returns the name by which the broker and its metrics know a BrokerUser. */
export function userNameOf({ metadata }: BrokerUser): string {
  return `${metadata.namespace}/${metadata.name}`;
}

export function secretNameOf({ metadata, spec }: BrokerUser): string {
  return spec.secretName ?? `${metadata.name}-keys`;
}
