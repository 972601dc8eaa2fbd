import { createRequire } from 'node:module';
import type * as Api from '@opentelemetry/api';
import { findRegistered, listProviders, registerBeside } from '../../tracing/registered.ts';
import type { WorkerData } from '../model/messages.ts';
import type { CallTracer } from './call-tracer.ts';

/** Any of these says where spans should go. */
const DESTINATIONS = [
  'OTEL_EXPORTER_OTLP_ENDPOINT',
  'OTEL_EXPORTER_OTLP_TRACES_ENDPOINT',
  'OTEL_TRACES_EXPORTER',
  'OTEL_CONFIG_FILE',
];

/**
 * Returns a tracer if the module has started an SDK, or else if the environment asks for one. It is called once the
 * module has loaded, since only the first SDK counts. `apiFiles` are the copies of the API package that were loaded.
 */
export async function startTracing(
  data: WorkerData,
  apiFiles: ReadonlySet<string>,
): Promise<CallTracer | undefined> {
  if (!findRegistered()?.trace && DESTINATIONS.some((name) => process.env[name]))
    await startSdk(data, apiFiles);
  if (!findRegistered()?.trace) return undefined;
  return new (await import('./call-tracer.ts')).CallTracer();
}

async function startSdk(
  { clusterName, memberName }: WorkerData,
  apiFiles: ReadonlySet<string>,
): Promise<void> {
  // The tracers that the module has already taken wait on the provider of their own copy of the API.
  const require = createRequire(import.meta.url);
  const waiting = [...apiFiles].map((file) => (require(file) as typeof Api).trace.getTracerProvider());
  const { startNodeSdk } = await import('@opentelemetry/sdk-node');
  const resources = await import('@opentelemetry/resources');
  const names = resources.resourceFromAttributes({ 'service.name': clusterName, 'k8s.pod.name': memberName });
  const baseResource = resources.defaultResource().merge(names);
  registerBeside(() => startNodeSdk({ baseResource, metricReaders: [], logRecordProcessors: [] }));
  const provider = findRegistered()?.trace?.getDelegate?.();
  if (provider) for (const proxy of waiting) (proxy as Api.ProxyTracerProvider).setDelegate(provider);
}

export async function flushTelemetry(): Promise<void> {
  await Promise.allSettled(listProviders().map(async (provider) => provider.forceFlush?.()));
}
