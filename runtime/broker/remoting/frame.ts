import { z } from 'zod';
import { LENGTH_BYTES } from '../../io/frame-splitter.ts';
import { readText, writeText } from '../../io/short-texts.ts';
import * as fastjson from './fastjson.ts';

export const MAX_FRAME_BYTES = 16 * 1024 * 1024;
/**
 * This bounds only what clients send. The answer to a batch has an id for each message, so its header may fill a frame.
 */
export const MAX_CLIENT_HEADER_BYTES = 1024 * 1024;
export const HEADER_AT = LENGTH_BYTES + 4;
/** A binary header begins with these fields. After the remark come the named fields, behind their u32 length. */
export const BinaryHeader = {
  /** i16 */
  code: HEADER_AT,
  /** u8 */
  language: HEADER_AT + 2,
  /** i16 */
  version: HEADER_AT + 3,
  /** i32 */
  opaque: HEADER_AT + 5,
  /** i32 */
  flag: HEADER_AT + 9,
  /** A text behind its u32 length. */
  remark: HEADER_AT + 13,
} as const;
const BINARY_FIXED_BYTES = 21;
/** This number means RocketMQ 4.9.8. Clients choose features by the version in a heartbeat's answer. */
export const VERSION = 409;
/** A binary header names a language by its index in this list. */
export const LANGUAGES = 'JAVA CPP DOTNET PYTHON DELPHI ERLANG RUBY OTHER HTTP GO PHP OMS RUST NODE_JS'.split(
  ' ',
);

const HeaderNumber = fastjson.number(z.number()).catch(0);
const JsonHeader = fastjson.object({
  code: fastjson.number(z.number()),
  language: fastjson.enumeration(LANGUAGES).catch(undefined),
  version: HeaderNumber,
  opaque: HeaderNumber,
  flag: HeaderNumber,
  remark: fastjson.string(z.string().optional()).catch(undefined),
  extFields: z.unknown().optional(),
});
type JsonHeader = z.output<typeof JsonHeader>;

export const Flag = { response: 1, oneway: 2 } as const;
export const NO_BODY = Buffer.alloc(0);

export type Fields = Readonly<Record<string, string | undefined>>;

/** These parts of a header say who sent a command, and how it is to be answered. */
export interface Addressing {
  /** This is true if the header is binary, and false if it is JSON. */
  readonly binary: boolean;
  readonly code: number;
  readonly language: string;
  readonly version: number;
  /** RocketMQ calls the request id `opaque`. */
  readonly opaque: number;
  readonly flag: number;
}

/** A command is a request or a response of RocketMQ's remoting protocol. */
export interface Command extends Addressing {
  readonly remark: string | undefined;
  readonly fields: Fields;
  readonly body: Buffer;
}

/** Content is what a command says, apart from how it is addressed. */
export interface Content {
  readonly code: number;
  readonly remark?: string;
  readonly fields?: Fields;
  readonly body?: Buffer;
}

class MalformedFrameError extends Error {
  override readonly name = 'MalformedFrameError';
}

/** Decodes a frame that has its length in front, and throws if it is not a command. */
export function decodeCommand(frame: Buffer, maxHeaderBytes = MAX_FRAME_BYTES): Command {
  const bodyAt = findBody(frame, maxHeaderBytes);
  return hasBinaryHeader(frame) ? decodeBinary(frame, bodyAt) : decodeJson(frame, bodyAt);
}

export function hasBinaryHeader(frame: Buffer): boolean {
  return frame[LENGTH_BYTES] === 1;
}

/** Returns the position at which the header ends, and throws if the frame has none. */
export function findBody(frame: Buffer, maxHeaderBytes: number): number {
  const encoding = frame.readUInt8(LENGTH_BYTES);
  const headerBytes = frame.readUIntBE(LENGTH_BYTES + 1, 3);
  const bodyAt = HEADER_AT + headerBytes;
  if (encoding > 1 || headerBytes > maxHeaderBytes || bodyAt > frame.length) {
    throw new MalformedFrameError('the frame has no valid header');
  }
  return bodyAt;
}

/** A plain view is much quicker to make than a Buffer. */
export function viewOf(bytes: Uint8Array, from: number, to: number): Uint8Array {
  return new Uint8Array(bytes.buffer, bytes.byteOffset + from, to - from);
}

export function encodeCommand(binary: boolean, opaque: number, flag: number, content: Content): Buffer {
  const head = encodeHead(binary, opaque, flag, content);
  return content.body ? Buffer.concat([head, content.body]) : head;
}

