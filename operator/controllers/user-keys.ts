import { randomBytes } from 'node:crypto';
import {
  CREDENTIAL_FILES,
  keyFile,
  type KeyPair,
  type SparePair,
  sparePairsOf,
} from '../../runtime/control/pod-config.ts';
import type { Files } from '../platform/platform.ts';
import { stalled, type Verdict } from './verdict.ts';

/** A Secret may hold the pair that is to come, so that the members accept it before any client has it. */
const NEXT_FILES = { accessKey: 'nextAccessKey', secretKey: 'nextSecretKey' } as const;
export const MAX_RETIRED_PAIRS = 2;

/** This is what a user's Secret holds. */
export interface Offer {
  readonly current?: KeyPair;
  readonly next?: KeyPair;
  readonly fault?: Verdict;
}

export interface Applicant {
  readonly name: string;
  /** A user that is deleted and created again gets none of the earlier one's keys. */
  readonly uid?: string;
  /** Until its Secret has been read, a user keeps the keys that it has. */
  readonly offer: Offer | undefined;
  readonly overlapMs: number;
}

export interface UserKeys {
  /** These are the key files that members read. An access key with no secret key lets nobody in. */
  readonly keys: Files;
  /** For each user that asked for another's access key, this names the other. */
  readonly clashes: ReadonlyMap<string, string>;
}

export function generatePair(accessKey: string = `sluice${randomBytes(8).toString('hex')}`): KeyPair {
  return { accessKey, secretKey: randomBytes(24).toString('hex') };
}

export function isSamePair(a: KeyPair | undefined, b: KeyPair | undefined): boolean {
  return a?.accessKey === b?.accessKey && a?.secretKey === b?.secretKey;
}

export function readOffer(secretName: string, data: Files): Offer {
  // A Secret made with `echo` or from a file ends in a newline that its users do not type.
  const read = (key: string): string => data[key]?.trim() ?? '';
  const missing = Object.values(CREDENTIAL_FILES).filter((key) => !read(key));
  if (missing.length > 0) {
    const message = `the Secret ${secretName} lacks ${missing.join(' and ')}; add what is missing`;
    return { fault: stalled('InvalidSecret', message) };
  }
  const current = {
    accessKey: read(CREDENTIAL_FILES.accessKey),
    secretKey: read(CREDENTIAL_FILES.secretKey),
  };
  const next = {
    accessKey: read(NEXT_FILES.accessKey) || current.accessKey,
    secretKey: read(NEXT_FILES.secretKey),
  };
  if (next.secretKey) return isSamePair(current, next) ? { current } : { current, next };
  if (next.accessKey === current.accessKey) return { current };
  const message = `the Secret ${secretName} has ${NEXT_FILES.accessKey} and lacks ${NEXT_FILES.secretKey}; add it`;
  return { current, fault: stalled('InvalidSecret', message) };
}

/** Returns the pairs that the key files let a user in with. */
export function pairsOf(keys: Files, user: string): { current?: KeyPair; spare: SparePair[] } {
  const [accessKey, secretKey] = [keys[keyFile(user, 'accessKey')], keys[keyFile(user, 'secretKey')]];
  return {
    current: accessKey && secretKey ? { accessKey, secretKey } : undefined,
    spare: sparePairsOf(keys, user),
  };
}

/**
 * Decides the key files from the users' Secrets and the `previous` files. Users of an earlier rank get any access key
 * that they ask for. Within a rank, an access key stays with the user that had it, and goes by list order only among
 * newcomers. A user whose Secret is missing or broken keeps its access key, so that it works once that is mended.
 */
export function collectKeys(
  ranks: readonly (readonly Applicant[])[],
  previous: Files,
  nowMs: number,
): UserKeys {
  const keys: Record<string, string> = {};
  const clashes = new Map<string, string>();
  const owners = new Map<string, string>();
  for (const rank of ranks) {
    const users = rank.map((applicant) => planKeys(applicant, previous, nowMs));
    const claims = (['kept', 'wanted'] as const).flatMap((pick) =>
      users.flatMap((user) => user[pick].map((key) => [key, user.name] as const)),
    );
    for (const [key, name] of claims) if (!owners.has(key)) owners.set(key, name);
    for (const { name, uid, accessKey, current, spare } of users) {
      const isOwn = (key: string): boolean => owners.get(key) === name;
      const lost = [current, ...spare.filter((it) => !it.untilMs)].find((it) => it && !isOwn(it.accessKey));
      if (lost) clashes.set(name, owners.get(lost.accessKey)!);
      if (uid) keys[keyFile(name, 'uid')] = uid;
      if (accessKey && isOwn(accessKey)) keys[keyFile(name, 'accessKey')] = accessKey;
      if (current && isOwn(current.accessKey)) keys[keyFile(name, 'secretKey')] = current.secretKey;
      const own = spare.filter((it) => isOwn(it.accessKey));
      if (own.length > 0) keys[keyFile(name, 'sparePairs')] = JSON.stringify(own);
    }
  }
  return { keys, clashes };
}

interface KeyPlan extends Pick<Applicant, 'name' | 'uid'>, ReturnType<typeof pairsOf> {
  readonly accessKey: string | undefined;
  /** It asks for the `wanted` access keys, and already had the `kept` ones among them. */
  readonly wanted: readonly string[];
  readonly kept: readonly string[];
}

function planKeys({ name, uid, offer, overlapMs }: Applicant, previous: Files, nowMs: number): KeyPlan {
  const files = previous[keyFile(name, 'uid')] === uid ? previous : {};
  const had = pairsOf(files, name);
  const { current, next } = offer ?? { current: had.current, next: had.spare.find((it) => !it.untilMs) };
  const retired = [...(had.current ? [{ ...had.current, retiredAtMs: nowMs }] : []), ...had.spare]
    .flatMap(({ retiredAtMs, ...pair }) =>
      retiredAtMs === undefined ? [] : { ...pair, retiredAtMs, untilMs: retiredAtMs + overlapMs },
    )
    .filter((it) => it.untilMs > nowMs && overlapMs > 0 && !isSamePair(it, current) && !isSamePair(it, next))
    .slice(0, MAX_RETIRED_PAIRS)
    .map(({ accessKey, secretKey, retiredAtMs, untilMs }) => ({
      accessKey,
      secretKey,
      retiredAtMs,
      untilMs,
    }));
  const spare = [...(next ? [next] : []), ...retired];
  const heldKey = files[keyFile(name, 'accessKey')];
  const accessKey = current?.accessKey ?? heldKey;
  const wanted = [...(accessKey ? [accessKey] : []), ...spare.map((it) => it.accessKey)];
  const held = new Set([heldKey, ...had.spare.map((it) => it.accessKey)]);
  return { name, uid, accessKey, current, spare, wanted, kept: wanted.filter((it) => held.has(it)) };
}
