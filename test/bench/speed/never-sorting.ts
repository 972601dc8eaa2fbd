// Preloaded into a broker, this leaves its files as they were written, as a log that is never quiet would.
import { isMainThread } from 'node:worker_threads';

if (!isMainThread) {
  const runtime = new URL('../../../dist/runtime/', import.meta.url).href;
  const { Reclaimer } = await import(`${runtime}broker/store/reclaimer.js`);
  Reclaimer.prototype.run = () => Promise.resolve();
}
