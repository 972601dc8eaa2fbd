import type { Answer } from '../model/messages.ts';
import type { Stored } from '../model/send-bundle.ts';
import { REGION, messageId } from './codec.ts';
import type { AdvertisedShard } from './codec.ts';
import { ResponseCode } from './codes.ts';
import { writeFailure } from './failure-codes.ts';
import { BinaryHeader, Flag, encodeHead } from './frame.ts';
import type { Addressing, Content } from './frame.ts';

const STORED_CODES: Record<Stored['status'], number> = {
  Acknowledged: ResponseCode.success,
  FlushTimeout: ResponseCode.flushDiskTimeout,
  NoReplica: ResponseCode.slaveNotAvailable,
  ReplicaTimeout: ResponseCode.flushSlaveTimeout,
};
const MAX_TEMPLATES = 256;
const MAX_TEMPLATE_MESSAGES = 255;
/** No number in an answer has this many decimal digits. */
const DIGITS_LIMIT = 17;
const DIGITS = Buffer.from('0123456789ABCDEF');
/** A message's id ends in its log offset, as this many hex digits. */
const OFFSET_DIGITS = 16;

/** This is all that is kept of a bundle's requests until they are answered. */
export interface OpenSends extends Pick<Addressing, 'binary' | 'language' | 'flag'> {
  readonly opaques: readonly number[];
  readonly messageCounts: readonly number[];
}

/** This says where one send went. */
interface Place {
  readonly queueId: number;
  readonly queueOffset: number;
  readonly logOffsets: readonly number[];
}

/** A template is a whole answer, with the positions at which its numbers end. */
interface Template {
  readonly bytes: Uint8Array;
  readonly opaqueEnd: number;
  readonly queueIdEnd: number;
  readonly queueOffsetEnd: number;
  readonly idEnds: readonly number[];
}

export function writeStored(
  status: Stored['status'],
  { queueId, queueOffset, logOffsets }: Place,
  language: string,
  shard: AdvertisedShard,
): Content {
  const msgId = logOffsets.map((offset) => messageId(shard, offset)).join(',');
  const fields = { msgId, queueId: String(queueId), queueOffset: String(queueOffset) };
  return {
    code: STORED_CODES[status],
    fields: assumesTracing(language) ? fields : { ...fields, TRACE_ON: 'true', MSG_REGION: REGION },
  };
}

/** The Java client assumes the fields about traces, while the Go client traces nothing without them. */
function assumesTracing(language: string): boolean {
  return language === 'JAVA';
}

/**
 * Encodes the answers to sends. Answers whose numbers have the same lengths differ only in those digits, so most are
 * copies of a template that has been encoded once.
 */
export class SendAnswers {
  readonly #shard: AdvertisedShard;
  readonly #templates = new Map<number, Template>();

  constructor(shard: AdvertisedShard) {
    this.#shard = shard;
  }

  /** Returns a frame for each send, back to back. */
  encode(sends: OpenSends, answer: Answer): Buffer {
    const { binary, opaques, messageCounts } = sends;
    if (answer.type === 'failure')
      return Buffer.concat(
        opaques.map((opaque) => encodeHead(binary, opaque, Flag.response, writeFailure(answer))),
      );
    const stored = answer.value as Stored;
    const isUsual = (opaque: number, at: number): boolean =>
      (binary || opaque >= 0) && messageCounts[at]! <= MAX_TEMPLATE_MESSAGES;
    const canStamp = stored.status === 'Acknowledged' && !stored.refusals && opaques.every(isUsual);
    return canStamp ? this.#stampEach(sends, stored) : this.#encodeEach(sends, stored);
  }

  #encodeEach({ binary, language, opaques, messageCounts }: OpenSends, stored: Stored): Buffer {
    let message = 0;
    const frames = opaques.map((opaque, at) => {
      const logOffsets = stored.logOffsets.slice(message, (message += messageCounts[at]!));
      const place = { queueId: stored.queueIds[at]!, queueOffset: stored.queueOffsets[at]!, logOffsets };
      const refusal = stored.refusals?.[at];
      const content = refusal
        ? writeFailure(refusal)
        : writeStored(stored.status, place, language, this.#shard);
      return encodeHead(binary, opaque, Flag.response, content);
    });
    return Buffer.concat(frames);
  }

