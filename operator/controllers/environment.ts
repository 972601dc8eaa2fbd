import { createHmac } from 'node:crypto';
import type { RpcCluster } from '../api/rpc-cluster.ts';
import { StalledError } from '../platform/errors.ts';
import type { Files, Platform } from '../platform/platform.ts';

interface Reference {
  readonly name: string;
  readonly optional?: boolean;
}

type Read = (secret: Reference | undefined, configMap: Reference | undefined) => Promise<Files>;

/** Resolves `env` and `envFrom` into variables, as a kubelet does. */
export async function resolveEnv(platform: Platform, cluster: RpcCluster): Promise<Files> {
  const env = new Map<string, string>();
  const read = createReader(platform, cluster);
  const { envFrom = [], env: variables = [] } = cluster.spec;
  for (const { prefix = '', secretRef, configMapRef } of envFrom) {
    for (const [key, value] of Object.entries(await read(secretRef, configMapRef)))
      env.set(prefix + key, value);
  }
  for (const { name, value = '', valueFrom } of variables) {
    const found = valueFrom ? await lookUp(read, valueFrom) : expand(value, env);
    if (found !== undefined) env.set(name, found);
  }
  return Object.fromEntries(env);
}

/**
 * The fingerprint is keyed, because it ends up in a label, where a plain hash would let anyone test guesses at a
 * password.
 */
export function fingerprintEnv(env: Files, secretKey: string): string {
  return createHmac('sha256', secretKey).update(JSON.stringify(env)).digest('hex');
}

function createReader(platform: Platform, cluster: RpcCluster): Read {
  const known = new Map<string, Files | undefined>();
  const readTexts = (name: string): Promise<Files | undefined> =>
    platform.readConfigMap(cluster, name).then((content) => content && (content.data ?? {}));
  return async (secret, configMap) => {
    const kind = secret ? 'Secret' : 'ConfigMap';
    const { name, optional } = secret ?? configMap!;
    const id = `${kind}/${name}`;
    if (!known.has(id)) known.set(id, await (secret ? platform.readSecret(cluster, name) : readTexts(name)));
    const files = known.get(id);
    if (files || optional) return files ?? {};
    throw new StalledError(
      `${kind}NotFound`,
      `the environment needs the ${kind} "${name}", and namespace ${cluster.metadata.namespace} has none; create it`,
    );
  };
}

async function lookUp(
  read: Read,
  {
    secretKeyRef,
    configMapKeyRef,
  }: Partial<Record<'secretKeyRef' | 'configMapKeyRef', Reference & { key: string }>>,
): Promise<string | undefined> {
  const { name, key, optional } = (secretKeyRef ?? configMapKeyRef)!;
  const value = (await read(secretKeyRef, configMapKeyRef))[key];
  if (value !== undefined || optional) return value;
  throw new StalledError('KeyNotFound', `spec.env: "${name}" has no key "${key}"; add it`);
}

function expand(text: string, env: ReadonlyMap<string, string>): string {
  return text.replaceAll(/\$\$|\$\(([^)]*)\)/g, (whole, name: string | undefined) =>
    name === undefined ? '$' : (env.get(name) ?? whole),
  );
}
