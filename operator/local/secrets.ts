import type { Cluster } from '../api/kinds.ts';
import type { Files, Secret, SecretPlan } from '../platform/platform.ts';
import { pathIn, readFolder, writeFolder } from './data-dir.ts';

/** A Secret is a folder with a file for each key. One given in the manifests replaces what is there. */
export async function ensureSecretFolder(
  dataDir: string,
  cluster: Cluster,
  { name, generate, renew }: SecretPlan,
  given: Files | undefined,
): Promise<Secret> {
  const location = pathIn(dataDir, cluster, 'secrets', name);
  const stored = await readFolder(location);
  const data = given ?? (stored && (await renew?.(stored))) ?? stored ?? (await generate());
  await writeFolder(location, data);
  return { data, location };
}
