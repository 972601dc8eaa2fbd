import { X509Certificate } from 'node:crypto';
import type { ConnectionOptions } from 'node:tls';
import type { BrokerLink } from './settings.ts';

/** The broker's certificate need not name its Service, so it has to name what the one in the broker's Secret does. */
export function trusting({ trusted, names }: NonNullable<BrokerLink['tls']>): ConnectionOptions {
  return {
    ca: trusted,
    allowPartialTrustChain: true,
    checkServerIdentity(_host, { raw }) {
      const { subjectAltName, subject } = new X509Certificate(raw);
      return (subjectAltName ?? subject) === names
        ? undefined
        : new Error("the certificate is not the broker's");
    },
  };
}
