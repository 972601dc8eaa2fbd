import { posix } from 'node:path';
import type { PodConfig, Ports } from '../../runtime/control/pod-config.ts';
import type { Cluster } from '../api/kinds.ts';
import type { RpcCluster } from '../api/rpc-cluster.ts';
import { parseBytes } from '../api/units.ts';
import type { GroupPlan } from './platform.ts';

/** A layout says where a platform puts a member's files and listeners. */
export interface Layout {
  readonly host?: string;
  readonly allowedHosts?: string[];
  readonly ports: Ports;
  readonly tlsDir: string;
  readonly keysDir: string;
  readonly tokensDir: string;
  readonly serverTlsDir: string;
  readonly dataDir: string;
  /** This folder holds the files of a module that is not given by path. */
  readonly moduleDir: string;
  /** A relative module path starts from this folder. */
  readonly workingDir: string;
  readonly watch?: boolean;
  readonly debugPort?: number | undefined;
}

/** Returns the name of the Secret that is mounted at `keysDir`. */
export function keysSecretOf(workload: GroupPlan['workload']): string | undefined {
  return workload.kind === 'BrokerCluster' ? workload.keysSecretName : workload.brokerKeys?.name;
}

export function buildPodConfig(cluster: Cluster, plan: GroupPlan, layout: Layout): PodConfig {
  const { host, allowedHosts, ports, tlsDir } = layout;
  const { settings, sizes } = plan;
  const workload = buildWorkload(cluster, plan, layout);
  return { clusterName: cluster.metadata.name, host, allowedHosts, ports, tlsDir, workload, settings, sizes };
}

function buildWorkload(
  cluster: Cluster,
  { name, workload }: GroupPlan,
  layout: Layout,
): PodConfig['workload'] {
  const { dataDir, keysDir, moduleDir, workingDir } = layout;
  const serverTlsDir = cluster.spec.tls && layout.serverTlsDir;
  if (workload.kind === 'BrokerCluster')
    return { kind: workload.kind, shardName: name, dataDir, keysDir, serverTlsDir };
  const { module } = workload;
  const modulePath =
    'path' in module
      ? posix.isAbsolute(module.path)
        ? module.path
        : posix.join(workingDir, module.path)
      : posix.join(moduleDir, module.entry);
  const protos = 'files' in module ? Object.keys(module.files).filter((file) => file.endsWith('.proto')) : [];
  const { workers, auth } = (cluster as RpcCluster).spec;
  return {
    kind: workload.kind,
    modulePath,
    protoPaths: protos.map((file) => posix.join(moduleDir, file)),
    isolation: workers.isolation,
    workerMemoryBytes: workers.maxMemory === undefined ? undefined : parseBytes(workers.maxMemory),
    watch: layout.watch,
    debugPort: layout.debugPort,
    keysDir: workload.brokerKeys && keysDir,
    tokensDir: auth && layout.tokensDir,
    serverTlsDir,
  };
}
