// This is the entry point of the thread that examines workers. It never exits, since Node can abort if a thread ends
// just after its session with the main thread has.
import { connect } from 'node:net';
import { setTimeout } from 'node:timers/promises';
import { parentPort, workerData } from 'node:worker_threads';
import type { Examination, ExaminerAnswer, ExaminerOrder, Findings } from '../model/examination.ts';
import type { ExaminerData } from '../workers/examiner.ts';
import { forbidStarts } from '../workers/progress.ts';
import { readValues, writeValue } from '../workers/value-stream.ts';

const data = workerData as ExaminerData;
const running = new Map<number, AbortController>();

function handleOrder(order: ExaminerOrder, answer: (answer: ExaminerAnswer) => void): void {
  if (order.type === 'forbidStarts') return forbidStarts(data!.progress);
  const { id } = order;
  if (order.type === 'finish') return running.get(id)?.abort();
  const finish = new AbortController();
  running.set(id, finish);
  void perform(order.examination, order.threadName, finish.signal)
    .catch((error: Error) => ({ failure: error.message }))
    .then((findings) => (running.delete(id), answer([id, findings])));
}

async function perform(
  examination: Examination,
  threadName: string | undefined,
  finish: AbortSignal,
): Promise<Findings> {
  const [{ InspectorLink }, { examine }] = await Promise.all([
    import('./inspector-link.ts'),
    import('./examine.ts'),
  ]);
  await using link = new InspectorLink(threadName);
  return await Promise.race([
    examine(link, examination, finish),
    link.ended.then(() => ({ failure: 'it ended meanwhile' })),
    setTimeout(examination.limitMs, { failure: 'it does not answer, as when it is inside a native call' }),
  ]);
}

if (data) {
  const socket = connect(data.socketPath, () => parentPort!.postMessage('connected')).on(
    'error',
    () => undefined,
  );
  readValues<ExaminerOrder>(socket, (order) => handleOrder(order, (answer) => writeValue(socket, answer)));
} else
  parentPort!.on('message', (order: ExaminerOrder) =>
    handleOrder(order, (it) => parentPort!.postMessage(it)),
  );
