// The settings of a shard that several teams share.
import type { BrokerSettings, Tenant, User } from '../../runtime/control/settings.ts';
import { keyFile } from '../../runtime/control/pod-config.ts';
import { ADMIN, CREDENTIALS } from './shard.ts';

export const keysOf = (user: string) =>
  ({ client: CREDENTIALS, admin: ADMIN })[user] ?? {
    accessKey: `key-of-${user.replace('/', '-')}`,
    secretKey: `secret-of-${user}`,
  };

/** A tenant owns the topics and groups that begin with its name. */
export function tenant(name: string, more: Partial<Tenant> = {}): Tenant {
  return { name, topics: [`${name}-*`], groups: [`${name}-*`], publish: [], subscribe: [], ...more };
}

/** `NAMESPACE/NAME` is a tenant's user, which asks for every name unless `more` says otherwise. */
export function user(name: string, more: Partial<User> = {}): User {
  const [namespace, rest] = name.split('/');
  const ofTenant = rest && { tenant: namespace, publish: ['*'], subscribe: ['*'], groups: ['*'] };
  return { name, publish: [], subscribe: [], administer: [], ...ofTenant, ...more };
}

/** The two generated users are there too. */
export function authOf(tenants: Tenant[], others: User[]): BrokerSettings['auth'] {
  const users = [
    user('client', { publish: ['*'], subscribe: ['*'] }),
    user('admin', { administer: ['*'] }),
    ...others,
  ];
  const keys = users.flatMap(({ name }) =>
    (['accessKey', 'secretKey'] as const).map((key) => [keyFile(name, key), keysOf(name)[key]]),
  );
  return { mode: 'Required', users, tenants, keys: Object.fromEntries(keys) };
}
