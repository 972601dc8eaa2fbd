import type { Cluster } from '../../api/kinds.ts';
import { digest } from '../../platform/identity.ts';
import type { ConfigMapContent, Files, GroupPlan } from '../../platform/platform.ts';
import { buildPodConfig } from '../../platform/pod-config.ts';
import { type KubeObject, typeOf } from './resources.ts';
import { metadataOf } from './metadata.ts';
import { standardPorts } from './service.ts';

export const CONFIG_FILE = 'pod.json';
export const CONFIG_DIR = '/etc/sluice/config';

/** The module is under the image's /app, so that it can import the packages there. */
export const POD_FOLDERS = {
  // Relative paths start from the container's working directory, which is the image's WORKDIR.
  workingDir: '.',
  moduleDir: '/app/module',
  tlsDir: '/etc/sluice/tls',
  keysDir: '/etc/sluice/keys',
  tokensDir: '/etc/sluice/tokens',
  serverTlsDir: '/etc/sluice/server-tls',
  dataDir: '/var/lib/sluice',
} as const;

export interface ConfigMap extends KubeObject, ConfigMapContent {
  readonly immutable?: boolean;
}

export interface GroupFiles {
  readonly config: ConfigMap;
  readonly module?: ConfigMap;
}

/**
 * Each ConfigMap is named after a digest of what its pods read at start, so that an old pod can restart during a
 * rollout.
 */
export function buildGroupFiles(cluster: Cluster, plan: GroupPlan): GroupFiles {
  const build = (suffix: string, data: Files): ConfigMap => ({
    ...typeOf('ConfigMap'),
    metadata: metadataOf(cluster, `${plan.name}-${suffix}`, { group: plan.name }),
    data,
  });
  const podConfig = buildPodConfig(cluster, plan, { ...POD_FOLDERS, ports: standardPorts(plan.listeners) });
  const config = build(`config-${digest(podConfig.workload)}`, { [CONFIG_FILE]: JSON.stringify(podConfig) });
  if (plan.workload.kind !== 'RpcCluster' || 'path' in plan.workload.module) return { config };
  const { files } = plan.workload.module;
  return { config, module: { ...build(`module-${digest(files)}`, files), immutable: true } };
}
