import { randomBytes } from 'node:crypto';
import { CREDENTIAL_FILES, keyFile } from '../../runtime/control/pod-config.ts';
import type { BrokerSettings } from '../../runtime/control/settings.ts';
import type { BrokerCluster } from '../api/broker-cluster.ts';
import type { BrokerClusterStatus } from '../api/status.ts';
import type { Files, Platform, Secret } from '../platform/platform.ts';
import { baseName } from './context.ts';
import { stalled, type Verdict } from './verdict.ts';

export interface Users {
  /** Of every user whose Secret is in order, as members read them. */
  readonly keys: Files;
  readonly locations: Pick<BrokerClusterStatus, 'credentials' | 'adminCredentials'>;
  /** One user's fault shuts out no other. */
  readonly fault?: Verdict;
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
  const others = await Promise.all(names.slice(2).map((name) => platform.readSecret(cluster, name)));
  const secrets = [client.data, admin.data, ...others].map((data, at) => ({ name: names[at]!, data }));
  return {
    ...collectKeys(secrets),
    locations: { credentials: client.location, adminCredentials: admin.location },
  };
}

function collectKeys(
  secrets: readonly { name: string; data: Files | undefined }[],
): Omit<Users, 'locations'> {
  const keys: Record<string, string> = {};
  const owners = new Map<string, string>();
  const faults: Verdict[] = [];
  for (const { name, data } of secrets) {
    // A Secret made with `echo` or from a file ends in a newline that its users do not type.
    const [accessKey, secretKey] = Object.values(CREDENTIAL_FILES).map((key) => data?.[key]?.trim());
    if (!data) {
      faults.push(stalled('SecretNotFound', `spec.auth.users: there is no Secret "${name}"; create it`));
    } else if (!accessKey || !secretKey) {
      const missing = Object.values(CREDENTIAL_FILES).filter((key) => !data[key]?.trim());
      faults.push(
        stalled('InvalidSecret', `the Secret ${name} lacks ${missing.join(' and ')}; add what is missing`),
      );
    } else if (owners.has(accessKey)) {
      faults.push(
        stalled(
          'InvalidSecret',
          `the Secret ${name} has the accessKey of ${owners.get(accessKey)}, so it is not used`,
        ),
      );
    } else {
      owners.set(accessKey, name);
      keys[keyFile(name, 'accessKey')] = accessKey;
      keys[keyFile(name, 'secretKey')] = secretKey;
    }
  }
  return { keys, fault: faults[0] };
}

function generate(): Promise<Files> {
  return Promise.resolve({
    [CREDENTIAL_FILES.accessKey]: `sluice${randomBytes(8).toString('hex')}`,
    [CREDENTIAL_FILES.secretKey]: randomBytes(24).toString('hex'),
  });
}
