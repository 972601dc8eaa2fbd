import type { Socket } from 'node:net';
import type { MessagePort } from 'node:worker_threads';
import type { Command as OperatorCommand } from '../control/messages.ts';
import type { Listener, PodConfig } from '../control/pod-config.ts';
import type { ExecutorLoad, MethodLoad, Problem, ReplicaLoad, Report } from '../control/report.ts';
import type { Settings, Sizes } from '../control/settings.ts';
import type { ReplicaStatus, ShardRecord } from '../control/shard.ts';
import type { Limits } from '../metrics/cgroup.ts';
import type { ThreadSample, WorkerSample } from '../metrics/samples.ts';
import type { WorkerMetrics } from '../metrics/user-families.ts';
import type { ChildExit, CoreHealth } from '../io/service.ts';

/** The IO thread with this id owns the scheduler and the core. */
export const CORE_THREAD_ID = 0;

export interface IoThreadData {
  readonly threadId: number;
  readonly memberName: string;
  readonly config: PodConfig;
  readonly limits: Limits;
  /** The thread starts without NODE_OPTIONS, whose preloads are meant for the module, and passes it on to its workers. */
  readonly nodeOptions?: string | undefined;
  /** This port leads to the core. The core's own thread has none. */
  readonly corePort?: MessagePort;
}

export type ShutdownStep = 'leave' | 'drain' | 'stop';

/** The supervisor sends these to an IO thread. Those from `adoptPeer` on go only to the core's thread. */
export type Command =
  | { readonly type: 'adopt'; readonly socket: Socket; readonly listener: Listener }
  | { readonly type: 'configure'; readonly settings: Settings }
  | { readonly type: 'rebalance' }
  | { readonly type: 'shutDown'; readonly step: ShutdownStep }
  | { readonly type: 'adoptPeer'; readonly socket: Socket }
  | { readonly type: 'attach'; readonly threadId: number; readonly port: MessagePort }
  | { readonly type: 'resize'; readonly sizes: Sizes }
  | { readonly type: 'command'; readonly id: number; readonly command: OperatorCommand }
  | { readonly type: 'collect' }
  | { readonly type: 'childExited'; readonly id: number; readonly exit: ChildExit }
  | { readonly type: 'record'; readonly record: ShardRecord };

/** This is what the scheduler and the core did in one window. */
export interface CoreSample {
  readonly windowMs: number;
  readonly sinceResizeMs: number;
  /** These sizes were in force for the whole window. */
  readonly sizes: Sizes;
  readonly health: CoreHealth & Pick<Report, 'broker'>;
  readonly executors: ExecutorLoad[];
  readonly methods: MethodLoad[];
  readonly replicas: ReplicaLoad[];
  readonly workers: WorkerSample;
  readonly heldBytes: number;
  readonly sendTimes: Float64Array;
}

/** An IO thread sends these to the supervisor. */
export type ThreadEvent =
  | { readonly type: 'started' }
  | { readonly type: 'threadSample'; readonly sample: ThreadSample }
  | { readonly type: 'coreSample'; readonly sample: CoreSample }
  | { readonly type: 'metrics'; readonly metrics: WorkerMetrics }
  | { readonly type: 'collected' }
  | { readonly type: 'replica'; readonly status: ReplicaStatus }
  | { readonly type: 'event'; readonly event: Problem }
  | { readonly type: 'warning'; readonly warning: Problem }
  | { readonly type: 'answer'; readonly id: number; readonly result?: unknown; readonly failure?: string }
  | { readonly type: 'spawn'; readonly id: number; readonly args: string[] }
  | { readonly type: 'kill'; readonly id: number }
  | { readonly type: 'finished'; readonly step: ShutdownStep };
