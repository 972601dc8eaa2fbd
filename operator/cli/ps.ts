import { type ClusterStatus, findCondition, type MemberStatus } from '../api/status.ts';
import type { StoredResource } from '../platform/platform.ts';
import { show, table } from './output.ts';
import { findResources, type ReadOptions } from './resources.ts';

export interface MemberRow extends Omit<MemberStatus, 'pid' | 'threads' | 'ready'> {
  /** Readiness is null while no operator runs. */
  readonly ready: boolean | null;
  readonly cluster: string;
  readonly namespace: string;
  /** The process id is null while the operator cannot reach the member. */
  readonly pid: number | null;
  readonly threads: number | null;
}

export interface PsOptions extends ReadOptions {
  readonly workers?: boolean;
}

export async function ps(name: string | undefined, options: PsOptions): Promise<void> {
  if (options.workers) return (await import('./ps-workers.ts')).psWorkers(name, options);
  show(options, (await findResources(name, options)).flatMap(memberRows), (rows) =>
    table([
      ['NAME', 'CLUSTER', 'ROLE', 'READY', 'PID', 'THREADS'],
      ...rows.map((it) => [
        it.name,
        it.cluster,
        it.role,
        String(it.ready ?? 'unknown'),
        it.pid ?? '-',
        it.threads ?? '-',
      ]),
    ]),
  );
}

export function memberRows({ metadata, status }: StoredResource): MemberRow[] {
  const { members = [] } = (status ?? {}) as Partial<ClusterStatus>;
  const isStale = findCondition(status, 'Ready')?.status === 'Unknown';
  return members.map(({ name, pid = null, threads = null, ...rest }) => {
    return {
      name,
      cluster: metadata.name,
      namespace: metadata.namespace,
      pid,
      threads,
      ...rest,
      ready: isStale ? null : rest.ready,
    };
  });
}
