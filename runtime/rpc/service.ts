import { resolve } from 'node:path';
import { RpcWorkload } from '../control/pod-config.ts';
import type { Sizes } from '../control/settings.ts';
import type { Core, FrontEnd, FrontEndContext, Spawn } from '../io/service.ts';
import type { WorkerSample } from '../metrics/samples.ts';
import { RpcCore, type RpcCoreContext } from './core/core.ts';
import { Callers } from './front/callers.ts';
import { RpcFrontEnd } from './front/front-end.ts';
import { openServerTls } from '../io/server-tls.ts';
import type { Reply, Request } from './model/messages.ts';
import { startProcessWorker } from './workers/process-worker.ts';
import { startThreadWorker } from './workers/thread-worker.ts';

export interface WorkerPoolContext extends RpcCoreContext {
  /** Starts a worker that is a process of its own. */
  readonly spawn: Spawn;
}

/** IO thread 0 asks this of an RpcCluster's core, beyond what it asks of any core. */
export interface WorkerPoolCore extends Core<Request> {
  resize(sizes: Sizes): void;
  sampleWorkers(): WorkerSample;
  collectMetrics(): Promise<void>;
}

export async function createFrontEnd(context: FrontEndContext<Request>): Promise<FrontEnd<Reply>> {
  const { tokensDir, serverTlsDir } = RpcWorkload.parse(context.config.workload);
  const callers = await Callers.open(tokensDir, context.log);
  const tls = await openServerTls(serverTlsDir, context.log);
  return new RpcFrontEnd(context, callers, tls, async (host) =>
    (await import('./grpc/transport.ts')).createGrpcTransports(host),
  );
}

export async function createCore(context: WorkerPoolContext): Promise<WorkerPoolCore> {
  const workload = RpcWorkload.parse(context.config.workload);
  const { modulePath, protoPaths = [], isolation, keysDir, debugPort } = workload;
  // A worker may change the working directory, so the paths are resolved before the first one starts.
  const shared = {
    modulePath: resolve(modulePath),
    protoPaths: protoPaths.map((path) => resolve(path)),
    directory: process.cwd(),
    debugPort,
    clusterName: context.config.clusterName,
    memberName: context.memberName,
  };
  const core = new RpcCore(context, workload, (identity, heapLimitMb, events) => {
    const data = { ...shared, ...identity };
    return isolation === 'Process'
      ? startProcessWorker(context.spawn, data, heapLimitMb, events)
      : startThreadWorker(data, heapLimitMb, events);
  });
  if (keysDir) await core.linkBroker(keysDir);
  return core;
}
