// Executors that wait at one gate share what is behind it by time, and not by calls. Otherwise a queue of calls that each
// compute for 50 ms would leave next to nothing for a queue of calls that take 50 µs.
import type { Executor } from './executor.ts';

/** Returns the executor that has had least of the gate's time, of those that could start a call now. */
export function takeTurn(rivals: readonly Executor[], now: number): Executor | undefined {
  let next: Executor | undefined;
  for (const it of rivals)
    if (it.queue.size > 0 && !it.dispatching && it.aheadMs < (next?.aheadMs ?? Infinity) && it.canStart(now))
      next = it;
  // No executor saves up time while it cannot use it, so none is ever ahead by more than one call.
  const leadMs = next?.aheadMs ?? 0;
  for (const it of rivals) it.aheadMs = Math.max(0, it.aheadMs - leadMs);
  return next;
}
