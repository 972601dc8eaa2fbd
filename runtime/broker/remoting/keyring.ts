import { createSecretKey } from 'node:crypto';
import type { KeyObject } from 'node:crypto';
import { keyFile } from '../../control/pod-config.ts';

interface Key {
  readonly user: string;
  readonly secretKey: KeyObject;
}

/** The users by their access keys. */
export class Keyring {
  readonly #keys = new Map<string | undefined, Key>();

  constructor(users: readonly { readonly name: string }[], files: Readonly<Record<string, string>>) {
    for (const { name: user } of users) {
      const [accessKey, secretKey] = [files[keyFile(user, 'accessKey')], files[keyFile(user, 'secretKey')]];
      if (accessKey && secretKey)
        this.#keys.set(accessKey, { user, secretKey: createSecretKey(secretKey, 'utf8') });
    }
  }

  find(accessKey: string | undefined): Key | undefined {
    return this.#keys.get(accessKey);
  }
}
