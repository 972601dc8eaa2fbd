import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { hostname } from 'node:os';
import { collectDefaultMetrics, Registry } from '@prometheus-io/client';
import { pino } from 'pino';
import { DEFAULT_PORTS } from '../../runtime/control/pod-config.ts';
import { registerOperatorMetrics } from '../controllers/operator-metrics.ts';
import { Operator } from '../controllers/operator.ts';
import { ApiClient } from '../kubernetes/api-client.ts';
import { loadKubeConfig } from '../kubernetes/kubeconfig.ts';
import { LeaderElection } from '../kubernetes/leader-election.ts';
import { KubernetesPlatform } from '../kubernetes/platform.ts';
import { stopSignal } from './signals.ts';

const LEASE_NAME = 'sluice-operator';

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
  const operator = new Operator(new KubernetesPlatform(client, logger, setup), logger);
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
    // It stays, with its caches: after an outage of the API server, a failover may be waiting.
    logger.warn('lost the lease; standing by');
    operator.setLeading(false);
  }
  await operator.stop();
  await election.release();
  logger.info('stopped');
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
