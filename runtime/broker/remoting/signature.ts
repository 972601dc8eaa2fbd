import { createHmac, timingSafeEqual } from 'node:crypto';
import type { KeyObject } from 'node:crypto';
import type { BrokerSettings } from '../../control/settings.ts';
import { Refusal } from '../calls/failure.ts';
import { TRUSTED_USER, UNSIGNED_USER } from '../calls/messages.ts';
import type { Keyring } from './keyring.ts';
import type { Command, Fields } from './frame.ts';

/** RocketMQ's signature: HMAC-SHA1 over the fields' values, in the order of their names, and then the body. */
export function sign(fields: Fields, body: Uint8Array, secretKey: KeyObject | string): Buffer {
  let text = '';
  for (const name of Object.keys(fields).sort()) if (name !== 'Signature') text += fields[name] ?? '';
  return createHmac('sha1', secretKey).update(text).update(body).digest();
}

/** The user whose key signed the request. */
export function identifySigner(
  command: Command,
  mode: BrokerSettings['auth']['mode'],
  keyring: Keyring,
): string {
  const { AccessKey: accessKey, Signature: signature } = command.fields;
  if (mode === 'None') return TRUSTED_USER;
  if (signature === undefined) {
    if (mode === 'Permissive') return UNSIGNED_USER;
    throw new Refusal(
      'Forbidden',
      "the request is not signed; give the client the accessKey and secretKey of the cluster's client Secret",
    );
  }
  const key = keyring.find(accessKey);
  const given = Buffer.from(signature, 'base64');
  const expected = key && sign(signedFields(command), command.body, key.secretKey);
  if (key && given.length === expected?.length && timingSafeEqual(given, expected)) return key.user;
  throw new Refusal('Forbidden', "the access key or the signature does not match any of the cluster's users");
}

/** Go sends a token that it does not sign, and Java up to 4.9.3 a query's flag. */
function signedFields({ fields, language, version }: Command): Fields {
  if (language === 'GO') return fields.SecurityToken ? { ...fields, SecurityToken: '' } : fields;
  return version <= 399 && fields._UNIQUE_KEY_QUERY ? { ...fields, _UNIQUE_KEY_QUERY: '' } : fields;
}
