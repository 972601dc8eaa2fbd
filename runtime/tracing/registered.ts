import type { ContextManager, MeterProvider, TextMapPropagator, TracerProvider } from '@opentelemetry/api';

/** An SDK may register its provider behind the API's proxy, and may be able to flush and to stop. */
export type Provider<Api> = Api & {
  getDelegate?(): Provider<Api>;
  forceFlush?(): Promise<void>;
  shutdown?(): Promise<void>;
};

export interface Registered {
  readonly trace?: Provider<TracerProvider>;
  readonly metrics?: Provider<MeterProvider>;
  readonly context?: ContextManager;
  readonly propagation?: TextMapPropagator;
}

const API = Symbol.for('opentelemetry.js.api.1');

/**
 * Returns what an OpenTelemetry SDK has registered in this thread. Every copy of the API package keeps that in one
 * place, but a copy ignores what an older one has put there, and an application's copy is often older than Sluice's.
 */
export function findRegistered(): Registered | undefined {
  return (globalThis as { [API]?: Registered })[API];
}

/**
 * Starts an SDK, and keeps the parts that were registered before. A copy of the API that has registered anything, even
 * a logger, would otherwise keep an SDK of any other version out.
 */
export function registerBeside(startSdk: () => void): void {
  const earlier = findRegistered();
  Reflect.deleteProperty(globalThis, API);
  startSdk();
  const started = findRegistered();
  if (!earlier) return;
  const { version: _, ...parts } = earlier as Registered & { version: string };
  Reflect.set(globalThis, API, started?.trace ? Object.assign(started, parts) : earlier);
}

export function listProviders(): Provider<unknown>[] {
  const { trace, metrics } = findRegistered() ?? {};
  return [trace?.getDelegate?.() ?? trace, metrics].filter((provider) => provider !== undefined);
}
