// This is the entry point of a pod, for both kinds of cluster.
import { readFileSync } from 'node:fs';
import { z } from 'zod';
import { type Listening, POD_ENV, PodConfig } from './control/pod-config.ts';
import { allocateYoung, retainShapes, shrinkAfterBursts } from './io/heap-growth.ts';
import { serveDirectoryChanges } from './io/working-directory.ts';
import { createLogger } from './logging/logger.ts';
import { Supervisor } from './supervisor/supervisor.ts';
import { undoPreloads } from './tracing/preloaded.ts';

const log = createLogger(process.env[POD_ENV.memberName] ?? '', 'supervisor');

function fail(error: unknown, what: string): never {
  log.fatal({ err: error }, what);
  process.exit(1);
}

function requireEnv(name: string): string {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set`);
  return value;
}

function readConfig(path: string): PodConfig {
  const config = PodConfig.safeParse(JSON.parse(readFileSync(path, 'utf8')));
  if (!config.success) throw new Error(`${path} is not valid: ${z.prettifyError(config.error)}`);
  return config.data;
}

async function exitAfter(why: string, shutDown: () => Promise<void>): Promise<never> {
  log.info({ why }, 'shutting down');
  await shutDown();
  log.info('stopped');
  process.exit(0);
}

async function run(): Promise<void> {
  undoPreloads();
  const signalled = new Promise<NodeJS.Signals>((resolve) =>
    process.on('SIGTERM', resolve).on('SIGINT', resolve),
  );
  const config = readConfig(requireEnv(POD_ENV.configPath));
  retainShapes();
  allocateYoung();
  serveDirectoryChanges();
  const supervisor = new Supervisor(config, { memberName: requireEnv(POD_ENV.memberName), log, fail });
  void signalled.then((signal) => exitAfter(signal, () => supervisor.shutDown()));
  process.on('disconnect', () => void exitAfter('the parent has gone', () => supervisor.stop()));

  const ports = await supervisor.start();
  log.info({ cluster: config.clusterName, kind: config.workload.kind, ports }, 'listening');
  process.send?.({ ports } satisfies Listening);
  if (config.workload.kind === 'BrokerCluster') shrinkAfterBursts();
}

process.on('uncaughtException', (error) => fail(error, 'the supervisor failed'));

await run().catch((error: unknown) => fail(error, 'the pod could not start'));
