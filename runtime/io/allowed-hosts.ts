import { isIP } from 'node:net';

/** These names are safe because nobody can register them. That includes any name without a dot. */
const LOCAL_NAME = /^[^.]+$|\.localhost$|^host\.(docker|containers)\.internal$/;

export const UNKNOWN_HOST =
  'the Host header names another machine; call localhost, or start sluice dev with --allow-host NAME';

/**
 * A site can point its own name at 127.0.0.1, and its pages then count as the same origin as a server there. Only
 * the Host header gives that away. With no list, any host is allowed.
 */
export function isAllowedHost(header: string | undefined, allowed: readonly string[] | undefined): boolean {
  if (!allowed || !header) return true;
  const name = hostName(header);
  if (name === undefined) return false;
  return isIP(name) !== 0 || LOCAL_NAME.test(name) || allowed.some((host) => hostName(host) === name);
}

function hostName(host: string): string | undefined {
  return URL.parse(`http://${host}`)?.hostname.replaceAll(/^\[|[\].]$/g, '');
}
