import { isDeepStrictEqual } from 'node:util';
import type { Cluster } from '../api/kinds.ts';
import type { Files, Secret, SecretPlan } from '../platform/platform.ts';
import type { ApiClient } from './api-client.ts';
import { isMadeFor, isOwnedBy, metadataOf } from './objects/metadata.ts';
import { assertOwnable, ensureRetention } from './ownership.ts';
import { PRUNING_GUARD } from './objects/pruning-guard.ts';
import { type KubeObject, type Target, typeOf } from './objects/resources.ts';

interface SecretObject extends KubeObject {
  readonly data?: Files;
}

/**
 * Secrets are fetched by name, so the operator needs no right to list them. A Secret that a user created is never
 * changed.
 */
export async function ensureSecret(client: ApiClient, cluster: Cluster, plan: SecretPlan): Promise<Secret> {
  const { name, retained, generate } = plan;
  const target: Target = { kind: 'Secret', namespace: cluster.metadata.namespace, name };
  const object =
    (await client.get<SecretObject>(target)) ??
    (await client.create<SecretObject>(target, {
      ...typeOf('Secret'),
      metadata: { ...metadataOf(cluster, name, { retained }), annotations: PRUNING_GUARD },
      stringData: await generate(),
    }));
  const secret = { data: decode(object), location: `secret/${name}` };
  if (!isMadeFor(cluster, object)) return secret;
  const { metadata } = await ensureRetention(client, cluster, { kind: 'Secret', object }, retained);
  const data = await plan.renew?.(secret.data);
  if (!data) return secret;
  await client.set(target, {
    '/metadata/resourceVersion': metadata.resourceVersion,
    '/data': encode(data),
  });
  return { ...secret, data };
}

export async function writeSecret(
  client: ApiClient,
  cluster: Cluster,
  name: string,
  data: Files,
): Promise<void> {
  const target: Target = { kind: 'Secret', namespace: cluster.metadata.namespace, name };
  const known = await client.get<SecretObject>(target);
  if (known) assertOwnable(cluster, 'Secret', known);
  if (known && isOwnedBy(cluster, known) && isDeepStrictEqual(decode(known), data)) return;
  await client.apply(target, {
    ...typeOf('Secret'),
    metadata: metadataOf(cluster, name),
    data: encode(data),
  });
}

export async function readSecret(
  client: ApiClient,
  namespace: string,
  name: string,
): Promise<Files | undefined> {
  const object = await client.get<SecretObject>({ kind: 'Secret', namespace, name });
  return object && decode(object);
}

function encode(data: Files): Files {
  return Object.fromEntries(
    Object.entries(data).map(([key, text]) => [key, Buffer.from(text).toString('base64')]),
  );
}

function decode({ data = {} }: SecretObject): Files {
  return Object.fromEntries(
    Object.entries(data).map(([key, encoded]) => [key, Buffer.from(encoded, 'base64').toString()]),
  );
}
