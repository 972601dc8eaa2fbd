import { X509Certificate } from 'node:crypto';
import { CREDENTIAL_FILES, TLS_FILES } from '../../runtime/control/pod-config.ts';
import type { BrokerLink } from '../../runtime/control/settings.ts';
import type { RpcCluster } from '../api/rpc-cluster.ts';
import type { BrokerClusterStatus } from '../api/status.ts';
import { validStored } from '../api/validate.ts';
import { StalledError } from '../platform/errors.ts';
import type { Files, Platform } from '../platform/platform.ts';
import { baseName } from './context.ts';

export interface BrokerConnection {
  readonly link: BrokerLink;
  readonly secret: { readonly name: string; readonly data: Files };
}

/** Returns the address, certificate and keys with which pods reach `spec.broker`, once that broker has an address. */
export async function resolveBroker(
  platform: Platform,
  cluster: RpcCluster,
): Promise<BrokerConnection | undefined> {
  const { broker: reference } = cluster.spec;
  const stored =
    reference &&
    platform.resource({ kind: 'BrokerCluster', namespace: cluster.metadata.namespace, name: reference.name });
  const broker = stored && validStored('BrokerCluster', stored);
  const address = (stored?.status as BrokerClusterStatus | undefined)?.endpoints?.grpc;
  if (!broker || !address) return undefined;
  const name = reference.secretName ?? `${baseName(broker)}-client`;
  const data = await platform.readSecret(cluster, name);
  if (!data) throw new StalledError('SecretNotFound', `spec.broker: there is no Secret "${name}"; create it`);
  if (Object.values(CREDENTIAL_FILES).some((key) => !data[key]?.trim()))
    throw new StalledError(
      'InvalidSecret',
      `spec.broker: the Secret "${name}" needs the keys accessKey and secretKey`,
    );
  const certificates = broker.spec.tls && (await platform.readSecret(cluster, broker.spec.tls.secretName));
  return { link: { address, tls: certificates && trustIn(certificates) }, secret: { name, data } };
}

function trustIn({ [TLS_FILES.cert]: cert = '', [TLS_FILES.ca]: ca }: Files): BrokerLink['tls'] {
  const { subjectAltName, subject } = new X509Certificate(cert);
  return { trusted: ca ? [ca, cert] : [cert], names: subjectAltName ?? subject };
}
