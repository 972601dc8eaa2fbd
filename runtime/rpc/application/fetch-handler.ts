import { isResponse, writeWebResponse } from '../web/web-response.ts';
import type { Application } from './application.ts';

export type FetchHandler = (request: Request) => unknown;

export function serveWithFetch(handler: FetchHandler): Application {
  return async (_text, { io, context }) => {
    const response = await handler(context.request);
    if (!isResponse(response))
      throw new TypeError(
        "the module's default export was called as a fetch handler, and did not return a Response",
      );
    return writeWebResponse(response, io, context.signal);
  };
}
