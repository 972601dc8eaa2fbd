import createRouter, { type HTTPMethod } from 'find-my-way';
import { type Failure, invalidRequest, parseError } from '../model/failures.ts';
import type { Catalog, CatalogRoute } from '../model/messages.ts';
import { decodeText } from './body.ts';
import { findExcess } from '../model/nesting.ts';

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

/** Builds a call's body. Its params are the query's fields, then the request body's, and then the path's. */
export function toCallBody({ pathParams, query }: RouteMatch, body: Buffer): string | Failure {
  const text = body.length === 0 ? '' : decodeText(body);
  if (typeof text !== 'string') return text;
  const excess = findExcess(text);
  if (excess) return invalidRequest(excess);
  let given: unknown;
  try {
    given = text === '' ? {} : JSON.parse(text);
  } catch (error) {
    return parseError(`the body is not JSON: ${(error as SyntaxError).message}`);
  }
  if (typeof given !== 'object' || given === null || Array.isArray(given))
    return invalidRequest('the body must be a JSON object');
  // The fields are joined as text, which keeps every number as it was sent. Of two fields with one name, the later
  // wins.
  const fields = [JSON.stringify(query), text.trim(), JSON.stringify(pathParams)].map((json) =>
    json.slice(1, -1).trim(),
  );
  return `{"params":{${fields.filter(Boolean).join(',')}}}`;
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
