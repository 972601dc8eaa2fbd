import { CREDENTIAL_FILES } from '../../runtime/control/pod-config.ts';
import type { BrokerLink } from '../../runtime/control/settings.ts';
import { secretNameOf } from '../api/broker-user.ts';
import { brokerKeyOf, type RpcCluster } from '../api/rpc-cluster.ts';
import type { BrokerClusterStatus } from '../api/status.ts';
import { validStored } from '../api/validate.ts';
import { StalledError } from '../platform/errors.ts';
import type { Files, Platform } from '../platform/platform.ts';
import { baseName } from './context.ts';
import { trustIn } from './secrets.ts';
import { reconciling, type Verdict } from './verdict.ts';

export interface BrokerConnection {
  readonly link: BrokerLink;
  readonly secret: { readonly name: string; readonly data: Files };
}

/** Returns the address, certificate and keys with which pods reach `spec.broker`, or says what they wait for. */
export async function resolveBroker(
  platform: Platform,
  cluster: RpcCluster,
): Promise<BrokerConnection | { readonly waiting: Verdict } | undefined> {
  const key = brokerKeyOf(cluster);
  if (!key) return undefined;
  const stored = platform.resource(key);
  const broker = stored && validStored('BrokerCluster', stored);
  const address = (stored?.status as BrokerClusterStatus | undefined)?.endpoints?.grpc;
  if (!broker || !address) {
    const unseen = key.namespace === cluster.metadata.namespace ? '' : ', or the operator does not watch it';
    const message = `spec.broker: no BrokerCluster "${key.name}" has an address in namespace ${key.namespace}${unseen}`;
    return { waiting: reconciling('WaitingForBroker', message) };
  }
  // The keys always come from the service's own namespace.
  const name = cluster.spec.broker?.secretName ?? `${baseName(broker)}-client`;
  const data = await platform.readSecret(cluster, name);
  if (!data) return { waiting: awaitSecret(platform, cluster, name) };
  if (Object.values(CREDENTIAL_FILES).some((file) => !data[file]?.trim()))
    throw new StalledError(
      'InvalidSecret',
      `spec.broker: the Secret "${name}" needs the keys accessKey and secretKey`,
    );
  const certificates = broker.spec.tls && (await platform.readSecret(broker, broker.spec.tls.secretName));
  return { link: { address, tls: certificates && trustIn(certificates) }, secret: { name, data } };
}

/** Throws unless a BrokerUser is to generate the Secret. */
function awaitSecret(platform: Platform, cluster: RpcCluster, name: string): Verdict {
  const user = platform
    .resources('BrokerUser', cluster.metadata.namespace)
    .map((stored) => validStored('BrokerUser', stored))
    .find((it) => it && secretNameOf(it) === name);
  if (!user) throw new StalledError('SecretNotFound', `spec.broker: there is no Secret "${name}"; create it`);
  return reconciling(
    'WaitingForKeys',
    `spec.broker: the BrokerUser ${user.metadata.name} has yet to generate the Secret "${name}"; its status says why`,
  );
}
