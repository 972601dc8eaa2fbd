import createRouter, { type HTTPMethod } from 'find-my-way';
import type { Failure } from '../model/failures.ts';
import type { Catalog, CatalogRoute } from '../model/messages.ts';
import { encodeRouteBody } from '../model/route-body.ts';
import { decodeText } from './body.ts';

const VERBS = ['GET', 'POST', 'PUT', 'PATCH', 'DELETE'] as const;
const MAX_PARAM_LENGTH = 2048;

export interface RouteMatch {
  readonly route: CatalogRoute;
  readonly pathParams: object;
  readonly query: object;
}

/** Matches requests to the HTTP routes that methods declare. */
export class Routes {
  /** These faults name the routes that are malformed or taken, and so are not served. */
  readonly faults: string[] = [];
  readonly #router = createRouter({ ignoreTrailingSlash: true, maxParamLength: MAX_PARAM_LENGTH });

  constructor({ routes, isApplication }: Pick<Catalog, 'routes' | 'isApplication'>) {
    for (const declared of routes) {
      const { route, method } = declared;
      const [verb, path] = route.split(' ') as [HTTPMethod, string];
      try {
        if (route === 'POST /' && !isApplication) throw new Error('JSON-RPC is served there');
        this.#router.on(verb, path, () => undefined, declared);
      } catch (error) {
        this.faults.push(
          `the route "${route}" of the method ${method} is not served: ${(error as Error).message}`,
        );
      }
    }
  }

  find(verb: string, url: string): RouteMatch | undefined {
    const found = this.#router.find(verb === 'HEAD' ? 'GET' : (verb as HTTPMethod), url);
    const route = found?.store as CatalogRoute | null | undefined;
    return found && route ? { route, pathParams: found.params, query: found.searchParams } : undefined;
  }

  verbsAt(url: string): string[] {
    return VERBS.filter((verb) => this.find(verb, url));
  }
}

/** Builds a call's body. Only the worker parses the request's own part of it. */
export function toCallBody({ pathParams, query }: RouteMatch, body: Buffer): string | Failure {
  const text = decodeText(body);
  return typeof text === 'string' ? encodeRouteBody({ query, pathParams, text: text || '{}' }) : text;
}

/**
 * Returns the URL, or undefined if its escapes are not UTF-8. A bare % in a query, as in `?off=50%`, is escaped here,
 * since the router would otherwise leave the whole value undecoded.
 */
export function checkEscapes(url: string): string | undefined {
  if (!url.includes('%')) return url;
  const escaped = url.replace(/\?.*/, (query) => query.replaceAll(/%(?![\da-f]{2})/gi, '%25'));
  try {
    decodeURIComponent(escaped);
    return escaped;
  } catch {
    return undefined;
  }
}
