// This is the entry point of a worker, whether it is a thread or a process.
import { isMainThread } from 'node:worker_threads';
import { createLogger } from '../../logging/logger.ts';
import { signalStop } from '../application/script.ts';
import { HEARTBEAT_INTERVAL_MS } from '../model/messages.ts';
import { describeCrash, describeLoadError } from '../workers/describe-error.ts';
import { copyThrown } from '../workers/thrown.ts';
import { explainAddons } from './addons.ts';
import { loadService, type LoadedService } from './load-service.ts';
import { trackImports } from './imports.ts';
import { Runner } from './runner.ts';
import { linkAsProcess, linkAsThread } from './parent-channel.ts';
import { actAsProcess } from './thread-process.ts';

const { data, tell, listen, unref, marker, measure } = isMainThread ? await linkAsProcess() : linkAsThread();
// Pino's own serializer writes to the error, and so throws on a frozen one.
const log = createLogger(data.memberName, data.name).child({}, { serializers: { err: copyThrown } });
const imports = trackImports(data.modulePath);
const { files } = imports;
let isLoaded = false;
process.env.NODE_APP_INSTANCE = String(data.instance);
if (!isMainThread) actAsProcess(data.directory);
explainAddons();

function serve(service: LoadedService): void {
  isLoaded = true;
  const runner = new Runner(service, { log, marker, send: tell });
  let loop = performance.eventLoopUtilization();
  const sendHeartbeat = (): void => {
    runner.utilization = performance.eventLoopUtilization(loop).utilization;
    loop = performance.eventLoopUtilization();
    const { idle, active } = loop;
    tell({
      type: 'heartbeat',
      idleMs: idle,
      activeMs: active,
      threadMs: runner.costs.threadMs,
      ...measure(),
    });
  };
  process.on('exit', runner.flush);
  // Unlike an uncaught exception, an unhandled rejection has cut no code short, so the worker's other calls can go on.
  process.on('unhandledRejection', (error) =>
    runner.errors.log(error, log, 'a promise was rejected, and nothing handled it'),
  );
  listen((order) => (order === 'stop' ? void stop(service) : runner.handleOrder(order)));
  tell({ type: 'loaded', declaration: service.declaration, files: [...files] });
  sendHeartbeat();
  setInterval(sendHeartbeat, HEARTBEAT_INTERVAL_MS).unref();
}

async function stop(service: LoadedService): Promise<void> {
  // An application's own shutdown ends as it would alone: by `process.exit`, or when it has nothing left to do.
  if (service.application && signalStop()) return unref();
  try {
    await service.stop?.({ log });
  } catch (err) {
    log.error({ err }, "the service's stop hook failed");
  }
  process.exit(0);
}

function failToLoad(error: unknown): void {
  const why = describeLoadError(error, [...new Set([imports.latest, data.modulePath])]);
  tell({ type: 'loadFailed', why, files: [...files] });
}

process.on('uncaughtExceptionMonitor', (error) => {
  const isFatal = process.listenerCount('uncaughtException') === 0;
  if (isFatal && !isLoaded) failToLoad(error);
  else tell({ type: 'crashing', stack: describeCrash(error) });
});
tell({ type: 'online', pid: process.pid });
// Nothing keeps the event loop alive yet, so Node notices a top-level await that can never finish.
await loadService(data, log, files).then(serve, failToLoad);
