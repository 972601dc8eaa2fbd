import type { BrokerUser } from '../api/broker-user.ts';
import type { BrokerUserStatus } from '../api/status.ts';
import { readFolder } from '../local/data-dir.ts';
import { UserError } from '../platform/errors.ts';
import type { Files, StoredResource } from '../platform/platform.ts';
import { failPlainly } from './fail-plainly.ts';
import type { Keys } from './remoting-client.ts';
import { findResources, type PlaceOptions } from './resources.ts';

export interface UserAccess {
  readonly address: string;
  readonly keys: Keys;
  readonly tls: BrokerUserStatus['tls'];
}

interface Found {
  readonly user: StoredResource;
  readonly readKeys: (credentials: string) => Promise<Files | undefined>;
}

/** Reads a BrokerUser and its Secret, and nothing else, so the caller needs rights only in its own namespace. */
export async function readUser(name: string, cluster: string, options: PlaceOptions): Promise<UserAccess> {
  const isLocal = options.dataDir !== undefined;
  const { user, readKeys } = await (isLocal ? findLocal : findInKubernetes)(name, options).catch(failPlainly);
  const { clusterRef } = (user as StoredResource & Pick<BrokerUser, 'spec'>).spec;
  if (clusterRef.name !== cluster)
    throw new UserError(`BrokerUser/${name} is a user of "${clusterRef.name}", and not of "${cluster}"`);
  const { credentials, endpoints, tls } = (user.status ?? {}) as BrokerUserStatus;
  const files = credentials ? await readKeys(credentials).catch(failPlainly) : undefined;
  if (!endpoints || !files?.accessKey || !files.secretKey)
    throw new UserError(`BrokerUser/${name} has no keys or no address yet; its conditions say why`);
  const isInside = isLocal || process.env.KUBERNETES_SERVICE_HOST !== undefined;
  const addresses = (isInside ? undefined : endpoints.externalNameServer) ?? endpoints.nameServer;
  const keys = { accessKey: files.accessKey.trim(), secretKey: files.secretKey.trim() };
  return { address: addresses.split(';')[0]!, keys, tls };
}

async function findLocal(name: string, options: PlaceOptions): Promise<Found> {
  const [user, other] = await findResources(`BrokerUser/${name}`, options);
  if (other) throw new UserError(`several namespaces have a BrokerUser "${name}"; give --namespace`);
  return { user: user!, readKeys: readFolder };
}

async function findInKubernetes(name: string, options: PlaceOptions): Promise<Found> {
  const { connect } = await import('../kubernetes/reader.ts');
  const { readSecret } = await import('../kubernetes/secrets.ts');
  const { client, namespace: usual } = connect(options);
  const namespace = options.namespace || usual;
  const user = await client.get<StoredResource>({ kind: 'BrokerUser', namespace, name });
  if (!user) throw new UserError(`the namespace ${namespace} has no BrokerUser "${name}"`);
  return {
    user,
    readKeys: (credentials) => readSecret(client, namespace, credentials.replace(/^secret\//, '')),
  };
}