  #stampEach(sends: OpenSends, stored: Stored): Buffer {
    const { binary, opaques } = sends;
    const { queueIds, queueOffsets, logOffsets } = stored;
    const templates = opaques.map((_, at) => this.#templateFor(sends, stored, at));
    const out = Buffer.allocUnsafe(templates.reduce((sum, { bytes }) => sum + bytes.length, 0));
    for (let at = 0, position = 0, message = 0; at < templates.length; at++) {
      const { bytes, opaqueEnd, queueIdEnd, queueOffsetEnd, idEnds } = templates[at]!;
      out.set(bytes, position);
      if (binary) out.writeInt32BE(opaques[at]!, position + BinaryHeader.opaque);
      else putDecimal(out, position + opaqueEnd, opaques[at]!);
      putDecimal(out, position + queueIdEnd, queueIds[at]!);
      putDecimal(out, position + queueOffsetEnd, queueOffsets[at]!);
      for (const idEnd of idEnds) putLogOffset(out, position + idEnd, logOffsets[message++]!);
      position += bytes.length;
    }
    return out;
  }

  #templateFor(
    { binary, language, opaques, messageCounts }: OpenSends,
    stored: Stored,
    at: number,
  ): Template {
    const opaque = opaques[at]!;
    const queueId = stored.queueIds[at]!;
    const queueOffset = stored.queueOffsets[at]!;
    const count = messageCounts[at]!;
    let key = 2 * count + Number(assumesTracing(language));
    key = key * DIGITS_LIMIT + (binary ? 0 : digitsOf(opaque));
    key = key * DIGITS_LIMIT + digitsOf(queueId);
    key = key * DIGITS_LIMIT + digitsOf(queueOffset);
    const known = this.#templates.get(key);
    if (known) return known;

    const logOffsets = Array.from({ length: count }, () => 0);
    const content = writeStored('Acknowledged', { queueId, queueOffset, logOffsets }, language, this.#shard);
    const template = toTemplate(encodeHead(binary, opaque, Flag.response, content), content, opaque, count);
    if (this.#templates.size >= MAX_TEMPLATES) this.#templates.clear();
    this.#templates.set(key, template);
    return template;
  }
}

/** In both kinds of header, a value comes soon after its name. */
function toTemplate(frame: Buffer, { fields }: Content, opaque: number, count: number): Template {
  const endOf = (name: string, value = fields![name]!): number =>
    frame.indexOf(value, frame.indexOf(name) + name.length) + value.length;
  const idBytes = (fields!.msgId!.length + 1) / count;
  const lastIdEnd = endOf('msgId');
  return {
    // A copy of its own keeps no pool of buffers alive.
    bytes: new Uint8Array(frame),
    opaqueEnd: endOf('opaque', String(opaque)),
    queueIdEnd: endOf('queueId'),
    queueOffsetEnd: endOf('queueOffset'),
    idEnds: Array.from({ length: count }, (_, at) => lastIdEnd - (count - 1 - at) * idBytes),
  };
}

function digitsOf(value: number): number {
  let digits = 1;
  for (let limit = 10; limit <= value; limit *= 10) digits++;
  return digits;
}

/** Writes the digits that end at `end`. */
function putDecimal(out: Buffer, end: number, value: number): void {
  do {
    const rest = Math.floor(value / 10);
    out[--end] = DIGITS[value - rest * 10]!;
    value = rest;
  } while (value > 0);
}

/** The template has zeros here already. */
function putLogOffset(out: Buffer, end: number, offset: number): void {
  for (let low = offset >>> 0, at = end; low > 0; low >>>= 4) out[--at] = DIGITS[low & 15]!;
  for (let high = Math.floor(offset / 2 ** 32), at = end - OFFSET_DIGITS / 2; high > 0; high >>>= 4)
    out[--at] = DIGITS[high & 15]!;
}
