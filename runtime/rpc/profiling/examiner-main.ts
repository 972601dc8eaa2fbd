// This is the entry point of a thread that examines a worker. A worker process has one from its start, since it could
// not start one while it is blocked. A worker thread gets one for each examination.
import { connect } from 'node:net';
import { setTimeout } from 'node:timers/promises';
import { parentPort, workerData } from 'node:worker_threads';
import type { Examination, Findings } from '../model/examination.ts';
import { readValues, writeValue } from '../workers/value-stream.ts';
import type { ExaminerData } from '../workers/worker.ts';

async function perform(
  examination: Examination,
  answer: (findings: Findings) => void,
  threadName?: string,
): Promise<void> {
  const [{ InspectorLink }, { examine }] = await Promise.all([
    import('./inspector-link.ts'),
    import('./examine.ts'),
  ]);
  const link = new InspectorLink(threadName);
  // Whoever asked has stopped waiting by then.
  const over = Promise.race([link.ended, setTimeout(examination.limitMs, undefined, { ref: false })]);
  const findings = examine(link, examination).catch((error: Error) => ({ failure: error.message }));
  const found = await Promise.race([findings, over]);
  const staysPaused = examination.kind === 'stack' && examination.staysPaused;
  if (!staysPaused) await link.close();
  if (found) answer(found);
  if (staysPaused) await over.then(() => link.close());
}

const data = workerData as ExaminerData;
if ('socketPath' in data) {
  const socket = connect(data.socketPath, () => parentPort!.postMessage('connected')).on(
    'error',
    () => undefined,
  );
  readValues<[id: number, Examination]>(socket, ([id, examination]) => {
    void perform(examination, (findings) => writeValue(socket, [id, findings]));
  });
} else {
  await perform(data.examination, (findings) => parentPort!.postMessage(findings), data.threadName);
  // A profile that was cut short still has its timer.
  process.exit();
}
