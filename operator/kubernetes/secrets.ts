import { isDeepStrictEqual } from 'node:util';
import { type BrokerUser, secretNameOf } from '../api/broker-user.ts';
import type { Cluster } from '../api/kinds.ts';
import type { Files, Secret, SecretPlan, UserSecret } from '../platform/platform.ts';
import type { ApiClient } from './api-client.ts';
import { isMadeFor, isOwnedBy, LABELS, MANAGER, metadataOf, ownersOf } from './objects/metadata.ts';
import { assertOwnable, ensureRetention } from './ownership.ts';
import { PRUNING_GUARD } from './objects/pruning-guard.ts';
import { type KubeObject, type Target, typeOf } from './objects/resources.ts';

const KEY_VERSION = 'sluice.dev/key-version';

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

export async function readUserSecret(client: ApiClient, user: BrokerUser): Promise<UserSecret | undefined> {
  const object = await client.get<SecretObject>(secretOf(user));
  const owner = object?.metadata.ownerReferences?.find(
    ({ kind, name }) => kind === user.kind && name === user.metadata.name,
  );
  // A user that was deleted to revoke its keys must not come back with them before the garbage collector has run.
  if (owner && owner.uid !== user.metadata.uid)
    throw new Error(`waiting for the earlier Secret ${secretNameOf(user)} to be removed`);
  return object && toUserSecret(user, object);
}

/** The Secret belongs to the user, and so goes when the user is deleted. */
export async function writeUserSecret(
  client: ApiClient,
  user: BrokerUser,
  data: Files,
  replaces: UserSecret | undefined,
): Promise<UserSecret> {
  const target = secretOf(user);
  const annotations = { [KEY_VERSION]: String(user.spec.keyVersion) };
  const written = replaces
    ? client.merge<SecretObject>(target, {
        metadata: { resourceVersion: replaces.revision, annotations },
        data: encode(data),
      })
    : client.create<SecretObject>(target, {
        ...typeOf('Secret'),
        metadata: {
          name: target.name,
          namespace: target.namespace,
          labels: { [LABELS.name]: 'sluice', [LABELS.managedBy]: MANAGER },
          annotations,
          ownerReferences: ownersOf(user, false),
        },
        data: encode(data),
      });
  return toUserSecret(user, await written);
}

function secretOf(user: BrokerUser): Target {
  return { kind: 'Secret', namespace: user.metadata.namespace, name: secretNameOf(user) };
}

function toUserSecret(user: BrokerUser, object: SecretObject): UserSecret {
  const { name, annotations, resourceVersion: revision = '' } = object.metadata;
  const version = isOwnedBy(user, object) ? annotations?.[KEY_VERSION] : undefined;
  const keyVersion = version === undefined ? undefined : Number(version) || 0;
  return { data: decode(object), location: `secret/${name}`, keyVersion, revision };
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
