import { once } from 'node:events';
import { closeSync, mkdtempSync, openSync, rmSync } from 'node:fs';
import { createServer, type Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Spawn } from '../../io/service.ts';
import type { ExaminerAnswer } from '../model/examination.ts';
import type { WorkerData, WorkerNotice } from '../model/messages.ts';
import { Examiner } from './examiner.ts';
import { type Progress, readFromFile } from './progress.ts';
import { readValues, writeValue } from './value-stream.ts';
import {
  describeExit,
  type ProcessData,
  type RpcWorker,
  WORKER_SCRIPT,
  type WorkerEvents,
} from './worker.ts';

/** The socket is given this long to close, because a child of the worker can keep it open after the worker has gone. */
const SOCKET_CLOSE_MS = 200;
/**
 * The young generation is three times this share of the heap limit. V8's default would by itself exceed a small
 * ceiling.
 */
const YOUNG_SHARE = 1 / 64;

/**
 * Starts a worker as a child process of the supervisor. Calls go straight from this thread, over a Unix socket in a
 * private folder.
 */
export function startProcessWorker(
  spawn: Spawn,
  data: WorkerData,
  heapLimitMb: number | undefined,
  events: WorkerEvents,
): RpcWorker {
  const folder = mkdtempSync(join(tmpdir(), 'sluice-'));
  const paths = { socketPath: join(folder, 'socket'), progressPath: join(folder, 'progress') };
  const progressFd = openSync(paths.progressPath, 'w+');
  let last: Progress | undefined;
  let socket: Socket | undefined;
  let examinerSocket: Socket | undefined;
  const examiner = new Examiner((order) => examinerSocket && writeValue(examinerSocket, order));
  // The worker connects first, and then its examiner.
  const server = createServer((connection) => {
    connection.on('error', () => undefined);
    if (socket) {
      tidy();
      return readValues<ExaminerAnswer>((examinerSocket = connection), (answer) => examiner.receive(answer));
    }
    socket = connection.on('close', () => child.kill());
    readValues<WorkerNotice>(socket, (notice) => events.onMessage(notice));
  }).listen(paths.socketPath);
  const tidy = (): void => {
    server.close();
    rmSync(folder, { recursive: true, force: true });
  };

  const child = spawn([
    ...(heapLimitMb === undefined
      ? []
      : [
          `--max-old-space-size=${heapLimitMb}`,
          `--max-semi-space-size=${Math.ceil(heapLimitMb * YOUNG_SHARE)}`,
        ]),
    fileURLToPath(WORKER_SCRIPT),
    JSON.stringify({ ...data, ...paths } satisfies ProcessData),
  ]);
  void child.exited.then(async ({ code, signal }) => {
    tidy();
    if (socket && !socket.closed)
      await once(socket, 'close', { signal: AbortSignal.timeout(SOCKET_CLOSE_MS) }).catch(() =>
        socket?.destroy(),
      );
    last = readFromFile(progressFd);
    closeSync(progressFd);
    examiner.noteGone();
    events.ended(describeExit(code, signal), last);
  });
  return {
    post: (order) => socket && writeValue(socket, order),
    progress: () => last ?? readFromFile(progressFd),
    examine: (examination, finish) => examiner.examine(examination, finish),
    forbidStarts: () => examiner.send({ type: 'forbidStarts' }),
    kill: () => child.kill(),
  };
}
