import type { IncomingMessage } from 'node:http';
import { isAllowedHost } from '../../io/allowed-hosts.ts';
import type { TransportHost } from './channel.ts';
import { isFromOtherOrigin } from './other-sites.ts';
import { OTHER_HOST, OTHER_ORIGIN, type Rejection } from './rejections.ts';
import type { RouteMatch } from './routes.ts';

/** A framework may resolve these, and so serve another path than the one that was matched here. */
const AMBIGUOUS_PATH = /^[^?]*(?:\/(?:\.|%2e){2}|\\|%2f|%5c|;)/i;

export function isRoot({ url = '' }: IncomingMessage): boolean {
  return url === '/' || url.startsWith('/?');
}

/** Returns why a request that a web page may have made is refused, if it is. An application judges origins itself. */
export function findSiteRejection(
  { method, headers }: IncomingMessage,
  { allowedHosts, catalog, cors }: TransportHost,
  isKnownHost = false,
): Rejection | undefined {
  if (!isKnownHost && !isAllowedHost(headers.host, allowedHosts)) return OTHER_HOST;
  if (catalog.isApplication || cors?.allows(headers)) return undefined;
  return isFromOtherOrigin(method, headers) ? OTHER_ORIGIN : undefined;
}

export function needsToken(match: RouteMatch | undefined, url: string, isApplication: boolean): boolean {
  return !match?.route.isAnonymous || (isApplication && AMBIGUOUS_PATH.test(url));
}
