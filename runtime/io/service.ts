import type { Socket } from 'node:net';
import type { Logger } from 'pino';
import type { Command } from '../control/messages.ts';
import type { Listener, PodConfig } from '../control/pod-config.ts';
import type { Problem } from '../control/report.ts';
import type { Settings } from '../control/settings.ts';
import type { Limits } from '../metrics/cgroup.ts';
import type { StageTimes } from '../metrics/stages.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import type { BufferSweeper } from './buffer-sweeper.ts';

export interface ThreadContext {
  readonly memberName: string;
  /** The `settings` in this config are those that were in force when the thread started. */
  readonly config: PodConfig;
  /** These are the container's limits as they were when the thread started. */
  readonly limits: Limits;
  readonly log: Logger;
  readonly stages: StageTimes;
  readonly sweeper: BufferSweeper;
}

export interface FrontEndContext<Request> extends ThreadContext {
  /** This is true on IO thread 0. */
  readonly isBesideCore: boolean;
  /**
   * Sends a request to the core. On IO thread 0 this is a direct call, and the reply may come before it returns. Other
   * threads batch by turn. `memory` is a part of the request that the caller gives up, so that it need not be copied.
   */
  submit(request: Request, memory?: ArrayBuffer): void;
}

/** A front end reads, decodes, encodes and writes. Every IO thread has one. */
export interface FrontEnd<Reply> {
  /** Takes a socket that nothing has read from. */
  adopt(socket: Socket, listener: Listener): void;
  receive(reply: Reply): void;
  configure(settings: Settings): void;
  readonly connectionCount: number;
  /** These are the sockets that responses are written to. */
  readonly sockets: Iterable<Socket>;
  /**
   * This is called when the set of IO threads changes. It makes the present connections reconnect where the protocol
   * can do that with no failed call. A retired thread gets no new sockets, and exits once `connectionCount` is 0.
   */
  rebalance(): void;
  /** At shutdown, asks clients to go elsewhere as far as the protocol allows, and resolves once the last has gone. */
  drain(): Promise<void>;
}

export interface ChildExit {
  readonly code: number | null;
  readonly signal: string | null;
}

/** Asks the supervisor to run Node with these arguments. */
export type Spawn = (args: string[]) => { readonly exited: Promise<ChildExit>; kill(): void };

export interface CoreContext<Reply> extends ThreadContext {
  /** The scheduler is already configured, and the IO thread keeps its settings and handlers up to date. */
  readonly scheduler: Scheduler;
  /** Thread ids are never reused. A reply to a thread that has gone is dropped. */
  reply(threadId: number, reply: Reply): void;
  /** Sends a reply to every IO thread. A thread that starts later gets the latest broadcast. */
  broadcast(reply: Reply): void;
  /** Reports a warning, which becomes an event of the cluster. */
  warn(warning: Problem): void;
  /** Asks for `health` to be read and reported now, and not at the next report. */
  healthChanged(): void;
}

export interface CoreHealth {
  readonly ready: boolean;
  readonly problem?: Problem;
}

/**
 * The core holds what the whole pod shares, on IO thread 0. Its requests and replies must survive structured cloning.
 */
export interface Core<Request> {
  receive(threadId: number, request: Request): void;
  /** This is called when an IO thread has exited or crashed, and its connections have gone with it. */
  threadGone(threadId: number): void;
  configure(settings: Settings): void;
  health(): CoreHealth;
  /** Runs a command from the control channel. It resolves to the answer, which must survive JSON. */
  handleCommand(command: Command): Promise<unknown>;
  /** This is the last step of a shutdown. */
  stop(): Promise<void>;
}
