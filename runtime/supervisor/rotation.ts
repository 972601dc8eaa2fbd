import type { Settings } from '../control/settings.ts';

/**
 * A broker's core does up to a quarter of the work for every message, whichever thread has the client. So this many
 * other threads keep it busy, and a connection of its own would only slow them all.
 */
const THREADS_THAT_FILL_A_CORE = 3;

/** Tells whether the core's thread is dealt clients, given how many other IO threads are. */
export function coreTakesClients(kind: Settings['kind'], otherThreads: number): boolean {
  return kind === 'RpcCluster' || otherThreads < THREADS_THAT_FILL_A_CORE;
}
