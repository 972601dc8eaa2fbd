import type { Socket } from 'node:net';
import type { Logger } from 'pino';
import type { Command } from '../control/messages.ts';
import type { Listener, PodConfig } from '../control/pod-config.ts';
import type { Problem, Report } from '../control/report.ts';
import type { Settings } from '../control/settings.ts';
import type { ReplicaStatus } from '../control/shard.ts';
import type { Limits } from '../metrics/cgroup.ts';
import type { StageTimes } from '../metrics/stages.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import type { BufferSweeper } from './buffer-sweeper.ts';

export interface ThreadContext {
  readonly memberName: string;
  /** Its `settings` are the ones in force when the thread started. */
  readonly config: PodConfig;
  /** As they were when the thread started. */
  readonly limits: Limits;
  readonly log: Logger;
  readonly stages: StageTimes;
  readonly sweeper: BufferSweeper;
}

export interface FrontEndContext<Request> extends ThreadContext {
  /** A direct call on IO thread 0, where the reply may come before it returns; elsewhere batched by turn. */
  submit(request: Request): void;
}

/** Reads, decodes, encodes and writes. Every IO thread has one. */
export interface FrontEnd<Reply> {
  /** Takes a socket that nothing has read from. */
  adopt(socket: Socket, listener: Listener): void;
  receive(reply: Reply): void;
  configure(settings: Settings): void;
  readonly connectionCount: number;
  /** Those that responses are written to. */
  readonly sockets: Iterable<Socket>;
  /**
   * The set of IO threads changed. Has the present connections reconnect where the protocol can do that with no
   * failed call. A retired thread gets no new sockets, and exits once `connectionCount` is 0.
   */
  rebalance?(): void;
  /** Only at shutdown. Asks clients to go elsewhere as far as the protocol allows, and resolves once the last has gone. */
  drain(): Promise<void>;
}

export interface ChildExit {
  readonly code: number | null;
  readonly signal: string | null;
}

/** Has the supervisor run Node with these arguments. */
export type Spawn = (args: string[]) => { readonly exited: Promise<ChildExit>; kill(): void };

export interface CoreContext<Reply> extends ThreadContext {
  /** Already configured; the IO thread keeps its settings and handler count current. */
  readonly scheduler: Scheduler;
  /** Thread ids are never reused. A reply to a thread that has gone is dropped. */
  reply(threadId: number, reply: Reply): void;
  /** To every IO thread. One that starts later gets the latest. */
  broadcast(reply: Reply): void;
  /** Becomes an event of the cluster. */
  warn(warning: Problem): void;
  readonly spawn: Spawn;
  publishReplicaStatus(status: ReplicaStatus): void;
  /** Has `health` read and reported now, not at the next report. */
  healthChanged(): void;
}

export interface CoreHealth extends Pick<Report, 'broker'> {
  readonly ready: boolean;
  readonly problem?: Problem;
}

/** What the whole pod shares. It lives on IO thread 0. Requests and replies must survive structured cloning. */
export interface Core<Request> {
  receive(threadId: number, request: Request): void;
  /** The thread has exited or crashed, and its connections with it. */
  threadGone(threadId: number): void;
  configure(settings: Settings): void;
  health(): CoreHealth;
  /** Resolves to the answer, which must survive JSON. */
  obey(command: Command): Promise<unknown>;
  /** The last step of a shutdown. */
  stop(): Promise<void>;
}
