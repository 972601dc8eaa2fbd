// What `sluice send` reads: one body, a body on each line, or the messages that `tail` and `find` print as JSON.
import { isUtf8 } from 'node:buffer';
import { deflateSync } from 'node:zlib';
import { z } from 'zod';
import type { Copy } from '../../runtime/control/message-commands.ts';
import { messageOf, UserError } from '../platform/errors.ts';
import { MAX_INFLATED_BYTES } from './shown-message.ts';
import { decodeUtf16 } from './utf16.ts';

const MAX_BODY_BYTES = 4 * 1024 * 1024;
/** This fits the largest body that `tail` inflates, in Base64 or with some escapes. */
const MAX_MESSAGE_LINE_BYTES = 2 * MAX_INFLATED_BYTES;
const NEWLINE = 10;
const BOM = Buffer.from('\uFEFF');
/** This is RocketMQ's system flag for a body that zlib has compressed. */
const ZLIB_FLAG = 1;

export const SEPARATOR_ERROR =
  'a tag, key or property cannot hold the bytes 1 and 2, which RocketMQ separates them with';

export function hasSeparator(properties: Readonly<Record<string, string>>): boolean {
  return Object.entries(properties).some((pair) =>
    pair.some((text) => text.includes('\u0001') || text.includes('\u0002')),
  );
}

const MessageLine = z
  .object({
    body: z.string().optional(),
    bodyBase64: z.base64().optional(),
    properties: z
      .record(z.string(), z.string())
      .default({})
      .refine((it) => !hasSeparator(it), SEPARATOR_ERROR),
    queueId: z.int().min(0).optional(),
    systemFlag: z.int().min(0).optional(),
  })
  .refine(
    ({ body, bodyBase64 }) => (body === undefined) !== (bodyBase64 === undefined),
    'give either body or bodyBase64',
  );

/** No application's JSON has all these fields by chance. */
const Printed = z.object({
  shard: z.string(),
  queueId: z.int(),
  queueOffset: z.int(),
  storedAt: z.string(),
  reconsumeTimes: z.int(),
  properties: z.object({}),
});

export interface InputOptions {
  readonly lines?: boolean;
  /** Without either of these two, the first line decides whether the input has messages or bodies. */
  readonly messages?: boolean;
  readonly raw?: boolean;
}

/** A draft that has properties is a copy of a message. */
export type Draft = Copy | Pick<Copy, 'bodyBase64'>;

/** Yields drafts as soon as they are read. All the lines before a bad one are yielded before it fails. */
export async function* readDrafts(
  input: AsyncIterable<Buffer>,
  options: InputOptions,
): AsyncGenerator<Draft[]> {
  let hasMessages = options.raw ? false : options.messages;
  let lineNumber = 0;
  const whole: Buffer[] = [];
  let wholeBytes = 0;
  const maxBytes = (): number =>
    hasMessages === false ? MAX_BODY_BYTES + BOM.length + 1 : MAX_MESSAGE_LINE_BYTES;
  for await (const piece of inWholeLines(asUtf8(input, options), maxBytes)) {
    const lines = hasMessages === false && !options.lines ? [] : splitLines(piece, lineNumber === 0);
    const first = lines.find(({ length }) => length > 0);
    hasMessages ??= first || !options.lines ? isPrinted(first) : undefined;
    if (hasMessages || options.lines) yield* draftsOf(lines, lineNumber, hasMessages ? toCopy : toBody);
    else {
      whole.push(piece);
      checkSize((wholeBytes += piece.length));
    }
    lineNumber += lines.length;
  }
  if (hasMessages || options.lines) return;
  if (whole.length === 0) throw new UserError('the body is empty; give BODY, or pipe it in');
  yield [toBody(Buffer.concat(whole))];
}

/** A single body keeps its bytes, so without an option that asks for lines, only printed messages are decoded. */
function asUtf8(input: AsyncIterable<Buffer>, { raw, lines, messages }: InputOptions): AsyncIterable<Buffer> {
  if (raw) return input;
  return decodeUtf16(input, lines || messages ? undefined : (line) => isPrinted(Buffer.from(line)));
}

function* draftsOf(
  lines: readonly Buffer[],
  linesBefore: number,
  toDraft: (line: Buffer) => Draft,
): Generator<Draft[]> {
  const drafts = [];
  for (const [at, line] of lines.entries()) {
    try {
      if (line.length > 0) drafts.push(toDraft(line));
    } catch (error) {
      yield drafts;
      throw new UserError(
        `line ${linesBefore + at + 1}: ${messageOf(error)}; only the lines before it were sent`,
      );
    }
  }
  yield drafts;
}

/** Yields pieces that end where a line does, or the input. A line that passes `maxBytes` is cut off there. */
async function* inWholeLines(input: AsyncIterable<Buffer>, maxBytes: () => number): AsyncGenerator<Buffer> {
  let [held, heldBytes] = [[] as Buffer[], 0];
  for await (const chunk of input) {
    const end = chunk.lastIndexOf(NEWLINE) + 1;
    if (end > 0) {
      yield Buffer.concat([...held, chunk.subarray(0, end)]);
      [held, heldBytes] = [[], 0];
    }
    held.push(chunk.subarray(end));
    if ((heldBytes += chunk.length - end) > maxBytes()) break;
  }
  if (heldBytes > 0) yield Buffer.concat(held);
}

/** Returns the lines without their ends, empty ones too. */
function splitLines(bytes: Buffer, isStart: boolean): Buffer[] {
  const lines = [];
  for (
    let start = isStart && bytes.subarray(0, BOM.length).equals(BOM) ? BOM.length : 0;
    start < bytes.length;
  ) {
    const found = bytes.indexOf(NEWLINE, start);
    const end = found < 0 ? bytes.length : found;
    lines.push(bytes.subarray(start, found > start && bytes[end - 1] === 13 ? end - 1 : end));
    start = end + 1;
  }
  return lines;
}

function isPrinted(line: Buffer | undefined): boolean {
  try {
    return Printed.safeParse(JSON.parse(String(line))).success;
  } catch {
    return false;
  }
}

function toBody(body: Buffer): Draft {
  checkSize(body.length);
  return { bodyBase64: body.toString('base64') };
}

function toCopy(line: Buffer): Copy {
  if (!isUtf8(line)) throw new UserError('it is not UTF-8');
  const { data, error } = MessageLine.safeParse(JSON.parse(line.toString()));
  if (error) {
    const { path, message } = error.issues[0]!;
    throw new UserError(
      `it is not a message as sluice tail -o json prints it (${[...path, message].join(': ')})`,
    );
  }
  const { body, bodyBase64, properties, queueId: fromQueueId, systemFlag } = data;
  const bytes = body === undefined ? Buffer.from(bodyBase64!, 'base64') : Buffer.from(body);
  // Such a body came compressed from its producer, and fits only that way.
  if (bytes.length > MAX_BODY_BYTES && !systemFlag)
    return { ...toBody(deflateSync(bytes)), properties, fromQueueId, systemFlag: ZLIB_FLAG };
  return { ...toBody(bytes), properties, fromQueueId, systemFlag };
}

function checkSize(bytes: number): void {
  if (bytes > MAX_BODY_BYTES) throw new UserError(`a body is at most ${MAX_BODY_BYTES} bytes`);
}