/** Encodes all of a frame but its body. */
export function encodeHead(binary: boolean, opaque: number, flag: number, content: Content): Buffer {
  const head = (binary ? encodeBinary : encodeJson)(opaque, flag, content);
  head.writeUInt32BE(head.length + (content.body?.length ?? 0) - LENGTH_BYTES);
  head.writeUInt32BE(Number(binary) * 2 ** 24 + head.length - HEADER_AT, LENGTH_BYTES);
  return head;
}

function decodeJson(frame: Buffer, bodyAt: number): Command {
  const given = fastjson.parse(frame.toString('utf8', HEADER_AT, bodyAt));
  const header = isPlainHeader(given) ? given : JsonHeader.safeParse(given).data;
  if (!header) throw new MalformedFrameError('the header has no code');
  const { code, language = 'OTHER', version, opaque, flag, remark, extFields } = header;
  const fields = (typeof extFields === 'object' && extFields !== null ? extFields : {}) as Record<
    string,
    unknown
  >;
  for (const name in fields) {
    const value = fields[name];
    // The C++ client writes numbers without quotes.
    if (typeof value !== 'string') fields[name] = value === null ? undefined : JSON.stringify(value);
  }
  return {
    binary: false,
    code,
    language,
    version: version | 0,
    opaque: opaque | 0,
    flag: flag | 0,
    remark,
    fields: fields as Fields,
    body: frame.subarray(bodyAt),
  };
}

/** Nearly every header needs no conversion, and checking it with the schema would cost more than parsing it does. */
function isPlainHeader(given: unknown): given is JsonHeader {
  const { code, language, version, opaque, flag, remark, extFields } = (given ?? {}) as Record<
    string,
    unknown
  >;
  return (
    typeof code === 'number' &&
    typeof version === 'number' &&
    typeof opaque === 'number' &&
    typeof flag === 'number' &&
    LANGUAGES.includes(language as string) &&
    (remark === undefined || typeof remark === 'string') &&
    extFields !== undefined
  );
}

function decodeBinary(frame: Buffer, bodyAt: number): Command {
  let position: number = BinaryHeader.remark;
  const next = (length: number, lengthBytes: number): string => {
    const start = position + lengthBytes;
    position = start + length;
    if (position > bodyAt) throw new MalformedFrameError('a field runs past the end of the header');
    return readText(frame, start, position);
  };
  const remark = next(frame.readUInt32BE(position), 4) || undefined;
  const fields: Record<string, string> = {};
  const fieldsEnd = position + 4 + frame.readUInt32BE(position);
  for (position += 4; position < fieldsEnd;)
    fields[next(frame.readUInt16BE(position), 2)] = next(frame.readUInt32BE(position), 4);
  return {
    binary: true,
    code: frame.readInt16BE(BinaryHeader.code),
    language: LANGUAGES[frame.readUInt8(BinaryHeader.language)] ?? 'OTHER',
    version: frame.readInt16BE(BinaryHeader.version),
    opaque: frame.readInt32BE(BinaryHeader.opaque),
    flag: frame.readInt32BE(BinaryHeader.flag),
    remark,
    fields,
    body: frame.subarray(bodyAt),
  };
}

function encodeJson(opaque: number, flag: number, { code, remark, fields }: Content): Buffer {
  const header = JSON.stringify({
    code,
    language: 'JAVA',
    version: VERSION,
    opaque,
    flag,
    remark,
    extFields: fields,
  });
  const frame = Buffer.allocUnsafe(HEADER_AT + Buffer.byteLength(header));
  frame.write(header, HEADER_AT);
  return frame;
}

function encodeBinary(opaque: number, flag: number, content: Content): Buffer {
  const { code, remark = '', fields = {} } = content;
  let fieldsBytes = 0;
  for (const name in fields) fieldsBytes += 6 + name.length + Buffer.byteLength(fields[name] ?? '');
  const frame = Buffer.allocUnsafe(HEADER_AT + BINARY_FIXED_BYTES + Buffer.byteLength(remark) + fieldsBytes);
  frame.writeInt16BE(code, BinaryHeader.code);
  frame.writeUInt8(0, BinaryHeader.language);
  frame.writeInt16BE(VERSION, BinaryHeader.version);
  frame.writeInt32BE(opaque, BinaryHeader.opaque);
  let position = frame.writeInt32BE(flag, BinaryHeader.flag);
  position = putValue(frame, remark, position);
  position = frame.writeUInt32BE(fieldsBytes, position);
  for (const name in fields) {
    position = frame.writeUInt16BE(writeText(frame, name, position + 2), position) + name.length;
    position = putValue(frame, fields[name] ?? '', position);
  }
  return frame;
}

/** Writes a value, and returns the position after it. */
function putValue(frame: Buffer, text: string, at: number): number {
  const length = writeText(frame, text, at + 4);
  return frame.writeUInt32BE(length, at) + length;
}
