import { Routes, toCallBody } from '../rpc/front/routes.ts';
import { encodeError, type Outcome } from '../rpc/model/failures.ts';
import { BodyKind, encodeRequestHead, readStatus, splitHead, toHeaders } from '../rpc/model/http-text.ts';
import { httpStatusOf } from '../rpc/model/statuses.ts';
import { type LocalRequest, type LocalWorker, toOrigin } from './local-worker.ts';

const SOCKET = { port: 0, localAddress: '127.0.0.1', localPort: 8080, isEncrypted: false };
const NO_BODY_STATUSES = new Set([204, 205, 304]);

/** Answers a request by the route that a method declares. */
export async function fetchLocally(worker: LocalWorker, request: Request): Promise<Response> {
  const { pathname, search } = new URL(request.url);
  const routes = Object.entries(worker.definition.methods).flatMap(([method, { route, raw }]) =>
    route ? [{ route, method, isRaw: raw }] : [],
  );
  const match = new Routes({ routes }).find(request.method, pathname + search);
  if (!match) return new Response(null, { status: 404 });
  const { method, isRaw } = match.route;
  const bytes = Buffer.from(await request.arrayBuffer());
  const head = {
    method: request.method,
    url: pathname + search,
    httpVersion: '1.1',
    rawHeaders: [...request.headers].flat(),
  };
  const paramsJson = JSON.stringify({ ...match.query, ...match.pathParams });
  const body = isRaw
    ? encodeRequestHead(head, { bodyKind: BodyKind.whole, paramsJson }, []) + bytes.toString('latin1')
    : toCallBody(match, bytes);
  if (typeof body !== 'string') return toJsonResponse(body, new Headers());
  const origin = {
    ...toOrigin({ metadata: Object.fromEntries(request.headers) }),
    isOwnClient: false,
    isHttp: true,
    socket: isRaw ? SOCKET : undefined,
  };
  const response = await respond(worker, { method, body, origin, signal: request.signal });
  if (request.method !== 'HEAD') return response;
  await response.body?.cancel();
  return new Response(null, response);
}

/** Resolves once the response has begun, which may be long before its call ends. */
function respond(worker: LocalWorker, request: LocalRequest): Promise<Response> {
  const { promise, resolve, reject } = Promise.withResolvers<Response>();
  const headers = new Headers();
  const { readable, writable } = new TransformStream<Uint8Array, Uint8Array>();
  const writer = writable.getWriter();
  const cancelled = new AbortController();
  writer.closed.catch(() => cancelled.abort());
  let hasBegun = false;
  const write = (text: string): Promise<unknown> => {
    const { rawHeaders = [], body } = hasBegun ? { body: text } : splitHead(text);
    if (!hasBegun) {
      const status = readStatus(text);
      const init = { status, headers: [...headers, ...toHeaders(rawHeaders)] };
      resolve(new Response(NO_BODY_STATUSES.has(status) ? null : readable, init));
    }
    hasBegun = true;
    return body ? writer.write(Buffer.from(body, 'latin1')).catch(() => undefined) : Promise.resolve();
  };
  worker
    .run({
      ...request,
      signal: AbortSignal.any([request.signal!, cancelled.signal]),
      onSignal: (signal, reply) => {
        if (signal.type === 'metadata') headers.append(signal.name, signal.value);
        if (signal.type === 'item')
          void write(signal.item).then(() => reply({ type: 'written', cost: signal.cost }));
      },
    })
    .then(async ({ outcome, cause }) => {
      if (!hasBegun && (typeof outcome !== 'string' || readStatus(outcome) === 0))
        return resolve(toJsonResponse(outcome, headers));
      if (typeof outcome !== 'string') throw new Error('the response broke off', { cause });
      await write(outcome);
      await writer.close();
    })
    .catch((error: unknown) => (reject(error), writer.abort(error)));
  return promise;
}

function toJsonResponse(outcome: Outcome, headers: Headers): Response {
  if (outcome === '') return new Response(null, { status: 204, headers });
  headers.set('content-type', 'application/json');
  if (typeof outcome === 'string') return new Response(outcome, { headers });
  return new Response(`{"error":${encodeError(outcome)}}`, { status: httpStatusOf(outcome.code), headers });
}
