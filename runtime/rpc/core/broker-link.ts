import type { Logger } from 'pino';
import { followSecret } from '../../io/mounted-secret.ts';
import type { Messaging } from '../messaging/messaging.ts';
import type { CallRequest, Publication, Published } from '../model/messages.ts';
import type { WorkerPool } from '../workers/pool.ts';
import { SpareWorker } from '../workers/spare-worker.ts';
import { runMessage } from './message-run.ts';
import type { Connection, RpcCall } from './rpc-call.ts';

/**
 * A subscriber holds this many messages for each handler. That is enough to show the tuner a queue, and leaves callers
 * room in it.
 */
const MESSAGES_PER_HANDLER = 3;
const MAX_OPEN_MESSAGES = 8192;
const MAX_SPARE_WORKERS = 4;
const MEMORY_PER_SPARE_WORKER_BYTES = 256 * 1024 * 1024;

export interface BrokerLinkHost {
  readonly log: Logger;
  readonly memoryLimitBytes: number | undefined;
  handlersOf(method: string): number;
  /** With `worker`, the call runs there and not in its method's pool. */
  submit(from: Connection, request: CallRequest, worker: SpareWorker | undefined): RpcCall | undefined;
  openSparePool(onChange: () => void): WorkerPool;
  /** This is called when a subscription's fault changes. */
  changed(): void;
}

/** Joins a pod's methods to its broker. The messaging libraries take memory, so only a pod with a broker loads them. */
export async function openMessaging(keysDir: string, host: BrokerLinkHost): Promise<Messaging> {
  const { log, memoryLimitBytes = Infinity } = host;
  const affordable = Math.floor(memoryLimitBytes / MEMORY_PER_SPARE_WORKER_BYTES);
  const messaging = new (await import('../messaging/messaging.ts')).Messaging({
    window: (method) => Math.min(MAX_OPEN_MESSAGES, MESSAGES_PER_HANDLER * host.handlersOf(method)),
    run: (method, message, body, worker) =>
      runMessage(method, message, body, {
        submit: (from, request) => host.submit(from, request, worker),
        log,
      }),
    maxSpareWorkers: Math.max(1, Math.min(MAX_SPARE_WORKERS, affordable)),
    createSpareWorker: () => new SpareWorker((onChange) => host.openSparePool(onChange)),
    reportPoison: (method, messageId) =>
      log.error({ method, messageId }, 'a message ended or blocked a worker that ran nothing else'),
    changed: () => host.changed(),
  });
  await followSecret(keysDir, log, (keys) => messaging.useKeys(keys));
  return messaging;
}

/** A start hook may publish before the pod has linked itself to the broker, so this waits for the link. */
export async function publish(
  linked: Promise<Messaging> | undefined,
  publication: Publication,
): Promise<Published> {
  const answer = { type: 'published', id: publication.id } as const;
  try {
    if (!linked) throw new Error('the RpcCluster has no spec.broker');
    return { ...answer, messageId: await (await linked).publish(publication) };
  } catch (error) {
    return { ...answer, failure: (error as Error).message };
  }
}
