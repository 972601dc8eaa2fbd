import { parseDurationMs } from '../../runtime/control/duration.ts';
import type { User } from '../../runtime/control/settings.ts';
import type { BrokerCluster, ListedUser } from '../api/broker-cluster.ts';
import { toQuota } from '../api/rights.ts';
import type { BrokerClusterStatus } from '../api/status.ts';
import type { Files, Platform, Secret } from '../platform/platform.ts';
import { baseName } from './context.ts';
import { type Applicant, collectKeys, generatePair, readOffer, type UserKeys } from './user-keys.ts';
import { stalled, type Verdict } from './verdict.ts';

export interface Users extends UserKeys {
  /** These are of the cluster's own users. A BrokerUser's fault shows on that resource. */
  readonly faults: Verdict[];
  readonly locations: Pick<BrokerClusterStatus, 'credentials' | 'adminCredentials'>;
}

/** Members read the users' keys from this Secret. It is also the record of who has which key, and since when. */
export function keysSecretNameOf(cluster: BrokerCluster): string {
  return `${baseName(cluster)}-keys`;
}

/** The two users whose Secrets are generated come first. */
function listUsers(cluster: BrokerCluster): ListedUser[] {
  const generated = [
    { secretName: `${baseName(cluster)}-client`, publish: ['*'], subscribe: ['*'] },
    { secretName: `${baseName(cluster)}-admin`, administer: ['*'] },
  ];
  const all = [...generated, ...(cluster.spec.auth.users ?? [])];
  return [...new Map(all.map((user) => [user.secretName, user])).values()];
}

export function usersOf(cluster: BrokerCluster): User[] {
  return listUsers(cluster).map(
    ({ secretName, publish = [], subscribe = [], administer = [], groups, quota }) => ({
      name: secretName,
      publish,
      subscribe,
      administer,
      groups,
      quota: toQuota(quota),
    }),
  );
}

/** Reads the Secrets of the cluster's own users. Those of `brokerUsers` are read by their own reconciles. */
export async function readUsers(
  platform: Platform,
  cluster: BrokerCluster,
  brokerUsers: readonly Applicant[] = [],
): Promise<Users> {
  const retained = cluster.spec.storage.deletionPolicy === 'Retain';
  const listed = listUsers(cluster);
  const names = listed.map(({ secretName }) => secretName);
  const generate = (): Promise<Files> => Promise.resolve({ ...generatePair() });
  const [client, admin] = (await Promise.all(
    names.slice(0, 2).map((name) => platform.ensureSecret(cluster, { name, retained, generate })),
  )) as [Secret, Secret];
  const [previous = {}, ...others] = await Promise.all(
    [keysSecretNameOf(cluster), ...names.slice(2)].map((name) => platform.readSecret(cluster, name)),
  );
  const own = [client.data, admin.data, ...others].map((data, at) => {
    const { secretName: name, keyOverlap = '0s' } = listed[at]!;
    const offer = data
      ? readOffer(name, data)
      : { fault: stalled('SecretNotFound', `spec.auth.users: there is no Secret "${name}"; create it`) };
    return { name, offer, overlapMs: parseDurationMs(keyOverlap) };
  });
  const { keys, clashes } = collectKeys([own, brokerUsers], previous, Date.now());
  const faults = own.flatMap(({ name, offer }) => {
    const owner = clashes.get(name);
    const clash = `the Secret ${name} has the accessKey of ${owner}, so it is not used`;
    return offer.fault ?? (owner ? stalled('InvalidSecret', clash) : []);
  });
  return {
    keys,
    clashes,
    faults,
    locations: { credentials: client.location, adminCredentials: admin.location },
  };
}
