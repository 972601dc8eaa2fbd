import { isDeepStrictEqual } from 'node:util';
import { parseDurationMs } from '../../runtime/control/duration.ts';
import { keyFile, type KeyPair } from '../../runtime/control/pod-config.ts';
import type { BrokerCluster } from '../api/broker-cluster.ts';
import { type BrokerUser, secretNameOf, userNameOf } from '../api/broker-user.ts';
import type { BrokerClusterStatus, BrokerUserStatus } from '../api/status.ts';
import { idOf, keyOf } from '../platform/identity.ts';
import type { UserSecret } from '../platform/platform.ts';
import type { Admission } from './admission.ts';
import type { Context, Outcome } from './context.ts';
import { worstOf } from './health.ts';
import type { Reading, Roster } from './key-exchange.ts';
import { noticeUnsignedAccess } from './notices.ts';
import { generatePair, isSamePair, type Offer, pairsOf, readOffer } from './user-keys.ts';
import { ready, reconciling, stalled, toTimestamp, type Verdict } from './verdict.ts';

/** A user's Secret is read this often, however often its cluster wakes it. */
export const USER_SECRET_RECHECK_MS = 15_000;
/** All the keys of a cluster's users must fit in one Secret. */
const MAX_KEY_BYTES = 128;

/** Reads or generates a BrokerUser's Secret, and reports. The BrokerCluster's controller sends the user to the members. */
export async function reconcileBrokerUser(
  context: Context,
  user: BrokerUser,
): Promise<Outcome<BrokerUserStatus>> {
  const { platform, keys } = context;
  const admitted = context.dependents.admit(user);
  if ('verdict' in admitted) {
    keys.forget(keyOf(user));
    return { ...admitted, details: {} };
  }
  const { cluster, admission } = admitted;
  let reading = keys.readingOf(user);
  if (reading?.readAtMs === undefined || performance.now() - reading.readAtMs >= USER_SECRET_RECHECK_MS) {
    reading = toReading(user, await platform.readUserSecret(user), reading);
    keys.offer(user, reading);
  }
  const roster = keys.confirmedBy(keyOf(cluster));
  const { next } = reading.offer;
  // Clients get a generated key only once every member accepts it.
  if (next && needsKey(user, reading.secret) && accepts(roster, user, next)) {
    const written = await platform
      .writeUserSecret(user, { ...next }, reading.secret)
      .catch((error: unknown) => {
        keys.expire(keyOf(user));
        throw error;
      });
    reading = toReading(user, written, undefined);
    keys.offer(user, reading);
  }
  const { endpoints } = (platform.resource(keyOf(cluster))?.status ?? {}) as BrokerClusterStatus;
  return {
    verdict: judge(user, reading, { cluster, admission, roster }),
    details: { ...describe(user, reading, roster), endpoints, tls: roster?.tls },
    notices: [noticeUnsignedAccess(cluster)],
  };
}

/** Only a Secret that is missing, or that was generated for this user, is ever written. */
function needsKey({ spec }: BrokerUser, secret: UserSecret | undefined): boolean {
  return !secret || (secret.keyVersion !== undefined && secret.keyVersion !== spec.keyVersion);
}

function toReading(user: BrokerUser, secret: UserSecret | undefined, last: Reading | undefined): Reading {
  const reading = { uid: user.metadata.uid, secret, readAtMs: performance.now() };
  const offer = secret ? readBoundedOffer(secretNameOf(user), secret) : {};
  if (!needsKey(user, secret)) return { ...reading, offer };
  const pending = last && needsKey(user, last.secret) && last.secret?.revision === secret?.revision;
  // The access key stays, so a client that reads the two files while they change still has a pair that works.
  const next = (pending && last.offer.next) || generatePair(offer.current?.accessKey);
  return { ...reading, offer: { current: offer.current, next } };
}

function readBoundedOffer(name: string, { data }: UserSecret): Offer {
  const offer = readOffer(name, data);
  const texts = [offer.current, offer.next].flatMap((it) => (it ? [it.accessKey, it.secretKey] : []));
  if (texts.every((text) => Buffer.byteLength(JSON.stringify(text)) <= MAX_KEY_BYTES + 2)) return offer;
  const message = `the Secret ${name} has a key of more than ${MAX_KEY_BYTES} bytes; use a shorter one`;
  return { fault: stalled('InvalidSecret', message) };
}

