// Remoting frames for load generators. A request is encoded once and then only stamped, and an answer is not decoded.
import { encodeCommand, NO_BODY, VERSION } from '../../runtime/broker/remoting/frame.ts';

/** Most clients send JSON headers unless they are told otherwise. */
export type Headers = 'binary' | 'JSON';
export const BOTH_HEADERS: readonly Headers[] = ['binary', 'JSON'];

const [ENCODING_AT, HEADER_AT] = [4, 8];
const [BINARY_CODE_AT, BINARY_ID_AT] = [8, 13];
const [JSON_CODE, JSON_ID] = [Buffer.from('"code":'), Buffer.from('"opaque":')];
/** This is added to every id, so that all have the same number of digits. */
const ID_BASE = 100_000;
const ID_DIGITS = 6;
const ZERO = 48;

export interface PreparedRequest {
  readonly bytes: Buffer;
  readonly isBinary: boolean;
  readonly idAt: number;
}

export function prepareRequest(
  headers: Headers,
  code: number,
  fields: Record<string, string>,
  body: Buffer = NO_BODY,
): PreparedRequest {
  if (headers === 'binary')
    return { bytes: encodeCommand(true, 0, 0, { code, fields, body }), isBinary: true, idAt: BINARY_ID_AT };
  // The Java client writes these keys, in this order.
  const header = JSON.stringify({
    code,
    extFields: fields,
    flag: 0,
    language: 'JAVA',
    opaque: ID_BASE,
    serializeTypeCurrentRPC: 'JSON',
    version: VERSION,
  });
  const bytes = Buffer.concat([Buffer.alloc(HEADER_AT), Buffer.from(header), body]);
  bytes.writeUInt32BE(bytes.length - ENCODING_AT);
  bytes.writeUInt32BE(Buffer.byteLength(header), ENCODING_AT);
  return { bytes, isBinary: false, idAt: bytes.indexOf(JSON_ID) + JSON_ID.length };
}

/** Writes the id into a copy of the request that begins at `start` of `bytes`. */
export function stampId({ isBinary, idAt }: PreparedRequest, id: number, bytes: Buffer, start: number) {
  if (isBinary) bytes.writeInt32BE(ID_BASE + id, start + idAt);
  else writeDigits(bytes, ID_BASE + id, start + idAt, ID_DIGITS);
}

export function writeDigits(bytes: Buffer, value: number, start: number, digits: number) {
  for (let at = start + digits - 1, rest = value; at >= start; at--, rest = Math.floor(rest / 10))
    bytes[at] = ZERO + (rest % 10);
}

export function idOf(answer: Buffer) {
  return (answer[ENCODING_AT] ? answer.readInt32BE(BINARY_ID_AT) : numberAfter(answer, JSON_ID)) - ID_BASE;
}

export function codeOf(answer: Buffer) {
  return answer[ENCODING_AT] ? answer.readInt16BE(BINARY_CODE_AT) : numberAfter(answer, JSON_CODE);
}

export function bodyStartOf(frame: Buffer) {
  return HEADER_AT + frame.readUIntBE(ENCODING_AT + 1, 3);
}

/** Reads the first digits after a name. In both kinds of header, those are the value of the field with that name. */
export function numberAfter(frame: Buffer, name: Buffer) {
  const [nameAt, end] = [frame.indexOf(name), bodyStartOf(frame)];
  if (nameAt < 0 || nameAt >= end) throw new Error(`an answer has no ${name.toString()}`);
  let [at, value] = [nameAt + name.length, 0];
  while (at < end && !isDigit(frame[at]!)) at++;
  while (at < end && isDigit(frame[at]!)) value = value * 10 + frame[at++]! - ZERO;
  return value;
}

function isDigit(byte: number) {
  return byte >= ZERO && byte <= ZERO + 9;
}
