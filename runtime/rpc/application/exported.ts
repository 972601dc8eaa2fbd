import { createServer, type RequestListener, Server } from 'node:http';
import type { FetchHandler } from './fetch-handler.ts';

type Fields = Readonly<Record<string, unknown>>;

/** This is an application as a module exports it. */
export type Exported = { readonly fetch: FetchHandler } | { openServer(): Server | Promise<Server> };

/**
 * Finds the application among a module's exports. A framework's object as the default export is always one. Anything
 * else counts only if the module has no functions that would be methods.
 */
export function findExported(main: unknown, named: Fields): Exported | undefined {
  // A compiled ES module has its default export inside `module.exports`.
  const given = (Object(main) as Fields).default ?? main;
  if (isFramework(given)) return toExported(given);
  const { default: _given, ...others } = named;
  const values = Object.entries(others).filter(([name]) => name !== 'fetch' || !(name in Object(given)));
  if (values.some(([, value]) => typeof value === 'function' && !isFramework(value))) return undefined;
  return toExported(given) ?? toExported(values.find(([, value]) => isFramework(value))?.[1]);
}

function isFramework(value: unknown): boolean {
  const { use, register } = Object(value) as Fields;
  return (
    value instanceof Server || (typeof (use ?? register) === 'function' && toExported(value) !== undefined)
  );
}

function toExported(value: unknown): Exported | undefined {
  if (value instanceof Server) return { openServer: () => value };
  // A listener takes a request and a response, and a fetch handler only a request.
  if (typeof value === 'function')
    return value.length >= 2
      ? { openServer: () => createServer(value as RequestListener) }
      : { fetch: value as FetchHandler };
  const { fetch, server, ready, callback } = Object(value) as Fields;
  if (typeof fetch === 'function') return { fetch: (request) => fetch.call(value, request) as unknown };
  // These are the shapes of Fastify and of Koa.
  if (server instanceof Server && typeof ready === 'function')
    return { openServer: () => Promise.resolve(ready.call(value)).then(() => server) };
  if (typeof callback === 'function')
    return { openServer: () => createServer(callback.call(value) as RequestListener) };
  return undefined;
}
