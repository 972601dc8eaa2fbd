import { keyFile, type SparePair, sparePairsOf } from '../../control/pod-config.ts';
import type { BrokerSettings } from '../../control/settings.ts';
import { Refusal } from '../model/failure.ts';
import { TRUSTED_USER, UNSIGNED_USER } from '../model/messages.ts';
import { isSameSignature, SigningKey } from './signing-key.ts';

interface Key {
  readonly user: string;
  readonly secretKey: SigningKey;
  readonly untilMs: number | undefined;
}

/** Finds users by their access keys. While a user's keys rotate, an access key may have several secret keys. */
export class Keyring {
  readonly #keys = new Map<string | undefined, Key[]>();

  constructor(users: readonly { readonly name: string }[], files: Readonly<Record<string, string>>) {
    for (const { name: user } of users) {
      const [accessKey, secretKey] = [files[keyFile(user, 'accessKey')], files[keyFile(user, 'secretKey')]];
      if (accessKey && secretKey) this.#add(user, { accessKey, secretKey });
      for (const pair of sparePairsOf(files, user)) this.#add(user, pair);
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
        "the request is not signed; give the client the accessKey and secretKey of a BrokerUser, or of the cluster's client Secret",
      );
    }
    for (const { user, secretKey, untilMs } of this.#keys.get(accessKey) ?? []) {
      // A member keeps the time itself, so that an old key ends even while no operator runs.
      if (untilMs !== undefined && Date.now() >= untilMs) continue;
      if (isSameSignature(signature, sign(secretKey))) return user;
    }
    throw new Refusal(
      'Forbidden',
      "the access key or the signature does not match any of the cluster's users",
    );
  }

  #add(user: string, { accessKey, secretKey, untilMs }: SparePair): void {
    const key = { user, secretKey: new SigningKey(secretKey), untilMs };
    this.#keys.set(accessKey, [...(this.#keys.get(accessKey) ?? []), key]);
  }
}
