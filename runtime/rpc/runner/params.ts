import { isUtf8 } from 'node:buffer';
import { InexactError, parseExact } from '../../control/exact-json.ts';
import type { Context } from '../../service/index.ts';
import { findMetadataFault } from '../model/call-metadata.ts';
import { invalidParams, invalidRequest, parseError } from '../model/failures.ts';
import { readHeaders, type RequestText } from '../model/http-text.ts';
import type { CallSource } from '../model/messages.ts';
import { findExcess } from '../model/nesting.ts';
import { decodeRouteBody } from '../model/route-body.ts';
import { FailureError } from './errors.ts';

/** This decoder drops a byte order mark. */
const UTF8 = new TextDecoder();

interface ParsedRequest {
  readonly method?: unknown;
  readonly params?: unknown;
  readonly meta?: unknown;
}

/** Reads the body of a JSON-RPC or route call. The front end may not have checked that it is JSON. */
export function readRequest(body: string, { isHttp }: CallSource): ParsedRequest {
  if (!isHttp) return parseBody(body, '') as ParsedRequest;
  const { query, pathParams, text } = decodeRouteBody(body);
  const fields = parseBody(text, 'the body is not JSON: ');
  if (typeof fields !== 'object' || fields === null || Array.isArray(fields))
    throw new FailureError(invalidRequest('the body must be a JSON object'));
  return { params: { ...query, ...fields, ...pathParams } };
}

function parseBody(text: string, syntaxPrefix: string): unknown {
  const excess = findExcess(text);
  if (excess) throw new FailureError(invalidRequest(excess));
  try {
    return parseExact(text);
  } catch (error) {
    if (error instanceof SyntaxError) throw new FailureError(parseError(syntaxPrefix + error.message));
    throw error instanceof InexactError ? new FailureError(invalidParams(`it has ${error.message}`)) : error;
  }
}

/** Returns the metadata in the `meta` member of a JSON-RPC request, if it has any. */
export function readCallMetadata(meta: unknown): Context['metadata'] | undefined {
  const metadata = (meta as { metadata?: unknown } | null | undefined)?.metadata;
  const fault = metadata !== undefined && findMetadataFault(metadata);
  if (fault) throw new FailureError(invalidRequest(fault));
  return metadata as Context['metadata'] | undefined;
}

export function readMetadata({ metadataJson }: CallSource, request?: RequestText): Context['metadata'] {
  return request ? readHeaders(request.message) : (JSON.parse(metadataJson) as Context['metadata']);
}

/** A message's params are its body's JSON value, or else its text, or else its bytes. */
export function readMessage(body: Buffer): unknown {
  if (!isUtf8(body)) return body;
  const text = UTF8.decode(body);
  try {
    return parseExact(text);
  } catch (error) {
    if (error instanceof SyntaxError) return text;
    throw error instanceof InexactError ? new Error(`the message has ${error.message}`) : error;
  }
}
