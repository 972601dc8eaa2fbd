// A browser sends any page's requests to a server that only its user can reach. The functions here recognize such
// requests.
import type { IncomingHttpHeaders } from 'node:http';

const FORWARDED_HOST = /(?:^|;)\s*host="?([^";,]+)/i;

/** Tells whether a page of another origin made the request. Programs other than browsers send none of these headers. */
export function isFromOtherOrigin(verb: string | undefined, headers: IncomingHttpHeaders): boolean {
  const site = headers['sec-fetch-site'];
  if (site !== undefined) return site !== 'same-origin' && site !== 'none' && !isFollowedLink(verb, headers);
  // Browsers leave Sec-Fetch-Site out over plain HTTP, and some for WebSockets. A GET then has only a Referer.
  const source = headers.origin ?? (isNavigation(verb, headers) ? undefined : headers.referer);
  if (source === undefined) return false;
  const page = URL.parse(source);
  const isHostOfPage = (host: string): boolean =>
    URL.parse(`${page!.protocol}//${host}`)?.host === page!.host;
  return !page?.host || !addressedHosts(headers).some(isHostOfPage);
}

/** A page cannot make a browser send Sec-Fetch-User, which takes a person's click. */
function isFollowedLink(verb: string | undefined, headers: IncomingHttpHeaders): boolean {
  return verb === 'GET' && headers['sec-fetch-dest'] === 'document' && headers['sec-fetch-user'] === '?1';
}

/**
 * Over plain HTTP, only this header marks a followed link. Refusing such requests would stop no page, since a page can
 * hide its Referer.
 */
function isNavigation(verb: string | undefined, headers: IncomingHttpHeaders): boolean {
  return verb === 'GET' && headers['upgrade-insecure-requests'] === '1';
}

/** A page cannot add a proxy's headers to a request to another origin without a preflight, which is refused. */
function addressedHosts({ host, forwarded = '', ...headers }: IncomingHttpHeaders): string[] {
  const first = (list: unknown): string | undefined => (list as string | undefined)?.split(',')[0]?.trim();
  const names = [host, first(headers['x-forwarded-host']), FORWARDED_HOST.exec(first(forwarded)!)?.[1]];
  const port = first(headers['x-forwarded-port']);
  return names.flatMap((name) => (name ? [name, ...(port ? [`${name}:${port}`] : [])] : []));
}
