// This is the entry point of a thread that examines a worker. A worker process has one from its start, since it could
// not start one while it is blocked. A worker thread gets one for each examination.
import { connect } from 'node:net';
import { parentPort, workerData } from 'node:worker_threads';
import type { Examination, Findings } from '../model/examination.ts';
import { readValues, writeValue } from '../workers/value-stream.ts';
import type { ExaminerData } from '../workers/worker.ts';

async function perform(examination: Examination, threadName?: string): Promise<Findings> {
  const [{ InspectorLink }, { examine }] = await Promise.all([
    import('./inspector-link.ts'),
    import('./examine.ts'),
  ]);
  const link = new InspectorLink(threadName);
  try {
    return await examine(link, examination);
  } catch (error) {
    return { failure: (error as Error).message };
  } finally {
    if (examination.kind !== 'stack' || !examination.staysPaused) link[Symbol.dispose]();
  }
}

const data = workerData as ExaminerData;
if ('socketPath' in data) {
  const socket = connect(data.socketPath, () => parentPort!.postMessage('connected')).on(
    'error',
    () => undefined,
  );
  readValues<[id: number, Examination]>(socket, ([id, examination]) => {
    void perform(examination).then((findings) => writeValue(socket, [id, findings]));
  });
} else parentPort!.postMessage(await perform(data.examination, data.threadName));
