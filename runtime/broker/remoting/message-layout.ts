import { bufferPool } from '../../io/buffer-pool.ts';
import type { Delivery } from '../model/client-calls.ts';
import { Head, IPV4_HOST_BYTES, bornHostBytes, headBytes, int32At } from '../model/layout.ts';
import { messagePropertiesAt, messageQueueId } from '../model/message-record.ts';
import { recordSize } from '../model/record.ts';

const MAGIC = 0xdaa320a7;
/** A message takes this many bytes apart from its two hosts and its content. */
const FIXED_BYTES = 72;
const END_OF_PROPERTY = 2;
const SystemFlag = { bornHostV6: 0x10, storeHostV6: 0x20 } as const;

/** Stamps are not in the log, and are added to every message on its way out. */
export interface Stamps {
  readonly storeHost: Buffer;
  /** These encoded properties are added to the message's own. */
  readonly stamp: Buffer;
}

/** Turns log records into the body of a pull's answer, in a buffer of the pool. */
export function encodeMessages({ records, logOffsets }: Delivery, stamps: Stamps): Buffer {
  const growth = FIXED_BYTES - Head.bornHost + stamps.storeHost.length + 1 + stamps.stamp.length;
  const out = bufferPool.take(records.length + logOffsets.length * growth);
  const writer = new MessageWriter(records, out, stamps);
  for (const logOffset of logOffsets) writer.writeNext(logOffset);
  return out.subarray(0, writer.length);
}

/** Numbers go through views, since Buffer's own methods take several times as long. */
class MessageWriter {
  length = 0;
  readonly #records: Buffer;
  readonly #recordsView: DataView;
  readonly #out: Buffer;
  readonly #outView: DataView;
  readonly #stamps: Stamps;
  #position = 0;

  constructor({ buffer, byteOffset, length }: Uint8Array, out: Buffer, stamps: Stamps) {
    this.#records = Buffer.from(buffer, byteOffset, length);
    this.#recordsView = new DataView(buffer, byteOffset, length);
    this.#out = out;
    this.#outView = new DataView(out.buffer, out.byteOffset, out.length);
    this.#stamps = stamps;
  }

  writeNext(logOffset: number): void {
    const { storeHost, stamp } = this.#stamps;
    const bytes = this.#records;
    const from = this.#recordsView;
    const to = this.#outView;
    const position = this.#position;
    const start = this.length;
    const hostBytes = bornHostBytes(bytes, position);
    let at = putInt(to, start + 4, MAGIC);
    at = putInt(to, at, from.getInt32(position + Head.bodyChecksum) & 0x7fffffff);
    at = putInt(to, at, messageQueueId(bytes, position));
    at = putInt(to, at, from.getInt32(position + Head.flag));
    at = putLong(to, at, from.getFloat64(position + Head.queueOffset));
    at = putLong(to, at, logOffset);
    at = putInt(to, at, systemFlagOf(from.getInt32(position + Head.systemFlag), hostBytes, storeHost.length));
    at = putLong(to, at, from.getFloat64(position + Head.bornAtMs));
    for (let word = 0; word < hostBytes; word += 4)
      at = putInt(to, at, from.getInt32(position + Head.bornHost + word));
    at = putLong(to, at, from.getFloat64(position + Head.storedAtMs));
    for (let word = 0; word < storeHost.length; word += 4) at = putInt(to, at, int32At(storeHost, word));
    at = putInt(to, at, from.getInt32(position + Head.reconsumeTimes));
    at = putLong(to, at, 0);
    at = putInt(to, at, from.getInt32(position + Head.bodyBytes));
    const end = position + recordSize(bytes, position);
    at += bytes.copy(this.#out, at, position + headBytes(bytes, position), end);
    const propertiesAt = at - (end - messagePropertiesAt(bytes, position));
    if (propertiesAt < at && bytes[end - 1] !== END_OF_PROPERTY) this.#out[at++] = END_OF_PROPERTY;
    this.#out.set(stamp, at);
    at += stamp.length;
    to.setUint16(propertiesAt - 2, at - propertiesAt);
    to.setInt32(start, at - start);
    this.#position = end;
    this.length = at;
  }
}

/** These two return the position after the number. */
function putInt(view: DataView, at: number, value: number): number {
  view.setInt32(at, value | 0);
  return at + 4;
}

function putLong(view: DataView, at: number, value: number): number {
  return putInt(view, putInt(view, at, Math.floor(value / 2 ** 32)), value);
}

function systemFlagOf(systemFlag: number, bornBytes: number, storeBytes: number): number {
  return (
    (systemFlag & ~(SystemFlag.bornHostV6 | SystemFlag.storeHostV6)) |
    (bornBytes > IPV4_HOST_BYTES ? SystemFlag.bornHostV6 : 0) |
    (storeBytes > IPV4_HOST_BYTES ? SystemFlag.storeHostV6 : 0)
  );
}
