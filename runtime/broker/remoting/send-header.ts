import { int32At, uint32At } from '../model/layout.ts';
import { RequestCode } from './codes.ts';
import {
  BinaryHeader,
  Flag,
  HEADER_AT,
  LANGUAGES,
  MAX_CLIENT_HEADER_BYTES,
  NO_BODY,
  findBody,
  hasBinaryHeader,
  viewOf,
} from './frame.ts';
import type { Addressing, Command } from './frame.ts';
import { FieldNames, HeaderFields, WORD_BYTES } from './header-fields.ts';
import { JsonHeaderScanner, scanBinaryFields } from './header-scanners.ts';
import type { SignedText } from './signing-key.ts';

/** Each field has a long name, and a short one in a compact send. */
const READ_FIELDS = {
  topic: ['topic', 'b'],
  template: ['defaultTopic', 'c'],
  createQueues: ['defaultTopicQueueNums', 'd'],
  queueId: ['queueId', 'e'],
  systemFlag: ['sysFlag', 'f'],
  bornAtMs: ['bornTimestamp', 'g'],
  flag: ['flag', 'h'],
  properties: ['properties', 'i'],
  reconsumeTimes: ['reconsumeTimes', 'j'],
  maxRetries: ['maxReconsumeTimes', 'l'],
  batch: ['batch', 'm'],
} as const;
/** Stock clients send these fields too, and they matter only to the signature. */
const OTHER_FIELDS = 'AccessKey Signature producerGroup a unitMode k bname n ns nsd ReqT OnsChannel'.split(
  ' ',
);

/** The names are sorted, as a signature has them. */
const NAMES = new FieldNames([...Object.values(READ_FIELDS).flat(), ...OTHER_FIELDS].sort());
const ACCESS_KEY = NAMES.slotOf('AccessKey');
const SIGNATURE = NAMES.slotOf('Signature');
const SIGNED_SLOTS = [...NAMES.all.keys()].filter((slot) => slot !== SIGNATURE);

export type SendSlots = Readonly<Record<keyof typeof READ_FIELDS, number>>;
const [LONG_SLOTS, SHORT_SLOTS] = [0, 1].map((form) =>
  Object.fromEntries(
    Object.entries(READ_FIELDS).map(([field, names]) => [field, NAMES.slotOf(names[form]!)]),
  ),
) as [SendSlots, SendSlots];

const JSON_NAMES = new FieldNames(
  'code language version opaque flag extFields remark serializeTypeCurrentRPC'.split(' '),
);
const [CODE, LANGUAGE, VERSION, OPAQUE, FLAG] = [...JSON_NAMES.all.keys()] as [
  number,
  number,
  number,
  number,
  number,
];
/** Stock clients write the code first, so a JSON header that does not begin with one of these is not worth a scan. */
const SEND_STARTS = [RequestCode.sendCompact, RequestCode.send, RequestCode.sendBatch].map((code) =>
  Buffer.from(`{"code":${code},`),
);

export function isSendCode(code: number): boolean {
  return code === RequestCode.sendCompact || code === RequestCode.send || code === RequestCode.sendBatch;
}

/** Holds the request of one send at a time, as bytes. */
export class SendHeader implements Addressing, SignedText {
  binary = true;
  code = 0;
  language = '';
  version = 0;
  opaque = 0;
  flag = 0;
  body: Uint8Array = NO_BODY;
  /** To write the signed text takes no more room than this. */
  maxBytes = 0;
  readonly fields = new HeaderFields(NAMES);
  readonly #outer = new HeaderFields(JSON_NAMES);
  readonly #json = new JsonHeaderScanner(this.#outer, this.fields);

  get slots(): SendSlots {
    return this.code === RequestCode.send || this.code === RequestCode.sendReply ? LONG_SLOTS : SHORT_SLOTS;
  }

  get accessKey(): string | undefined {
    return this.fields.optionalText(ACCESS_KEY);
  }

  get signature(): string | undefined {
    return this.fields.optionalText(SIGNATURE);
  }

  writeTo(into: DataView, position: number): number {
    return this.fields.join(SIGNED_SLOTS, into, position);
  }

  /** Takes the frame if it is a send as stock clients write it, and tells whether it was. */
  scan(frame: Buffer): boolean {
    const bodyAt = findBody(frame, MAX_CLIENT_HEADER_BYTES);
    this.binary = hasBinaryHeader(frame);
    const isTaken = this.binary ? this.#scanBinary(frame, bodyAt) : this.#scanJson(frame, bodyAt);
    if (!isTaken || this.flag & Flag.response) return false;
    this.body = viewOf(frame, bodyAt, frame.length);
    this.maxBytes = bodyAt + WORD_BYTES;
    return true;
  }

  /** Takes any other send. Its signature must be checked on the command, which may have further fields. */
  adopt({ binary, code, language, version, opaque, flag, fields, body }: Command): this {
    this.fields.adopt(fields);
    return Object.assign(this, { binary, code, language, version, opaque, flag, body });
  }

  #scanBinary(frame: Buffer, bodyAt: number): boolean {
    if (bodyAt < BinaryHeader.remark + 8) return false;
    this.code = frame.readInt16BE(BinaryHeader.code);
    const fieldsAt = BinaryHeader.remark + 4 + uint32At(frame, BinaryHeader.remark) + 4;
    if (!isSendCode(this.code) || fieldsAt > bodyAt || fieldsAt + uint32At(frame, fieldsAt - 4) !== bodyAt)
      return false;
    this.language = LANGUAGES[frame[BinaryHeader.language]!] ?? 'OTHER';
    this.version = frame.readInt16BE(BinaryHeader.version);
    this.opaque = int32At(frame, BinaryHeader.opaque);
    this.flag = int32At(frame, BinaryHeader.flag);
    return scanBinaryFields(frame, fieldsAt, bodyAt, this.fields);
  }

  #scanJson(frame: Buffer, bodyAt: number): boolean {
    if (!beginsAsSend(frame) || !this.#json.scan(frame, bodyAt)) return false;
    const outer = this.#outer;
    const version = outer.digits(VERSION);
    const opaque = outer.digits(OPAQUE);
    const flag = outer.digits(FLAG);
    this.code = outer.digits(CODE);
    this.language = outer.optionalText(LANGUAGE) ?? '';
    this.version = version | 0;
    this.opaque = opaque | 0;
    this.flag = flag | 0;
    return isSendCode(this.code) && LANGUAGES.includes(this.language) && Math.min(version, opaque, flag) >= 0;
  }
}

function beginsAsSend(frame: Buffer): boolean {
  for (const start of SEND_STARTS) {
    let same = 0;
    while (same < start.length && frame[HEADER_AT + same] === start[same]) same++;
    if (same === start.length) return true;
  }
  return false;
}
