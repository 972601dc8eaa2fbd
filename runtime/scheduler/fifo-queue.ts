import type { Call } from './call.ts';
import type { CallQueue } from './call-queue.ts';

/** This queue is a list linked through the calls themselves, so that any call leaves it in constant time. */
export class FifoQueue implements CallQueue {
  size = 0;
  oldest: Call | undefined;
  newest: Call | undefined;

  push(call: Call): void {
    call.older = this.newest;
    if (this.newest) this.newest.newer = call;
    else this.oldest = call;
    this.newest = call;
    this.size++;
  }

  remove(call: Call): void {
    if (call.older) call.older.newer = call.newer;
    else this.oldest = call.newer;
    if (call.newer) call.newer.older = call.older;
    else this.newest = call.older;
    call.older = call.newer = undefined;
    this.size--;
  }

  take(): Call | undefined {
    const call = this.oldest;
    if (call) this.remove(call);
    return call;
  }
}
