import { getHeapStatistics, setFlagsFromString } from 'node:v8';

/** Between two full collections, a heap may grow by about this much, within the shares below. */
const GROWTH_BYTES = 24 * 1024 * 1024;
const MIN_PERCENT = 25;
const MAX_PERCENT = 150;
const SHAPE_LIFE_COLLECTIONS = 1000;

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
