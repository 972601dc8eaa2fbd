// This is the entry point of a worker, whether it is a thread or a process.
import { setTimeout } from 'node:timers/promises';
import { isMainThread } from 'node:worker_threads';
import { createLogger } from '../../logging/logger.ts';
import { signalStop } from '../application/script.ts';
import { HEARTBEAT_INTERVAL_MS, type Order } from '../model/messages.ts';
import type { CallTracer } from '../telemetry/call-tracer.ts';
import { MetricsSender } from '../telemetry/metrics-sender.ts';
import { flushTelemetry, startTracing } from '../telemetry/start-tracing.ts';
import { describeCrash, describeLoadError } from '../workers/describe-error.ts';
import { copyThrown } from '../workers/thrown.ts';
import { explainAddons } from './addons.ts';
import { Libraries } from './libraries.ts';
import { loadService, type LoadedService } from './load-service.ts';
import { trackImports } from './imports.ts';
import { Publications } from './publications.ts';
import { Runner } from './runner.ts';
import { linkAsProcess, linkAsThread } from './parent-channel.ts';
import { actAsProcess } from './thread-process.ts';

/** The pool ends a worker 3 s after it has told it to stop. */
const FLUSH_LIMIT_MS = 1000;

const { data, tell, listen, keepAlive, marker, measure } = isMainThread
  ? await linkAsProcess()
  : linkAsThread();
// Pino's own serializer writes to the error, and so throws on a frozen one.
const log = createLogger(data.memberName, data.name).child({}, { serializers: { err: copyThrown } });
const imports = trackImports(data.modulePath, (specifier, url) => libraries.note(specifier, url));
const { files } = imports;
const libraries: Libraries = new Libraries(log, files);
const metrics = new MetricsSender(libraries.registries, tell);
let runner: Runner | undefined;
let isStopping = false;
const publications = new Publications({
  get tracer(): CallTracer | undefined {
    return runner?.tracer;
  },
  send: (publication) => (keepAlive(true), tell(publication)),
});
const hookContext = { log, publish: publications.publish };
process.env.NODE_APP_INSTANCE = String(data.instance);
if (!isMainThread) actAsProcess(data.directory);
explainAddons();

function handleOrder(order: Order): void {
  if (order.type === undefined) return runner?.handleOrder(order);
  if (order.type === 'collect') return void metrics.sendAll();
  if (order.type === 'unfinished') return runner?.tracer?.record(order);
  if (order.type === 'stop') return void stop(runner!.service);
  publications.receive(order);
  keepAlive(publications.isWaiting || (runner !== undefined && !isStopping));
}

async function load(): Promise<void> {
  const service = await loadService(data, hookContext, files);
  const tracer = await startTracing(data, libraries.openTelemetryApis);
  serve((runner = new Runner(service, { log, marker, send: tell, tracer })));
  if (data.debugPort) await (await import('./debugger.ts')).openDebugger(data.debugPort, log);
}

function serve(serving: Runner): void {
  let loop = performance.eventLoopUtilization();
  const sendHeartbeat = (): void => {
    serving.utilization = performance.eventLoopUtilization(loop).utilization;
    loop = performance.eventLoopUtilization();
    const { idle, active } = loop;
    tell({
      type: 'heartbeat',
      idleMs: idle,
      activeMs: active,
      threadMs: serving.costs.threadMs,
      ...measure(),
    });
  };
  process.on('exit', serving.flush);
  // Unlike an uncaught exception, an unhandled rejection has cut no code short, so the worker's other calls can go on.
  process.on('unhandledRejection', (error) =>
    serving.errors.log(error, log, 'a promise was rejected, and nothing handled it'),
  );
  keepAlive(true);
  const declaration = { ...serving.service.declaration, isTraced: serving.tracer !== undefined };
  void metrics.keepSending();
  tell({ type: 'loaded', declaration, files: [...files] });
  sendHeartbeat();
  setInterval(sendHeartbeat, HEARTBEAT_INTERVAL_MS).unref();
}

async function stop(service: LoadedService): Promise<void> {
  isStopping = true;
  // This comes first too, since a hook may exit, or outlast the worker.
  const flushed = flush();
  if (service.application) await flushed;
  // An application's own shutdown ends as it would alone: by `process.exit`, or when it has nothing left to do.
  if (service.application && signalStop()) return keepAlive(false);
  try {
    await service.stop?.(hookContext);
  } catch (err) {
    log.error({ err }, "the service's stop hook failed");
  }
  await Promise.all([flushed, flush()]);
  process.exit(0);
}

function flush(): Promise<unknown> {
  return Promise.race([
    Promise.all([metrics.sendTotals(), flushTelemetry()]),
    setTimeout(FLUSH_LIMIT_MS, undefined, { ref: false }),
  ]);
}

function failToLoad(error: unknown): void {
  const why = describeLoadError(error, [...new Set([imports.latest, data.modulePath])]);
  tell({ type: 'loadFailed', why, files: [...files] });
}

process.on('uncaughtExceptionMonitor', (error) => {
  const isFatal = process.listenerCount('uncaughtException') === 0;
  if (isFatal && !runner) failToLoad(error);
  else tell({ type: 'crashing', stack: describeCrash(error) });
});
listen(handleOrder);
// Nothing keeps the event loop alive yet, so Node notices a top-level await that can never finish.
keepAlive(false);
tell({ type: 'online', pid: process.pid });
await load().catch(failToLoad);
