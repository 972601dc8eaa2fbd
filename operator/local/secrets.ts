import { existsSync } from 'node:fs';
import type { Cluster } from '../api/kinds.ts';
import { baseName } from '../controllers/context.ts';
import type { Files, Secret, SecretPlan } from '../platform/platform.ts';
import { pathIn, readFolder, writeFolder } from './data-dir.ts';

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
