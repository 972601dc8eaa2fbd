import { listProviders } from './registered.ts';

/**
 * Stops the telemetry that a preload in NODE_OPTIONS has started on the main thread, where it would only trace probes.
 * Such a preload usually also exits on SIGTERM, which would cut the pod's shutdown short.
 */
export function undoPreloads(): void {
  for (const signal of ['SIGTERM', 'SIGINT']) process.removeAllListeners(signal);
  for (const provider of listProviders()) provider.shutdown?.().catch(() => undefined);
}
