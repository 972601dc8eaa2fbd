import type { IncomingHttpHeaders } from 'node:http';
import type { CorsSettings } from '../../control/settings.ts';

const PREFLIGHT_LASTS_SECONDS = '600';

/** Decides which pages of other origins may call, and with which headers the browser is told so. */
export class Cors {
  readonly #origins: ReadonlySet<string>;
  readonly #granted: Readonly<Record<string, string>>;

  constructor({ origins, credentials, exposeHeaders = [] }: CorsSettings) {
    this.#origins = new Set(origins.map(toOrigin));
    this.#granted = {
      'access-control-expose-headers': ['retry-after', ...exposeHeaders].join(', '),
      ...(credentials && { 'access-control-allow-credentials': 'true' }),
    };
  }

  allows({ origin, upgrade, cookie }: IncomingHttpHeaders): boolean {
    if (origin === undefined) return false;
    // A browser sends cookies with any page's WebSocket, and lets the page read it, which `*` must not permit.
    return this.#origins.has(origin) || (this.#origins.has('*') && !(upgrade && cookie));
  }

  /** Returns the headers of the response to a request, whether or not its origin is allowed. */
  headersFor(verb: string | undefined, headers: IncomingHttpHeaders): Record<string, string> {
    if (!this.allows(headers)) return { vary: 'Origin' };
    const allowed = { ...this.#granted, 'access-control-allow-origin': headers.origin!, vary: 'Origin' };
    if (!isPreflight(verb, headers)) return allowed;
    return {
      ...allowed,
      'access-control-allow-methods': headers['access-control-request-method']!,
      'access-control-allow-headers': headers['access-control-request-headers'] ?? '',
      'access-control-max-age': PREFLIGHT_LASTS_SECONDS,
      vary: 'Origin, Access-Control-Request-Method, Access-Control-Request-Headers',
    };
  }
}

export function isPreflight(verb: string | undefined, headers: IncomingHttpHeaders): boolean {
  return verb === 'OPTIONS' && headers['access-control-request-method'] !== undefined;
}

/** Writes an origin as a browser does: in lower case, with no default port and no slash at its end. */
function toOrigin(given: string): string {
  const url = URL.parse(given);
  return url ? `${url.protocol}//${url.host}` : given;
}
