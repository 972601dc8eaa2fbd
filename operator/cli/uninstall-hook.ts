import { pino } from 'pino';
import { markUnattended } from '../controllers/unattended.ts';
import { ApiClient } from '../kubernetes/api-client.ts';
import { loadKubeConfig } from '../kubernetes/kubeconfig.ts';
import { LeaderElection, LEASE_NAME } from '../kubernetes/leader-election.ts';
import { KubernetesPlatform } from '../kubernetes/platform.ts';
import { messageOf } from '../platform/errors.ts';

/**
 * Helm takes the operators' rights away as it stops them, so they cannot say that they are gone.
 * The chart runs this first. It keeps the lease, so if the uninstall is given up, an operator resumes once that runs out.
 */
export async function beforeUninstall(
  namespace: string,
  served: string[],
  signal: AbortSignal,
): Promise<void> {
  const logger = pino({ base: undefined });
  const client = new ApiClient(loadKubeConfig());
  const namespaces = served.length > 0 ? served : undefined;
  const platform = new KubernetesPlatform(client, logger, {
    image: '',
    ownNamespace: namespace,
    namespaces,
    concurrentUpgrades: 1,
  });
  const election = new LeaderElection(client, logger, {
    namespace,
    leaseName: LEASE_NAME,
    identity: 'uninstall',
  });
  await platform.start({ changed() {}, deleted() {}, shardChanged() {} });
  if (await election.seize(signal)) {
    void election.hold(signal);
    for (const error of await markUnattended(platform, 'the operator was uninstalled'))
      logger.warn({ error: messageOf(error) }, 'a status stays as it was');
  }
  await platform.stop();
}
