// This is the entry point of an IO thread. An uncaught error ends the thread, and the supervisor sees why.
import { type MessagePort, parentPort, workerData } from 'node:worker_threads';
import { REPORT_INTERVAL_MS } from '../control/report.ts';
import { createLogger, warnRarely } from '../logging/logger.ts';
import { StageTimes } from '../metrics/stages.ts';
import { BufferSweeper } from '../io/buffer-sweeper.ts';
import { CoreHost } from './core-host.ts';
import { limitHeapGrowth } from '../io/heap-growth.ts';
import type { FrontEnd } from '../io/service.ts';
import type { Command, IoThreadData, ShutdownStep, ThreadEvent } from './messages.ts';
import { loadService } from './services.ts';
import { TrafficMeter } from './traffic-meter.ts';
import { TurnBatch } from '../io/turn-batch.ts';

const MAX_CONNECTIONS = 20_000;
/** Each connection is allowed this much of the memory limit. */
const CONNECTION_BYTES = 128 * 1024;
const HEAP_LOOK_INTERVAL_MS = 250;

const supervisor = parentPort!;
const { threadId, memberName, config, limits, corePort, nodeOptions } = workerData as IoThreadData;
if (nodeOptions) process.env.NODE_OPTIONS = nodeOptions;
const log = createLogger(memberName, `io-${threadId}`);
const context = {
  memberName,
  config,
  limits,
  log,
  stages: new StageTimes(),
  sweeper: new BufferSweeper(limits.memoryBytes),
};

const service = await loadService(config.workload.kind);
const host = corePort ? undefined : await CoreHost.start(service, context, emit);
const frontEnd = await (host ? startBesideCore(host) : startAcrossPort(corePort!));
const meter = new TrafficMeter();
const maxConnections = Math.min(
  MAX_CONNECTIONS,
  Math.floor((limits.memoryBytes ?? Infinity) / CONNECTION_BYTES),
);
const warnOfRefusal = warnRarely(log, 'refused a connection');
let adopted = 0;

supervisor.on('message', handleCommand);
setInterval(() => {
  const { stages } = context;
  const times = {
    stages: stages.take(),
    store: stages.store.take(),
    timerLateness: stages.timerLateness.take(),
    slowCalls: stages.slowCalls.take(),
  };
  const sample = { ...times, traffic: meter.take(frontEnd, adopted), adopted };
  emit({ type: 'threadSample', sample });
}, REPORT_INTERVAL_MS);
if (host && config.workload.kind === 'BrokerCluster') setInterval(limitHeapGrowth, HEAP_LOOK_INTERVAL_MS);
emit({ type: 'started' });

function emit(event: ThreadEvent): void {
  supervisor.postMessage(event);
}

async function startBesideCore(beside: CoreHost): Promise<FrontEnd<unknown>> {
  const { core } = beside;
  const started = await service.createFrontEnd({
    ...context,
    isBesideCore: true,
    submit: (request) => core.receive(threadId, request),
  });
  beside.attachLocally((reply) => started.receive(reply));
  return started;
}

async function startAcrossPort(port: MessagePort): Promise<FrontEnd<unknown>> {
  const handedOver: ArrayBuffer[] = [];
  const requests = new TurnBatch<unknown>((batch) => port.postMessage(batch, handedOver.splice(0)));
  const submit = (request: unknown, memory?: ArrayBuffer): void => {
    if (memory) handedOver.push(memory);
    requests.add(request);
  };
  const started = await service.createFrontEnd({ ...context, isBesideCore: false, submit });
  port.on('message', (replies: unknown[]) => {
    for (const reply of replies) started.receive(reply);
  });
  return started;
}

function handleCommand(command: Command): void {
  switch (command.type) {
    case 'adopt':
      adopted++;
      if (frontEnd.connectionCount < maxConnections) return frontEnd.adopt(command.socket, command.listener);
      warnOfRefusal(`this IO thread has ${maxConnections}, the most that it takes under its memory limit`);
      return void command.socket.destroy();
    case 'configure':
      host?.configure(command.settings);
      return frontEnd.configure(command.settings);
    case 'rebalance':
      return frontEnd.rebalance();
    case 'shutDown':
      return void shutDown(command.step);
    default:
      return host?.handleCommand(command);
  }
}

async function shutDown(step: ShutdownStep): Promise<void> {
  if (step === 'leave') await host?.leave();
  else if (step === 'drain') await frontEnd.drain();
  else await host?.core.stop();
  emit({ type: 'finished', step });
}
