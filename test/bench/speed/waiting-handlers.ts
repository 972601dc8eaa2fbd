// Preloaded into a broker, this makes a send keep its handler until the replicas have answered, as RocketMQ's once did.
import { isMainThread } from 'node:worker_threads';

if (!isMainThread) {
  const runtime = new URL('../../../dist/runtime/', import.meta.url).href;
  const { Scheduler } = await import(`${runtime}scheduler/scheduler.js`);
  const { freeHandler, releaseBytes } = Scheduler.prototype;
  Object.assign(Scheduler.prototype, {
    freeHandler(call) {
      if (call.callClass.name !== 'send' || !call.holdsBytes) freeHandler.call(this, call);
    },
    releaseBytes(call) {
      releaseBytes.call(this, call);
      freeHandler.call(this, call);
    },
  });
}
