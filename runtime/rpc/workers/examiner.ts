import { addAbortListener } from 'node:events';
import { Worker } from 'node:worker_threads';
import type { Examination, ExaminerAnswer, ExaminerOrder, Findings } from '../model/examination.ts';

const SCRIPT = new URL('../profiling/examiner-main.js', import.meta.url);

/** The examiner of a worker process has a socket to the pool, and the memory in which that worker is told to stop. */
export type ExaminerData = { readonly socketPath: string; readonly progress: Int32Array } | undefined;

/** The thread has no environment, so that it runs none of the module's preloads. */
export function startExaminerThread(workerData: ExaminerData): Worker {
  return new Worker(SCRIPT, { name: 'examiner', workerData, env: {}, execArgv: [] });
}

/** This is the pool's end of its link to an examiner. */
export class Examiner {
  readonly send: (order: ExaminerOrder) => void;
  readonly #waiting = new Map<number, (findings: Findings) => void>();
  #lastId = 0;
  #isGone = false;

  constructor(send: (order: ExaminerOrder) => void) {
    this.send = send;
  }

  async examine(examination: Examination, finish: AbortSignal, threadName?: string): Promise<Findings> {
    const [id, answer] = [++this.#lastId, Promise.withResolvers<Findings>()];
    this.#waiting.set(id, answer.resolve);
    if (this.#isGone) this.noteGone();
    else this.send({ type: 'examine', id, examination, threadName });
    using _ = addAbortListener(finish, () => this.send({ type: 'finish', id }));
    return await answer.promise;
  }

  receive([id, findings]: ExaminerAnswer): void {
    this.#waiting.get(id)?.(findings);
    this.#waiting.delete(id);
  }

  noteGone(): void {
    this.#isGone = true;
    for (const id of this.#waiting.keys()) this.receive([id, { failure: 'it ended meanwhile' }]);
  }
}

let ofThreads: Examiner | undefined;

/** All of a pod's worker threads share one examiner, which starts when it is first needed. */
export function findThreadExaminer(): Examiner {
  if (ofThreads) return ofThreads;
  const thread = startExaminerThread(undefined);
  const examiner = (ofThreads = new Examiner((order) => thread.postMessage(order)));
  thread.on('message', (answer: ExaminerAnswer) => examiner.receive(answer));
  thread.on('error', () => undefined);
  thread.on('exit', () => {
    ofThreads = undefined;
    examiner.noteGone();
  });
  thread.unref();
  return examiner;
}
