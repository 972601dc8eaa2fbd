// This is the only module that knows both services. A pod loads the code of its own service alone.
import type { Problem } from '../control/report.ts';
import type { Settings, Sizes } from '../control/settings.ts';
import type { ReplicaStatus } from '../control/shard.ts';
import type { Core, CoreContext, FrontEnd, FrontEndContext, Spawn } from '../io/service.ts';
import type { WorkerSample } from '../metrics/samples.ts';
import type { WorkerMetrics } from '../metrics/user-families.ts';
import type { Command, CoreSample } from './messages.ts';

const NO_WORKERS: WorkerSample = {
  utilization: [],
  cores: 0,
  byMethod: [],
  count: 0,
  processes: [],
  responses: [],
  events: [],
  states: [],
  replacements: [],
  replacedFor: [],
};

/** IO thread 0 offers all of this, and each service declares the part that it uses. */
interface HostContext extends CoreContext<unknown> {
  readonly spawn: Spawn;
  noteMetrics(metrics: WorkerMetrics): void;
  noteEvent(event: Problem): void;
  publishReplicaStatus(status: ReplicaStatus): void;
}

/** This wraps a service's core with what IO thread 0 does differently for each service. */
export interface HostedCore {
  readonly core: Core<unknown>;
  sample(): Pick<CoreSample, 'replicas' | 'workers'>;
  resize(sizes: Sizes): void;
  collectMetrics(): Promise<void>;
  handleReplicationCommand(command: Extract<Command, { type: 'adoptPeer' | 'record' }>): void;
  /** This is the first step of a shutdown, before the front ends drain. */
  leave(): Promise<void>;
}

/** The thread only carries a service's requests and replies, so it does not know their types. */
export interface Service {
  createFrontEnd(context: FrontEndContext<unknown>): Promise<FrontEnd<unknown>>;
  createCore(context: HostContext): Promise<HostedCore>;
}

export function loadService(kind: Settings['kind']): Promise<Service> {
  return kind === 'RpcCluster' ? loadRpc() : loadBroker();
}

async function loadRpc(): Promise<Service> {
  const { createFrontEnd, createCore } = await import('../rpc/service.ts');
  return {
    createFrontEnd,
    async createCore(context) {
      const core = await createCore(context);
      return {
        core,
        sample: () => ({ replicas: [], workers: core.sampleWorkers() }),
        resize: (sizes) => core.resize(sizes),
        collectMetrics: () => core.collectMetrics(),
        handleReplicationCommand: ({ type }) =>
          context.log.warn({ type }, 'an RpcCluster does not replicate'),
        leave: () => Promise.resolve(),
      };
    },
  };
}

async function loadBroker(): Promise<Service> {
  const { createFrontEnd, createCore } = await import('../broker/service.ts');
  return {
    createFrontEnd,
    async createCore(context) {
      const core = await createCore(context);
      return {
        core,
        sample: () => ({ replicas: core.sampleReplicas(), workers: NO_WORKERS }),
        // A broker has no workers, and the host resizes the scheduler.
        resize: () => undefined,
        collectMetrics: () => Promise.resolve(),
        handleReplicationCommand: (command) =>
          command.type === 'record' ? core.assign(command.record) : core.adoptPeer(command.socket),
        leave: () => core.leave(),
      };
    },
  };
}
