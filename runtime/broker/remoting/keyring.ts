import { keyFile } from '../../control/pod-config.ts';
import type { BrokerSettings } from '../../control/settings.ts';
import { Refusal } from '../model/failure.ts';
import { TRUSTED_USER, UNSIGNED_USER } from '../model/messages.ts';
import { isSameSignature, SigningKey } from './signing-key.ts';

interface Key {
  readonly user: string;
  readonly secretKey: SigningKey;
}

/** Finds users by their access keys. */
export class Keyring {
  readonly #keys = new Map<string | undefined, Key>();

  constructor(users: readonly { readonly name: string }[], files: Readonly<Record<string, string>>) {
    for (const { name: user } of users) {
      const [accessKey, secretKey] = [files[keyFile(user, 'accessKey')], files[keyFile(user, 'secretKey')]];
      if (accessKey && secretKey) this.#keys.set(accessKey, { user, secretKey: new SigningKey(secretKey) });
    }
  }

  /** Returns the user who signed a request, or throws a Refusal. `sign` gives the signature that a key would make. */
  identify(
    mode: BrokerSettings['auth']['mode'],
    accessKey: string | undefined,
    signature: string | undefined,
    sign: (key: SigningKey) => string,
  ): string {
    if (mode === 'None') return TRUSTED_USER;
    // Clients that were given no keys may still sign, with empty ones.
    if (signature === undefined || !accessKey) {
      if (mode === 'Permissive') return UNSIGNED_USER;
      throw new Refusal(
        'Forbidden',
        "the request is not signed; give the client the accessKey and secretKey of the cluster's client Secret",
      );
    }
    const key = this.#keys.get(accessKey);
    if (key && isSameSignature(signature, sign(key.secretKey))) return key.user;
    throw new Refusal(
      'Forbidden',
      "the access key or the signature does not match any of the cluster's users",
    );
  }
}
