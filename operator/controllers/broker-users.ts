import { randomBytes } from 'node:crypto';
import { CREDENTIAL_FILES } from '../../runtime/control/pod-config.ts';
import type { BrokerSettings } from '../../runtime/control/settings.ts';
import type { BrokerCluster } from '../api/broker-cluster.ts';
import type { BrokerClusterStatus } from '../api/status.ts';
import type { Files, Platform, Secret } from '../platform/platform.ts';
import { baseName } from './context.ts';
import { collectKeys, type UserKeys } from './user-keys.ts';

export interface Users extends UserKeys {
  readonly locations: Pick<BrokerClusterStatus, 'credentials' | 'adminCredentials'>;
}

/** Members read the users' keys from this Secret. It is also the record of who has which access key. */
export function keysSecretNameOf(cluster: BrokerCluster): string {
  return `${baseName(cluster)}-keys`;
}

export function usersOf(cluster: BrokerCluster): BrokerSettings['auth']['users'] {
  const generated = [
    { secretName: `${baseName(cluster)}-client`, publish: ['*'], subscribe: ['*'], administer: [] },
    { secretName: `${baseName(cluster)}-admin`, publish: [], subscribe: [], administer: ['*'] },
  ];
  const byName = new Map(
    [...generated, ...(cluster.spec.auth.users ?? [])].map((user) => [user.secretName, user]),
  );
  return [...byName].map(([name, { publish = [], subscribe = [], administer = [] }]) => ({
    name,
    publish,
    subscribe,
    administer,
  }));
}

export async function readUsers(platform: Platform, cluster: BrokerCluster): Promise<Users> {
  const retained = cluster.spec.storage.deletionPolicy === 'Retain';
  const names = usersOf(cluster).map(({ name }) => name);
  const [client, admin] = (await Promise.all(
    names.slice(0, 2).map((name) => platform.ensureSecret(cluster, { name, retained, generate })),
  )) as [Secret, Secret];
  const [previous = {}, ...others] = await Promise.all(
    [keysSecretNameOf(cluster), ...names.slice(2)].map((name) => platform.readSecret(cluster, name)),
  );
  const secrets = [client.data, admin.data, ...others].map((data, at) => ({ name: names[at]!, data }));
  return {
    ...collectKeys(secrets, previous),
    locations: { credentials: client.location, adminCredentials: admin.location },
  };
}

function generate(): Promise<Files> {
  return Promise.resolve({
    [CREDENTIAL_FILES.accessKey]: `sluice${randomBytes(8).toString('hex')}`,
    [CREDENTIAL_FILES.secretKey]: randomBytes(24).toString('hex'),
  });
}
