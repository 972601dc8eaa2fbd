/** A route's call has these parts. They cross threads as one text, whose first line has those of the URL. */
export interface RouteBody {
  readonly query: object;
  readonly pathParams: object;
  /** This is the request's body, which has not been checked to be JSON. */
  readonly text: string;
}

export function encodeRouteBody({ query, pathParams, text }: RouteBody): string {
  return `${JSON.stringify([query, pathParams])}\n${text}`;
}

export function decodeRouteBody(body: string): RouteBody {
  const lineEnd = body.indexOf('\n');
  const [query, pathParams] = JSON.parse(body.slice(0, lineEnd)) as [object, object];
  return { query, pathParams, text: body.slice(lineEnd + 1) };
}
