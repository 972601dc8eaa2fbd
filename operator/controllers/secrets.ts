import { X509Certificate } from 'node:crypto';
import { createSecureContext } from 'node:tls';
import { TLS_FILES } from '../../runtime/control/pod-config.ts';
import type { BrokerLink } from '../../runtime/control/settings.ts';
import type { Cluster } from '../api/kinds.ts';
import { messageOf, StalledError } from '../platform/errors.ts';
import type { Files, Platform } from '../platform/platform.ts';

/**
 * Checks the Secrets that pods mount, because a pod whose Secret is missing would wait for its volume without saying
 * why. Resolves to the Secret of `spec.tls`.
 */
export async function checkSecrets(platform: Platform, cluster: Cluster): Promise<Files | undefined> {
  const { tls } = cluster.spec;
  const auth = cluster.kind === 'RpcCluster' && cluster.spec.auth;
  const check = async (
    field: string,
    name: string,
    findFault: (data: Files) => string | undefined,
  ): Promise<Files> => {
    const data = await platform.readSecret(cluster, name);
    if (!data)
      throw new StalledError(
        'SecretNotFound',
        `${field}: there is no Secret "${name}" in namespace ${cluster.metadata.namespace}; create it`,
      );
    const fault = findFault(data);
    if (fault) throw new StalledError('InvalidSecret', `${field}: the Secret "${name}" ${fault}`);
    return data;
  };
  if (auth) await check('spec.auth', auth.secretName, findTokenFault);
  return tls && check('spec.tls', tls.secretName, findCertificateFault);
}

function findTokenFault(data: Files): string | undefined {
  return Object.values(data).some((token) => token.trim())
    ? undefined
    : 'has no token; give it a key for each caller';
}

function findCertificateFault({ [TLS_FILES.cert]: cert, [TLS_FILES.key]: key }: Files): string | undefined {
  if (!cert || !key) return `needs the keys ${TLS_FILES.cert} and ${TLS_FILES.key}`;
  try {
    return void createSecureContext({ cert, key });
  } catch (error) {
    return `does not hold a certificate and its key in PEM: ${messageOf(error)}`;
  }
}

/** Returns the public part of a TLS Secret. */
export function trustIn({ [TLS_FILES.cert]: cert = '', [TLS_FILES.ca]: ca = '' }: Files): BrokerLink['tls'] {
  const { subjectAltName, subject } = new X509Certificate(cert);
  return { trusted: [ca, cert].map(onlyCertificates).filter(Boolean), names: subjectAltName ?? subject };
}

/** Some issuers put the private key in the certificate's file, and it must not reach another namespace. */
function onlyCertificates(pem: string): string {
  return pem.match(/-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----\n?/g)?.join('\n') ?? '';
}
