import { z } from 'zod';
import type { GroupQueue, QueueName } from '../model/client-calls.ts';
import { Refusal } from '../model/failure.ts';
import { quote } from '../model/names.ts';
import * as fastjson from './fastjson.ts';
import type { Fields } from './frame.ts';

const MAX_JSON_BYTES = 1024 * 1024;

export function invalid(message: string): Refusal {
  return new Refusal('Invalid', message);
}

export function text(fields: Fields, name: string): string {
  const value = fields[name];
  if (value === undefined) throw invalid(`the header has no field ${name}`);
  return value;
}

export function integer(fields: Fields, name: string, fallback?: number): number {
  if (fallback !== undefined && !fields[name]) return fallback;
  const written = text(fields, name);
  const value = Number(written);
  if (written !== '' && Number.isInteger(value)) return value;
  throw invalid(`the header field ${name} must be an integer, not ${quote(written)}`);
}

export function boolean(fields: Fields, name: string, fallback = false): boolean {
  const written = fields[name];
  return written === undefined ? fallback : (fastjson.toBoolean(written) ?? fallback);
}

/** Reads a count that a client may leave out, or give as -1. */
export function optionalCount(fields: Fields, name: string): number | undefined {
  const value = integer(fields, name, -1);
  return value < 0 ? undefined : value;
}

export function atLeast(min: number, fields: Fields, name: string): number {
  const value = integer(fields, name);
  if (value >= min && Number.isSafeInteger(value)) return value;
  throw invalid(`the header field ${name} must be from ${min} to ${Number.MAX_SAFE_INTEGER}, not ${value}`);
}

export function queueName(fields: Fields): QueueName {
  return { topic: text(fields, 'topic'), queueId: integer(fields, 'queueId') };
}

export function groupQueue(fields: Fields): GroupQueue {
  return { group: text(fields, 'consumerGroup'), ...queueName(fields) };
}

export function jsonBody<Value>(body: Buffer, schema: z.ZodType<Value>): Value {
  if (body.length > MAX_JSON_BYTES)
    throw invalid(`the body of this request is at most ${MAX_JSON_BYTES} bytes`);
  try {
    return schema.parse(fastjson.parse(body.toString()));
  } catch (error) {
    const cause = error instanceof z.ZodError ? z.prettifyError(error) : (error as Error).message;
    throw invalid(`the body cannot be read: ${quote(cause)}`);
  }
}
