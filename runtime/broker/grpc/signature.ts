import type { IncomingHttpHeaders } from 'node:http2';
import type { BrokerSettings } from '../../control/settings.ts';
import { TRUSTED_USER, UNSIGNED_USER } from '../calls/messages.ts';
import { NO_BODY } from '../remoting/frame.ts';
import type { Keyring } from '../remoting/keyring.ts';
import { isSameSignature } from '../remoting/signing-key.ts';
import { ApiRefusal } from './api.ts';

/** The signature covers only the date, which Java writes in local time. So it is a password, and wants TLS. */
export function identifySigner(
  headers: IncomingHttpHeaders,
  mode: BrokerSettings['auth']['mode'],
  keyring: Keyring,
): string {
  const { authorization, 'x-mq-date-time': dateTime = '' } = headers;
  if (mode === 'None') return TRUSTED_USER;
  if (!authorization && mode === 'Permissive') return UNSIGNED_USER;
  if (!authorization)
    throw new ApiRefusal(
      'UNAUTHORIZED',
      "the request is not signed; give the client the accessKey and secretKey of the cluster's client Secret",
    );
  const key = keyring.find(/Credential=([^,/]*)/.exec(authorization)?.[1]);
  const given = /Signature=(\w*)/.exec(authorization)?.[1]?.toLowerCase() ?? '';
  if (key && isSameSignature(given, key.secretKey.sign(String(dateTime), NO_BODY, 'hex'))) return key.user;
  throw new ApiRefusal(
    'UNAUTHORIZED',
    "the access key or the signature does not match any of the cluster's users",
  );
}
