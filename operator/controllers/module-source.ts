import type { RpcCluster } from '../api/rpc-cluster.ts';
import { StalledError } from '../platform/errors.ts';
import type { Files, ModuleSource, Platform } from '../platform/platform.ts';

const INLINE_ENTRIES = { JavaScript: 'module.mjs', TypeScript: 'module.mts' };
const DEFAULT_ENTRIES = ['index.mjs', 'index.js', 'index.ts'];

export async function resolveModule(
  platform: Pick<Platform, 'readConfigMap'>,
  cluster: RpcCluster,
): Promise<ModuleSource> {
  const { inline = '', language = 'JavaScript', proto, configMap, path } = cluster.spec.module;
  if (path) return { path };
  const entry = INLINE_ENTRIES[language];
  if (!configMap) return { files: { [entry]: inline, ...(proto && { 'service.proto': proto }) }, entry };

  const content = await platform.readConfigMap(cluster, configMap.name);
  if (!content) {
    throw new StalledError(
      'ConfigMapNotFound',
      `spec.module.configMap: there is no ConfigMap "${configMap.name}" in namespace ${cluster.metadata.namespace}; create it`,
    );
  }
  const { data: files = {}, binaryData = {} } = content;
  const [binaryKey] = Object.keys(binaryData);
  if (binaryKey !== undefined) {
    throw new StalledError(
      'ConfigMapNotText',
      `spec.module.configMap: "${binaryKey}" of the ConfigMap "${configMap.name}" is not text; save it as UTF-8, or put the module in an image`,
    );
  }
  // The package.json makes `.js` files ES modules wherever the folder is.
  return { files: { 'package.json': '{"type":"module"}', ...files }, entry: chooseEntry(files, configMap) };
}

function chooseEntry(files: Files, { name, key }: { name: string; key?: string }): string {
  const keys = Object.keys(files);
  const modules = keys.filter((it) => !it.endsWith('.proto'));
  const entry =
    key ?? (modules.length === 1 ? modules[0] : DEFAULT_ENTRIES.find((usual) => keys.includes(usual)));
  if (entry !== undefined && keys.includes(entry)) return entry;
  throw new StalledError(
    'ConfigMapKeyNotFound',
    `spec.module.configMap: the ConfigMap "${name}" has no key "${key ?? DEFAULT_ENTRIES[0]}"; set key to one of: ${keys.join(', ') || '(it has none)'}`,
  );
}