function isAbout(roster: Roster | undefined, user: BrokerUser): roster is Roster {
  return roster !== undefined && roster.keys[keyFile(userNameOf(user), 'uid')] === user.metadata.uid;
}

function accepts(roster: Roster | undefined, user: BrokerUser, pair: KeyPair): boolean {
  if (!isAbout(roster, user)) return false;
  const { current, spare } = pairsOf(roster.keys, userNameOf(user));
  return [current, ...spare.filter((it) => !it.untilMs)].some((it) => isSamePair(it, pair));
}

interface Standing {
  readonly cluster: BrokerCluster;
  readonly admission: Admission;
  readonly roster: Roster | undefined;
}

function judge(user: BrokerUser, reading: Reading, standing: Standing): Verdict {
  const { cluster, admission, roster } = standing;
  const [name, secretName] = [cluster.metadata.name, secretNameOf(user)];
  const faults = [reading.offer.fault, admission.users.get(idOf(user))?.excess].flatMap((it) => it ?? []);
  if (roster?.clashes.has(userNameOf(user))) {
    const message = `the Secret ${secretName} has the access key of another user of ${name}; give it one of its own`;
    faults.unshift(stalled('InvalidSecret', message));
  }
  if (faults.length > 0) return worstOf(faults);
  if (cluster.spec.hibernated && reading.secret) return ready('Hibernated', `${name} is hibernated`);
  if (isInForce(user, reading, standing)) {
    const isIgnored = reading.secret?.keyVersion === undefined && user.spec.keyVersion !== 1;
    const note = isIgnored
      ? '; spec.keyVersion does nothing, since that Secret was not generated for it'
      : '';
    return ready('Accepted', `${name} accepts the keys of the Secret ${secretName}${note}`);
  }
  if (cluster.spec.paused)
    return reconciling('ClusterPaused', `${name} is paused, so it takes no change to its users`);
  return reconciling(
    'WaitingForMembers',
    `waiting for the members of ${name} to accept its keys and rights; the BrokerCluster's status says how they are`,
  );
}

/** Tells whether the members have this user exactly as it is asked for, and no key that it should have lost. */
function isInForce(user: BrokerUser, { secret, offer }: Reading, { admission, roster }: Standing): boolean {
  if (!isAbout(roster, user) || needsKey(user, secret)) return false;
  const name = userNameOf(user);
  const { current, spare } = pairsOf(roster.keys, name);
  const overlapMs = parseDurationMs(user.spec.keyOverlap);
  const isOwnTenant = (it: { name: string }): boolean => it.name === user.metadata.namespace;
  return (
    isSamePair(current, offer.current) &&
    isSamePair(
      spare.find((it) => !it.untilMs),
      offer.next,
    ) &&
    spare.every(({ retiredAtMs = 0, untilMs }) => !untilMs || untilMs === retiredAtMs + overlapMs) &&
    isDeepStrictEqual(
      roster.users.find((it) => it.name === name),
      admission.users.get(idOf(user))?.user,
    ) &&
    isDeepStrictEqual(roster.tenants?.find(isOwnTenant), admission.tenancy.tenants.find(isOwnTenant))
  );
}

function describe(
  user: BrokerUser,
  { secret, offer: { next } }: Reading,
  roster: Roster | undefined,
): Outcome<BrokerUserStatus>['details'] {
  const spare = isAbout(roster, user) ? pairsOf(roster.keys, userNameOf(user)).spare : [];
  const untilMs = Math.max(0, ...spare.map((it) => it.untilMs ?? 0));
  return {
    name: userNameOf(user),
    credentials: secret?.location,
    keyVersion: secret?.keyVersion,
    nextKeyAccepted: next && accepts(roster, user, next),
    oldKeysExpireAt: untilMs > Date.now() ? toTimestamp(new Date(untilMs)) : undefined,
  };
}
