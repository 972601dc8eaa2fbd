import type { MessagePort } from 'node:worker_threads';
import type { Examination, Findings } from '../model/examination.ts';
import type { Order, WorkerData, WorkerIdentity, WorkerNotice } from '../model/messages.ts';
import type { Progress } from './progress.ts';

export const WORKER_SCRIPT = new URL('../runner/worker-main.js', import.meta.url);
/** Node exits with this code when a top-level await can never finish. */
const UNSETTLED_AWAIT = 13;

/** A worker is a thread or a process that loads the user's module and runs its functions, apart from the IO threads. */
export interface RpcWorker {
  post(order: Order): void;
  progress(): Progress;
  /** It never rejects. A CPU profile ends early when `finish` aborts. */
  examine(examination: Examination, finish: AbortSignal): Promise<Findings>;
  /** From now on the worker starts no call, even if it is blocked now. */
  forbidStarts(): void;
  kill(): void;
}

export interface WorkerEvents {
  onMessage(notice: WorkerNotice): void;
  /**
   * This is the worker's last event. It starts no call after `progress`, but a killed thread may still be inside a
   * native call.
   */
  ended(why: string, progress: Progress): void;
}

/** Starts a worker. No event may come before this function returns. */
export type StartWorker = (
  identity: WorkerIdentity,
  heapLimitMb: number | undefined,
  events: WorkerEvents,
) => RpcWorker;

export interface ThreadData extends WorkerData {
  readonly progress: Int32Array;
  /** The module can post to `parentPort` and listen on it, so the pool has a port of its own. */
  readonly port: MessagePort;
}

export interface ProcessData extends WorkerData {
  readonly socketPath: string;
  readonly progressPath: string;
}

export const HEAP_IS_FULL = 'its heap has outgrown spec.workers.maxMemory';

export function describeExit(code: number | null, signal?: string | null): string {
  if (code === UNSETTLED_AWAIT) return 'a top-level await waits for a promise that never settles';
  if (signal === 'SIGABRT') return `it was killed by SIGABRT, as happens when ${HEAP_IS_FULL}`;
  return signal ? `it was killed by ${signal}` : `it exited with code ${code}`;
}
