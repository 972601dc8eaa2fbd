import type { IncomingHttpHeaders } from 'node:http2';
import type { BrokerSettings } from '../../control/settings.ts';
import { NO_BODY } from '../remoting/frame.ts';
import type { Keyring } from '../remoting/keyring.ts';
import { ApiRefusal } from './api.ts';

/** The signature covers only the date, which Java writes in local time. So it is a password, and wants TLS. */
export function identifySigner(
  headers: IncomingHttpHeaders,
  mode: BrokerSettings['auth']['mode'],
  keyring: Keyring,
): string {
  const { authorization, 'x-mq-date-time': dateTime = '' } = headers;
  const accessKey = /Credential=([^,/]*)/.exec(authorization ?? '')?.[1];
  const signature = authorization
    ? (/Signature=(\w*)/.exec(authorization)?.[1]?.toLowerCase() ?? '')
    : undefined;
  try {
    return keyring.identify(mode, accessKey, signature, (key) => key.sign(String(dateTime), NO_BODY, 'hex'));
  } catch (error) {
    throw new ApiRefusal('UNAUTHORIZED', (error as Error).message);
  }
}
