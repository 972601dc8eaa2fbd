import type { Workload } from './queueing.ts';

/**
 * A master's microseconds for a message of 1 KiB whose client is on IO thread 1, as `make bench CASES=threads` prints
 * them for thread 0 and for thread 1.
 */
export const BROKER_COSTS_US = {
  sends: { thread0: 1.8, thread1: 3.8 },
  'pulled messages': { thread0: 0.42, thread1: 1.1 },
};

/** The pod is offered this many times what thread 0 can take. */
const OVERLOAD = 1.2;
/** A broker has no workers, and holds a handler for next to no time. */
const NO_WORKER_MS = 1e-6;

export function brokerLoad(
  { thread0, thread1 }: { thread0: number; thread1: number },
  cores: number,
): Workload {
  return {
    perSecond: (OVERLOAD * 1e6) / thread0,
    brokerCoreMs: thread0 / 1000,
    ioMs: thread1 / 1000,
    workerMs: NO_WORKER_MS,
    cores,
  };
}
