import type { MethodState } from '../../control/method-state.ts';
import type { WorkerSample } from '../../metrics/samples.ts';
import type { WorkerManager } from '../workers/worker-manager.ts';
import type { Endpoint } from './rpc-call.ts';
import { describeMethod } from './running-calls.ts';

/** Returns what the workers did since this was last called. */
export function measureWorkers(
  { workers, current }: WorkerManager,
  areProcesses: boolean,
  now: number,
): Pick<WorkerSample, 'utilization' | 'cores' | 'byMethod' | 'count' | 'processes'> {
  const uses = new Map(
    workers.map((it) => [
      it,
      it.meter.take(it.heartbeat, now - it.lastMessageAt, () => it.methodOnThread(it.handle.progress())),
    ]),
  );
  const shared = current.shared.workerSet.online.map((worker) => uses.get(worker)!);
  return {
    utilization: shared.map(({ busy }) => busy),
    cores: shared.reduce((sum, { cpu }) => sum + cpu, 0),
    byMethod: [...uses.values()].flatMap(({ byMethod }) => byMethod),
    count: workers.length,
    processes: areProcesses
      ? workers.map(({ name, heartbeat: { cpuMs, memoryBytes } }) => ({ name, cpuMs, memoryBytes }))
      : [],
  };
}

/** Returns how far the pod is from its memory limit. */
export function measureFreeBytes(
  { workers }: WorkerManager,
  areProcesses: boolean,
  limitBytes = Infinity,
): number {
  const others = areProcesses ? workers.reduce((sum, { heartbeat }) => sum + heartbeat.memoryBytes, 0) : 0;
  return limitBytes - process.memoryUsage.rss() - others;
}

export function describeMethods(
  manager: WorkerManager,
  endpoints: ReadonlyMap<string, Endpoint>,
  now: number,
): MethodState[] {
  const byMethod = Map.groupBy(manager.locateJobs(now), ({ job }) => job.method.name);
  return [...endpoints]
    .filter(([, { history }]) => history.hasRun)
    .map(([name, { method, history }]) => {
      const running = (byMethod.get(name) ?? []).map(
        ({ job: { startedAt, isAnswered, hasStreamed }, onThreadMs, blockedMs, isHeldUp }) => ({
          startedAt,
          isAnswered,
          hasStreamed,
          onThreadMs,
          blockedMs,
          isHeldUp,
        }),
      );
      return describeMethod(method, history, running, now);
    });
}
