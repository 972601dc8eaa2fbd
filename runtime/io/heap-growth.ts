import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

/** Between two full collections, a heap may grow by about this much, within the shares below. */
const GROWTH_BYTES = 24 * 1024 * 1024;
const MIN_PERCENT = 25;
const MAX_PERCENT = 150;
const SHAPE_LIFE_COLLECTIONS = 1000;
/** A thread that has little to do is made to shrink its heap once that has grown by this much. */
const SLACK_BYTES = 16 * 1024 * 1024;
const SLACK_LOOK_INTERVAL_MS = 1000;

/**
 * V8 lets a heap grow to up to four times its live size. That is cheap while the heap is small, but not when it has
 * thousands of connections. This sets the factor for the whole process by the calling thread's heap, so call it regularly.
 */
export function limitHeapGrowth(): void {
  const percent = Math.round((100 * GROWTH_BYTES) / getHeapStatistics().used_heap_size);
  setFlagsFromString(`--heap-growing-percent=${Math.min(MAX_PERCENT, Math.max(MIN_PERCENT, percent))}`);
}

/**
 * V8 soon forgets the shape of objects that happen to be all dead at a full collection, and with it the optimized code
 * that uses them. Under load that is the shape of a call's own objects, whose code it would compile again and again.
 */
export function retainShapes(): void {
  setFlagsFromString(`--retain-maps-for-n-gc=${SHAPE_LIFE_COLLECTIONS}`);
}

/**
 * When a young collection finds many calls in flight, V8 concludes that their objects live long, and makes all later
 * ones in the old generation. Each of those then keeps its whole call alive until a full collection.
 */
export function allocateYoung(): void {
  setFlagsFromString('--no-allocation-site-pretenuring');
}

/** Returns the calling thread's garbage collector. */
export function exposeCollector(): NodeJS.GCFunction {
  setFlagsFromString('--expose-gc');
  return runInNewContext('gc') as NodeJS.GCFunction;
}

/**
 * Keeps the heap of a mostly idle thread small. V8 shrinks a heap only when it collects, so such a thread would keep all
 * that a burst made it take.
 */
export function shrinkAfterBursts(): void {
  const collect = exposeCollector();
  const measure = (): number => getHeapStatistics().total_physical_size;
  let settledBytes = 0;
  setInterval(() => {
    if (measure() < settledBytes + SLACK_BYTES) return;
    collect({ type: 'major', flavor: 'last-resort' });
    settledBytes = measure();
  }, SLACK_LOOK_INTERVAL_MS).unref();
}
