import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { hostname } from 'node:os';
import { collectDefaultMetrics, Gauge, Registry } from '@prometheus-io/client';
import { pino } from 'pino';
import { DEFAULT_PORTS } from '../../runtime/control/pod-config.ts';
import { Operator } from '../controllers/operator.ts';
import { ApiClient, loadKubeConfig } from '../kubernetes/api-client.ts';
import { LeaderElection } from '../kubernetes/leader-election.ts';
import { KubernetesPlatform } from '../kubernetes/platform.ts';
import { stopSignal } from './signals.ts';

const LEASE_NAME = 'sluice-operator';

export interface OperatorOptions {
  readonly image: string;
  readonly leaseNamespace: string;
  readonly logLevel: string;
}

export async function runOperator({
  image,
  leaseNamespace: namespace,
  logLevel,
}: OperatorOptions): Promise<void> {
  const logger = pino({ level: logLevel, base: undefined });
  const client = new ApiClient(loadKubeConfig());
  const stopping = stopSignal();
  const registry = new Registry();
  collectDefaultMetrics({ register: registry, prefix: 'sluice_operator_' });
  const help = '1 on the operator that holds the lease';
  const leading = new Gauge({ name: 'sluice_operator_leader', help, registers: [registry] });
  await serveProbes(registry);

  const identity = `${hostname()}_${randomUUID()}`;
  const election = new LeaderElection(client, logger, { namespace, leaseName: LEASE_NAME, identity });
  const operator = new Operator(new KubernetesPlatform(client, logger, image), logger);
  const started = operator.start();
  logger.info({ identity }, 'standing by, and waiting for the lease');
  if (await election.acquire(stopping)) {
    logger.info('leading');
    leading.set(1);
    void started.then(() => operator.lead());
    await election.hold(stopping);
  }
  if (!stopping.aborted) {
    // At once, with no tidying up: another operator may already be at work.
    logger.error('lost the lease');
    process.exit(1);
  }
  await operator.stop();
  await started;
  await election.release();
  logger.info('stopped');
}

async function serveProbes(registry: Registry): Promise<void> {
  const server = createServer(({ url }, response) => {
    if (url === '/healthz' || url === '/readyz') response.end('ok\n');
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
