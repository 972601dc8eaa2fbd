import { keyFile } from '../../control/pod-config.ts';
import { SigningKey } from './signing-key.ts';

interface Key {
  readonly user: string;
  readonly secretKey: SigningKey;
}

/** The users by their access keys. */
export class Keyring {
  readonly #keys = new Map<string | undefined, Key>();

  constructor(users: readonly { readonly name: string }[], files: Readonly<Record<string, string>>) {
    for (const { name: user } of users) {
      const [accessKey, secretKey] = [files[keyFile(user, 'accessKey')], files[keyFile(user, 'secretKey')]];
      if (accessKey && secretKey) this.#keys.set(accessKey, { user, secretKey: new SigningKey(secretKey) });
    }
  }

  find(accessKey: string | undefined): Key | undefined {
    return this.#keys.get(accessKey);
  }
}
