import { MessageChannel, receiveMessageOnPort, Worker } from 'node:worker_threads';
import type { WorkerData, WorkerNotice } from '../model/messages.ts';
import { describeError } from './describe-error.ts';
import { findThreadExaminer } from './examiner.ts';
import { forbidStarts, type Progress, PROGRESS_BYTES, readFromMemory } from './progress.ts';
import {
  describeExit,
  HEAP_IS_FULL,
  type RpcWorker,
  type ThreadData,
  WORKER_SCRIPT,
  type WorkerEvents,
} from './worker.ts';

export function startThreadWorker(
  data: WorkerData,
  heapLimitMb: number | undefined,
  events: WorkerEvents,
): RpcWorker {
  const progress = new Int32Array(new SharedArrayBuffer(PROGRESS_BYTES));
  const { port1: port, port2: threadsPort } = new MessageChannel();
  const thread = new Worker(WORKER_SCRIPT, {
    name: data.name,
    // Node reads NODE_OPTIONS again only for a thread that is given an environment.
    env: { ...process.env },
    workerData: { ...data, progress, port: threadsPort } satisfies ThreadData,
    transferList: [threadsPort],
    resourceLimits: { maxOldGenerationSizeMb: heapLimitMb },
  });
  let why: string | undefined;
  let hasEnded = false;
  let lastStarted: number | undefined;
  // The thread marks a call before it sees that it may not start it, so only the marks until now count.
  const stopStarting = (): void => {
    forbidStarts(progress);
    lastStarted ??= readFromMemory(progress).started;
  };
  const readProgress = (): Progress => {
    const { started, running } = readFromMemory(progress);
    return { started: lastStarted ?? started, running };
  };
  const end = (cause: string): void => {
    if (hasEnded) return;
    hasEnded = true;
    events.ended(cause, readProgress());
  };
  const hear = (notice: WorkerNotice): unknown => hasEnded || events.onMessage(notice);
  port.on('message', hear);
  thread.on('error', (error) => (why = isOutOfMemory(error) ? HEAP_IS_FULL : describeError(error)));
  thread.on('exit', (code) => {
    // The worker's last results and its crash report can still be on their way.
    for (let last; (last = receiveMessageOnPort(port));) hear(last.message as WorkerNotice);
    port.close();
    end(why ?? describeExit(code));
  });
  return {
    post: (order) => port.postMessage(order),
    progress: readProgress,
    examine: (examination, finish) => findThreadExaminer().examine(examination, finish, data.name),
    forbidStarts: stopStarting,
    // A thread in a native call outlasts `terminate`, so its calls move on without waiting for it.
    kill: () => {
      stopStarting();
      void thread.terminate();
      setImmediate(end, 'it was ended');
    },
  };
}

function isOutOfMemory(error: unknown): boolean {
  return (error as NodeJS.ErrnoException | undefined)?.code === 'ERR_WORKER_OUT_OF_MEMORY';
}
