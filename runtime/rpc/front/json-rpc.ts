import { CANCEL_METHOD } from '../model/client-protocol.ts';
import { encodeError, type Failure, invalidRequest, type Outcome, parseError } from '../model/failures.ts';
import { MAX_BATCH_CALLS } from '../model/limits.ts';
import { findExcess, findIdText, splitArray, trimmedCopy } from '../model/nesting.ts';

interface ValidRequest {
  readonly failure?: undefined;
  /** This is the JSON of the request's id. A notification has none. */
  readonly idJson: string | undefined;
  readonly method: string;
  /** This is the JSON of the whole request. Text crosses threads far faster than the objects that it parses to. */
  readonly body: string;
  readonly type: 'call' | 'notification';
  /** This is the caller's timeout, or 0 for none. */
  timeoutMs: number;
  /** If the request cancels a call, this is the JSON of that call's id. */
  readonly cancels: string | undefined;
}

interface InvalidRequest {
  readonly failure: Failure;
  readonly idJson: string;
}

export type DecodedRequest = ValidRequest | InvalidRequest;

export const NO_ID = 'null';

const ID = String.raw`"id": ?(0|[1-9]\d{0,14}|"[\w.:-]{0,64}")`;
const METHOD = String.raw`"method": ?"([\w./:-]{1,200})"`;
const VERSION = String.raw`"jsonrpc": ?"2\.0"`;
/** These match the members before and after the params, in the ways that clients write them. */
const USUAL_START = new RegExp(
  String.raw`^\{(?:${VERSION}, ?(?:${ID}, ?)?${METHOD}|${METHOD}, ?${VERSION}|${ID}, ?${VERSION}, ?${METHOD}), ?"params": ?[[{]`,
);
const USUAL_END = new RegExp(String.raw`, ?${ID}\}$`);
const MAX_END_LENGTH = 80;
const META_START = ',"meta":';
const MAX_META_LENGTH = 1024;
/** V8 copies a part of a text that is shorter than this. A longer one would keep the whole request in memory. */
const MIN_SLICE_LENGTH = 13;

/** Decodes one message. A list is a batch, and is answered with a list. */
export function decodeMessage(text: string): DecodedRequest | DecodedRequest[] {
  const skimmed = skim(text);
  if (skimmed) return skimmed;
  const excess = findExcess(text);
  if (excess) return invalid(excess);
  let message: unknown;
  try {
    message = JSON.parse(text);
  } catch (error) {
    return { failure: parseError((error as SyntaxError).message), idJson: NO_ID };
  }
  return Array.isArray(message) ? decodeBatch(message, text) : decodeRequest(message, text);
}

export function encodeResponse(idJson: string, outcome: Outcome, timesJson?: string): string {
  const meta = timesJson === undefined ? '' : `,"meta":${timesJson}`;
  return typeof outcome === 'string'
    ? `{"jsonrpc":"2.0","id":${idJson},"result":${outcome || 'null'}${meta}}`
    : `{"jsonrpc":"2.0","id":${idJson},"error":${encodeError(outcome)}${meta}}`;
}

/** Returns 0 if no timeout is stated, and undefined if the stated value is not a valid timeout. */
export function toTimeoutMs(stated: unknown): number | undefined {
  if (stated === undefined) return 0;
  return typeof stated === 'number' && stated > 0 ? stated : undefined;
}

/**
 * Reads a usual call without parsing its params, so that only its worker parses them. It is also the worker that finds
 * out if they are not JSON.
 */
function skim(body: string): ValidRequest | undefined {
  const start = USUAL_START.exec(body);
  const method = start?.[2] ?? start?.[3] ?? start?.[5];
  const id = start && (start[1] ?? start[4] ?? USUAL_END.exec(body.slice(-MAX_END_LENGTH))?.[1]);
  if (!id || !method || method === CANCEL_METHOD) return undefined;
  const timeoutMs = skimTimeoutMs(body);
  if (timeoutMs === undefined) return undefined;
  const idJson = id.length < MIN_SLICE_LENGTH ? id : trimmedCopy(id);
  return { idJson, method, body, type: 'call', timeoutMs, cancels: undefined };
}

/** Returns undefined if there may be a `meta`, unless that is short and last, as Sluice's client writes it. */
function skimTimeoutMs(body: string): number | undefined {
  // A search that began with the quote would stop at every string, and take five times as long.
  if (!body.includes('meta"')) return 0;
  const end = body.slice(-MAX_META_LENGTH);
  const at = end.lastIndexOf(META_START);
  if (at < 0 || !end.endsWith('}}')) return undefined;
  try {
    const meta = JSON.parse(end.slice(at + META_START.length, -1)) as { timeoutMs?: unknown };
    return toTimeoutMs(meta.timeoutMs);
  } catch {
    // It is a field of the params, or other members follow it.
    return undefined;
  }
}

function decodeBatch(batch: unknown[], text: string): DecodedRequest | DecodedRequest[] {
  if (batch.length === 0) return invalid('the batch is empty');
  if (batch.length > MAX_BATCH_CALLS) return invalid(`a batch may have at most ${MAX_BATCH_CALLS} calls`);
  return splitArray(text).map((body, at) => decodeRequest(batch[at], body));
}

function decodeRequest(request: unknown, body: string): DecodedRequest {
  if (!isObject(request) || Array.isArray(request)) return invalid('a request must be an object');
  const { jsonrpc, id, method, params, meta } = request;
  if (!isId(id)) return invalid('"id" must be a string, a number or null');
  const idJson = encodeId(id, body, 1);
  if (jsonrpc !== '2.0') return invalid('"jsonrpc" must be "2.0"', idJson);
  if (typeof method !== 'string') return invalid('"method" must be a string', idJson);
  // Null params break the standard, but that is how several clients say that there are none.
  if (params !== undefined && typeof params !== 'object')
    return invalid('"params" must be an object or an array', idJson);
  const timeoutMs = toTimeoutMs(isObject(meta) ? meta.timeoutMs : undefined);
  if (timeoutMs === undefined) return invalid('"meta.timeoutMs" must be a number above 0', idJson);
  const type = idJson === undefined ? 'notification' : 'call';
  return {
    idJson,
    method,
    body,
    type,
    timeoutMs,
    cancels: method === CANCEL_METHOD ? findCancelled(params, body) : undefined,
  };
}

function findCancelled(params: unknown, body: string): string {
  return encodeId(isObject(params) ? params.id : undefined, body, 2) ?? NO_ID;
}

function invalid(why: string, idJson = NO_ID): InvalidRequest {
  return { failure: invalidRequest(why), idJson };
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null;
}

function isId(id: unknown): boolean {
  return !isObject(id) && typeof id !== 'boolean';
}

/**
 * A large numeric id is copied from the request's text, because a client would not know its 64-bit id once a double had
 * rounded it.
 */
function encodeId(id: unknown, body: string, depth: number): string | undefined {
  if (typeof id !== 'number') return JSON.stringify(id) as string | undefined;
  return Number.isSafeInteger(id) ? String(id) : (findIdText(body, depth) ?? JSON.stringify(id));
}
