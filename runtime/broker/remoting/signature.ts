import type { BrokerSettings } from '../../control/settings.ts';
import type { Keyring } from './keyring.ts';
import type { Command, Fields } from './frame.ts';
import { SendHeader } from './send-header.ts';
import type { SigningKey } from './signing-key.ts';

/** The last sorted names are kept, because a client names the same fields in request after request. */
let lastNames: { readonly given: readonly string[]; readonly order: readonly number[] } = {
  given: [],
  order: [],
};

/**
 * Returns RocketMQ's signature in Base64. It is HMAC-SHA1 over the fields' values, in the order of their names, and
 * then the body.
 */
export function sign(fields: Fields, body: Uint8Array, key: SigningKey): string {
  const given = Object.keys(fields);
  if (given.length !== lastNames.given.length || given.some((name, at) => name !== lastNames.given[at])) {
    const signed = given.filter((name) => name !== 'Signature').sort();
    const places = new Map(given.map((name, at) => [name, at]));
    lastNames = { given, order: signed.map((name) => places.get(name)!) };
  }
  const values = Object.values(fields);
  let text = '';
  for (const at of lastNames.order) text += values[at] ?? '';
  return key.sign(text, body, 'base64');
}

/** Returns the user whose key signed the request. */
export function identifySigner(
  command: Command | SendHeader,
  mode: BrokerSettings['auth']['mode'],
  keyring: Keyring,
): string {
  if (command instanceof SendHeader)
    return keyring.identify(mode, command.accessKey, command.signature, (key) =>
      key.sign(command, command.body, 'base64'),
    );
  const { AccessKey: accessKey, Signature: signature } = command.fields;
  return keyring.identify(mode, accessKey, signature, (key) =>
    sign(signedFields(command), command.body, key),
  );
}

/** The Go client does not sign its token, and Java clients up to 4.9.3 do not sign a query's flag. */
function signedFields({ fields, language, version }: Command): Fields {
  if (language === 'GO') return fields.SecurityToken ? { ...fields, SecurityToken: '' } : fields;
  return version <= 399 && fields._UNIQUE_KEY_QUERY ? { ...fields, _UNIQUE_KEY_QUERY: '' } : fields;
}
