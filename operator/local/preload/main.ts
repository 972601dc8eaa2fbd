// Under `sluice dev`, each thread and process of an RpcCluster's member imports this first. Pods never do.
import { readFileSync } from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { isIP } from 'node:net';
import { CLUSTER_IP_PREFIX, findService, type NamedService, NAMES_ENV } from '../service-names.ts';
import { redirectConnections } from './connections.ts';
import { answerLookups } from './lookups.ts';

const { [NAMES_ENV.servicesPath]: path, [NAMES_ENV.namespace]: namespace = '' } = process.env;

/** The file is read each time, because Services come and go with the manifests. */
function readServices(): NamedService[] {
  try {
    return JSON.parse(readFileSync(path!, 'utf8')) as NamedService[];
  } catch {
    // Other connections must still work if the data folder has been deleted.
    return [];
  }
}

function findByName(host: unknown): NamedService | undefined {
  return typeof host === 'string' && !isIP(host) ? findService(readServices(), host, namespace) : undefined;
}

function findByAddress(host: unknown): NamedService | undefined {
  if (typeof host !== 'string' || !host.startsWith(CLUSTER_IP_PREFIX)) return undefined;
  return readServices().find(({ clusterIp }) => clusterIp === host);
}

if (path) {
  // This comes first, because it keeps the system's own lookup.
  redirectConnections((host) => findByAddress(host) ?? findByName(host));
  answerLookups((host) => findByName(host)?.clusterIp);
  syncBuiltinESMExports();
}
