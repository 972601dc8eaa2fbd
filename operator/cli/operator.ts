import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { hostname } from 'node:os';
import { collectDefaultMetrics, Registry } from '@prometheus-io/client';
import { type Logger, pino } from 'pino';
import { DEFAULT_PORTS } from '../../runtime/control/pod-config.ts';
import { registerOperatorMetrics } from '../controllers/operator-metrics.ts';
import { Operator } from '../controllers/operator.ts';
import { markStatusesStale } from '../controllers/stale-status.ts';
import { ApiClient } from '../kubernetes/api-client.ts';
import { loadKubeConfig } from '../kubernetes/kubeconfig.ts';
import { LeaderElection, LEASE_NAME } from '../kubernetes/leader-election.ts';
import { KubernetesPlatform } from '../kubernetes/platform.ts';
import { messageOf } from '../platform/errors.ts';
import type { Platform } from '../platform/platform.ts';
import { stopSignal } from './signals.ts';

/**
 * A leader that stops waits this long for a successor. A standby takes over within a second, and a replacement pod
 * usually starts within this time.
 */
const SUCCESSOR_WAIT_MS = 10_000;
/** The handover must end well within the 30 s that a pod has to stop. */
const HANDOVER_LIMIT_MS = 22_000;

export interface OperatorOptions {
  readonly image: string;
  readonly leaseNamespace: string;
  readonly logLevel: string;
  readonly namespace?: string[];
  readonly concurrentUpgrades: number;
}

export async function runOperator(options: OperatorOptions): Promise<void> {
  const { image, leaseNamespace: namespace, logLevel, concurrentUpgrades } = options;
  const logger = pino({ level: logLevel, base: undefined });
  const client = new ApiClient(loadKubeConfig());
  const stopping = stopSignal();
  const setup = { image, ownNamespace: namespace, namespaces: options.namespace, concurrentUpgrades };
  const operator = new Operator(new KubernetesPlatform(client, logger, setup), logger, namespace);
  const registry = new Registry();
  collectDefaultMetrics({ register: registry, prefix: 'sluice_operator_' });
  registerOperatorMetrics(registry, operator);
  let isReady = false;
  await serveProbes(registry, () => isReady);

  const identity = `${hostname()}_${randomUUID()}`;
  const election = new LeaderElection(client, logger, { namespace, leaseName: LEASE_NAME, identity });
  await Promise.race([operator.start(), once(stopping, 'abort')]);
  isReady = true;
  logger.info({ identity }, 'standing by, and waiting for the lease');
  while (await election.acquire(stopping)) {
    logger.info('leading');
    operator.setLeading(true);
    await election.hold(stopping);
    if (stopping.aborted) break;
    // The operator keeps running with its caches, because a failover may be waiting after an outage of the API server.
    logger.warn('lost the lease; standing by');
    operator.setLeading(false);
  }
  const wasLeading = operator.leads;
  await operator.stop();
  if (wasLeading)
    await Promise.race([
      handOver(election, operator.platform, logger),
      once(AbortSignal.timeout(HANDOVER_LIMIT_MS), 'abort'),
    ]);
  await election.release();
  logger.info('stopped');
}

/**
 * Marks every status as stale unless another operator takes over, so that a rollout of the operator changes no
 * resource.
 */
async function handOver(election: LeaderElection, platform: Platform, logger: Logger): Promise<void> {
  if (!(await election.offer(SUCCESSOR_WAIT_MS))) return;
  logger.warn('no operator takes over; setting every condition to Unknown');
  const failures = await markStatusesStale(platform, 'the last operator has stopped');
  if (failures.length > 0)
    logger.warn({ count: failures.length, error: messageOf(failures[0]) }, 'some statuses stay as they were');
}

async function serveProbes(registry: Registry, isReady: () => boolean): Promise<void> {
  const server = createServer(({ url }, response) => {
    if (url === '/readyz' && !isReady()) response.writeHead(503).end('its caches are not filled yet\n');
    else if (url === '/healthz' || url === '/readyz') response.end('ok\n');
    else if (url !== '/metrics') response.writeHead(404).end();
    else {
      response.setHeader('Content-Type', registry.contentType);
      registry.metrics().then(
        (text) => response.end(text),
        () => response.writeHead(500).end(),
      );
    }
  });
  await once(server.listen(DEFAULT_PORTS.probes).unref(), 'listening');
}
