import type { Rule } from './rules.ts';

/** This matches a CIDR range of /8 or narrower. A few wider ones, such as 0.0.0.0/1 and 128.0.0.0/1, cover everyone. */
const NARROW_RANGE = /^ *[0-9A-Fa-f.:]+[/]([89]|[1-9][0-9]|1[0-2][0-9]) *$/;

export const EXPOSURE_REMEDY =
  'set spec.tls with the mode Required, or give a LoadBalancer sourceRanges of /8 or narrower, or set external.allowPlaintext: true if the network is private';

interface Listening {
  readonly external?: { type: string; allowPlaintext?: boolean; sourceRanges?: readonly string[] };
  readonly tls?: { mode: string };
}

/** Tells whether the spec opens a plaintext listener to anyone outside the cluster without saying that it means to. */
export function isExposed({ external, tls }: Listening): boolean {
  if (!external || external.type === 'ClusterIP') return false;
  const { allowPlaintext, sourceRanges = [] } = external;
  const isNarrowed = sourceRanges.length > 0 && sourceRanges.every((range) => NARROW_RANGE.test(range));
  return !allowPlaintext && !isNarrowed && tls?.mode !== 'Required';
}

function isGuardedInCel(spec: string): string {
  const external = `${spec}.external`;
  const ranges = `${external}.sourceRanges`;
  return [
    `!has(${external})`,
    `${external}.type == 'ClusterIP'`,
    `(has(${external}.allowPlaintext) && ${external}.allowPlaintext)`,
    `(has(${spec}.tls) && ${spec}.tls.mode == 'Required')`,
    `(has(${ranges}) && size(${ranges}) > 0 && ${ranges}.all(range, range.matches('${NARROW_RANGE.source}')))`,
  ].join(' || ');
}

export const EXPOSURE_REFUSAL = `a plaintext listener would be open to anyone: ${EXPOSURE_REMEDY}`;

/**
 * A stored resource that is exposed already must still be served and edited, so only a new exposure is refused.
 * Creation and change have a rule each, since the API server cannot bound the cost of a loop in an optional `oldSelf`.
 */
export const noNewExposure: Rule<unknown>[] = [
  {
    cel: `oldSelf.hasValue() || ${isGuardedInCel('self')}`,
    optionalOldSelf: true,
    message: EXPOSURE_REFUSAL,
  },
  { cel: `${isGuardedInCel('self')} || !(${isGuardedInCel('oldSelf')})`, message: EXPOSURE_REFUSAL },
];
