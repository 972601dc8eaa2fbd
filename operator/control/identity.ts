import { TLS_FILES } from '../../runtime/control/pod-config.ts';
import { StalledError } from '../platform/errors.ts';
import type { Secret } from '../platform/platform.ts';

/** These keys of a cluster's TLS Secret are for the operator only, and are never mounted in a member. */
export const PRIVATE_FILES = { caKey: 'ca.key', cert: 'operator.crt', key: 'operator.key' } as const;

export interface OperatorIdentity {
  readonly ca: string;
  readonly cert: string;
  readonly key: string;
}

export function operatorIdentity({ data, location }: Secret): OperatorIdentity {
  const { [TLS_FILES.ca]: ca, [PRIVATE_FILES.cert]: cert, [PRIVATE_FILES.key]: key } = data;
  if (ca && cert && key) return { ca, cert, key };
  throw new StalledError(
    'InvalidSecret',
    `${location} does not hold the certificates that Sluice issues; delete it`,
  );
}
