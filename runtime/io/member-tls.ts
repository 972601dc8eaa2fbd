import { createSecureContext, type SecureContextOptions } from 'node:tls';
import type { Logger } from 'pino';
import { TLS_FILES } from '../control/pod-config.ts';
import { followSecret } from './mounted-secret.ts';

/** Calls `use` with the member's certificate and the cluster's CA now, and again after each renewal. */
export type MemberTls = (use: (tls: SecureContextOptions) => void) => void;

export async function openMemberTls(folder: string, log: Logger): Promise<MemberTls> {
  const users: ((tls: SecureContextOptions) => void)[] = [];
  let current: SecureContextOptions;
  await followSecret(folder, log, (values) => {
    const [ca, cert, key] = [TLS_FILES.ca, TLS_FILES.cert, TLS_FILES.key].map((name) => values.get(name));
    // With no CA of its own, a context would trust the public ones.
    if (!ca || !cert || !key)
      throw new Error(`${folder} lacks one of ${Object.values(TLS_FILES).join(', ')}`);
    createSecureContext({ ca, cert, key });
    current = { ca, cert, key, minVersion: 'TLSv1.3' };
    for (const use of users) use(current);
  });
  return (use) => {
    users.push(use);
    use(current);
  };
}
