import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { isDeepStrictEqual } from 'node:util';
import { type BrokerUser, secretNameOf } from '../api/broker-user.ts';
import type { Cluster } from '../api/kinds.ts';
import { baseName } from '../controllers/context.ts';
import { digest } from '../platform/identity.ts';
import type { Files, Secret, SecretPlan, UserSecret } from '../platform/platform.ts';
import { pathIn, readFolder, readTextIfPresent, writeDurably, writeFolder } from './data-dir.ts';

/** A Secret is a folder with a file for each key. One given in the manifests replaces what is there. */
export async function ensureSecretFolder(
  dataDir: string,
  cluster: Cluster,
  { name, generate, renew }: SecretPlan,
  given: Files | undefined,
  repaired: (message: string) => void,
): Promise<Secret> {
  const location = pathIn(dataDir, cluster, 'secrets', name);
  const stored = await readFolder(location);
  const data = given ?? (stored && (await renew?.(stored))) ?? stored ?? (await generate());
  await writeFolder(location, data);
  // Volumes are created after Secrets, so an existing volume shows that this is not the first start.
  if (!given && !stored && existsSync(pathIn(dataDir, cluster, 'volumes', `${baseName(cluster)}-0-0`)))
    repaired(`${location} was missing, and is made again with new keys`);
  return { data, location };
}

/** A Secret in the manifests is copied to the folder, so that `status.credentials` always leads to the keys. */
export async function readUserFolder(
  dataDir: string,
  user: BrokerUser,
  given: Files | undefined,
): Promise<UserSecret | undefined> {
  const location = pathIn(dataDir, user, 'secrets', secretNameOf(user));
  if (given) await Promise.all([rm(markOf(location), { force: true }), writeFolder(location, given)]);
  const data = await readFolder(location);
  const [owner, version] = (await readTextIfPresent(markOf(location)))?.split(' ') ?? [];
  const keyVersion = owner === user.metadata.name ? Number(version) || 0 : undefined;
  return data && { data, location, keyVersion, revision: digest(data) };
}

/** Two users may name one Secret, and only the first may generate it. */
const beingWritten = new Set<string>();

export async function writeUserFolder(
  dataDir: string,
  user: BrokerUser,
  keys: Files,
  replaces: UserSecret | undefined,
): Promise<UserSecret> {
  const location = pathIn(dataDir, user, 'secrets', secretNameOf(user));
  if (beingWritten.has(location)) throw new Error(`${location} is being generated for another user`);
  beingWritten.add(location);
  using _ = { [Symbol.dispose]: () => void beingWritten.delete(location) };
  if (!isDeepStrictEqual(await readFolder(location), replaces?.data))
    throw new Error(`${location} has changed`);
  const [data, { keyVersion }] = [{ ...replaces?.data, ...keys }, user.spec];
  // After a crash between the writes, the version 0 has the keys generated again.
  await writeDurably(markOf(location), `${user.metadata.name} 0`);
  await writeFolder(location, data);
  await writeDurably(markOf(location), `${user.metadata.name} ${keyVersion}`);
  return { data, location, keyVersion, revision: digest(data) };
}

/** This file beside a generated Secret names its user and its `keyVersion`. */
function markOf(location: string): string {
  return `${location}~generated`;
}
