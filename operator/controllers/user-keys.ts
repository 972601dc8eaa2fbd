import { CREDENTIAL_FILES, keyFile } from '../../runtime/control/pod-config.ts';
import type { Files } from '../platform/platform.ts';
import { stalled, type Verdict } from './verdict.ts';

export interface UserKeys {
  /** These are the key files that members read. An access key with no secret key lets nobody in. */
  readonly keys: Files;
  /** Each fault shuts out only the user that it names. */
  readonly faults: Verdict[];
}

interface UserSecret {
  readonly name: string;
  readonly data: Files | undefined;
}

/**
 * An access key stays with the user that had it in `previous`, and goes by list order only among newcomers.
 * A user whose Secret is missing or broken is shut out but keeps its access key, so that it works once that is mended.
 */
export function collectKeys(secrets: readonly UserSecret[], previous: Files): UserKeys {
  const users = secrets.map((secret) => {
    // A Secret made with `echo` or from a file ends in a newline that its users do not type.
    const [given, secretKey] = Object.values(CREDENTIAL_FILES).map((key) => secret.data?.[key]?.trim());
    const held = previous[keyFile(secret.name, 'accessKey')];
    const fault = findFault(secret);
    return { name: secret.name, accessKey: fault ? held : given, secretKey, held, fault };
  });
  const keys: Record<string, string> = {};
  const faults: Verdict[] = [];
  for (const user of users) {
    const { name, accessKey, secretKey, fault } = user;
    const rivals = users.filter((it) => it.accessKey === accessKey);
    const owner = rivals.find(({ held }) => held === accessKey) ?? rivals[0]!;
    if (accessKey && owner === user) keys[keyFile(name, 'accessKey')] = accessKey;
    if (fault) faults.push(fault);
    else if (owner === user) keys[keyFile(name, 'secretKey')] = secretKey!;
    else
      faults.push(
        stalled('InvalidSecret', `the Secret ${name} has the accessKey of ${owner.name}, so it is not used`),
      );
  }
  return { keys, faults };
}

function findFault({ name, data }: UserSecret): Verdict | undefined {
  if (!data) return stalled('SecretNotFound', `spec.auth.users: there is no Secret "${name}"; create it`);
  const missing = Object.values(CREDENTIAL_FILES).filter((key) => !data[key]?.trim());
  if (missing.length === 0) return undefined;
  return stalled('InvalidSecret', `the Secret ${name} lacks ${missing.join(' and ')}; add what is missing`);
}
