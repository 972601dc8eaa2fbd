/**
 * These are node:cluster's words for the steps of a worker's life: started, running, serving, taking no more calls, and
 * gone.
 */
export const WORKER_EVENTS = ['fork', 'online', 'listening', 'disconnect', 'exit'] as const;
export type WorkerEvent = (typeof WORKER_EVENTS)[number];
