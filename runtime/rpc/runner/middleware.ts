import type { Context, Middleware, Next } from '../../service/index.ts';

/**
 * Runs a call inside its middleware. It fails if the call or a middleware does: none can turn a failure into a
 * success, or succeed without the call.
 */
export async function runWithin(
  chain: readonly Middleware[],
  context: Context,
  call: () => Promise<void>,
  at = 0,
): Promise<void> {
  const middleware = chain[at];
  if (!middleware) return call();
  let rest: Promise<void> | undefined;
  let hasReturned = false;
  const next = async (fields?: object): Promise<void> => {
    if (rest || hasReturned)
      throw new Error(`middleware[${at}] may call next() only once, and only before it returns`);
    addFields(context, fields);
    await (rest = runWithin(chain, context, call, at + 1));
  };
  try {
    await middleware(context, next as unknown as Next);
  } finally {
    hasReturned = true;
    // A call keeps its handler for as long as it runs, even if its middleware does not wait for it.
    await rest?.catch(() => undefined);
  }
  if (!rest)
    throw new Error(`middleware[${at}] returned without calling next(); throw an RpcError to refuse a call`);
  return rest;
}

function addFields(context: Context, fields: object = {}): void {
  const taken = Object.keys(fields).find((name) => name in Object.getPrototypeOf(context));
  if (taken !== undefined) throw new TypeError(`middleware cannot add ${taken}, which every context has`);
  Object.assign(context, fields);
}
