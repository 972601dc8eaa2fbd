import pLimit from 'p-limit';
import { dial } from '../../support/remoting-client.ts';
import { isChosen, orFailure, type Schedule } from '../schedule.ts';
import { overHttp } from './rpc-load.ts';
import { startService } from './rpc.ts';
import { measureShare } from './thread-share.ts';

export const title = "With the HTTP clients on IO thread 1: thread 0's share of a service's CPU";

const CALLS = { 'a small call': 0, 'a call of 64 KiB': 65_536 };

export async function* run(schedule: Schedule) {
  for (const [what, paddingBytes] of Object.entries(CALLS)) {
    const name = `IO thread 0, for ${what}`;
    if (!isChosen(schedule, name)) continue;
    await using service = await startService('http', {
      isPinned: true,
      sizes: { ioThreads: 2, handlers: 128 },
    });
    const { pod, port } = service;
    await pod.until(() => pod.report?.load.ioThreads.length === 2);
    const member = { ...service, pid: pod.process.pid!, role: 'pod' };
    yield await orFailure(
      name,
      measureShare(name, member, () => openOnOneThread(port, paddingBytes), schedule),
    );
  }
}

/** Connections are dealt out in turn, so every second one is dropped. The next load goes to the other thread. */
async function openOnOneThread(port: number, paddingBytes: number) {
  const inTurn = pLimit(1);
  const open = () => dial(`127.0.0.1:${port}`, 5000);
  const skip = async () => (await open()).destroy();
  const connect = () => inTurn(() => skip().then(open));
  const load = await overHttp({ port, connections: 128, paddingBytes, connect });
  await skip();
  return load;
}
