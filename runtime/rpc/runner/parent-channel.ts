import { once } from 'node:events';
import { openSync } from 'node:fs';
import { connect } from 'node:net';
import { getHeapStatistics } from 'node:v8';
import { workerData } from 'node:worker_threads';
import type { Heartbeat, Order, WorkerData, WorkerNotice } from '../model/messages.ts';
import { startExaminerThread } from '../workers/examiner.ts';
import { type Marker, markInFile, markInMemory, PROGRESS_BYTES } from '../workers/progress.ts';
import { readValues, writeValue } from '../workers/value-stream.ts';
import type { ProcessData, ThreadData } from '../workers/worker.ts';

/** This connects a worker to its pool. It hides all that differs between a thread and a process. */
export interface ParentChannel {
  readonly data: WorkerData;
  readonly marker: Marker;
  readonly tell: (notice: WorkerNotice) => void;
  readonly listen: (handleOrder: (order: Order) => void) => void;
  /** Says whether the worker stays for its orders when it has nothing else to do. */
  readonly keepAlive: (stays: boolean) => void;
  readonly measure: () => Pick<Heartbeat, 'cpuMs' | 'memoryBytes'>;
}

export function linkAsThread(): ParentChannel {
  const { port, progress, ...data } = workerData as ThreadData;
  // The module can read workerData too, so the pool's own fields are removed from it.
  for (const field of ['port', 'progress']) Reflect.deleteProperty(workerData as object, field);
  // Under `sluice dev` Node puts a function here that throws, which fails the usual `process.send?.('ready')`.
  process.send = undefined;
  return {
    data,
    marker: markInMemory(progress),
    tell: (notice) => port.postMessage(notice),
    listen: (handleOrder) => port.on('message', handleOrder),
    keepAlive: (stays) => (stays ? port.ref() : port.unref()),
    measure: () => {
      const heap = getHeapStatistics();
      return {
        cpuMs: toMs(process.threadCpuUsage()),
        memoryBytes: heap.used_heap_size + heap.external_memory,
      };
    },
  };
}

export async function linkAsProcess(): Promise<ParentChannel> {
  const data = JSON.parse(process.argv[2]!) as ProcessData;
  const progress = new Int32Array(new SharedArrayBuffer(PROGRESS_BYTES));
  const marker = markInFile(openSync(data.progressPath, 'r+'), progress);
  const socket = connect(data.socketPath);
  await once(socket, 'connect');
  socket.on('error', () => undefined).on('close', () => process.exit(1));
  // The examiner starts now, since a blocked process could not start it.
  const examiner = startExaminerThread({ socketPath: data.socketPath, progress });
  await once(examiner, 'message');
  examiner.on('error', () => undefined).unref();
  // Most of what is resident by now is Node's own code, which all the pod's processes share.
  const startingBytes = process.memoryUsage.rss();
  return {
    data,
    marker,
    tell: (notice) => writeValue(socket, notice),
    listen: (handleOrder) => readValues(socket, handleOrder),
    keepAlive: (stays) => (stays ? socket.ref() : socket.unref()),
    measure: () => ({
      cpuMs: toMs(process.cpuUsage()),
      memoryBytes: Math.max(0, process.memoryUsage.rss() - startingBytes),
    }),
  };
}

function toMs({ user, system }: NodeJS.CpuUsage): number {
  return (user + system) / 1000;
}
