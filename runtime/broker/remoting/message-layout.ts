import { bufferPool } from '../../io/buffer-pool.ts';
import type { Delivery } from '../model/client-calls.ts';
import { Head, IPV4_HOST_BYTES, bornHostBytes, headBytes, int32At } from '../model/layout.ts';
import {
  messagePropertiesAt,
  messageQueueId,
  messageQueueOffset,
  messageStoredAtMs,
} from '../model/message-record.ts';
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
export function encodeMessages({ records: bytes, logOffsets }: Delivery, stamps: Stamps): Buffer {
  const records = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  const growth = FIXED_BYTES - Head.bornHost + stamps.storeHost.length + 1 + stamps.stamp.length;
  const out = bufferPool.take(records.length + logOffsets.length * growth);
  const writer = new MessageWriter(out, stamps);
  let position = 0;
  for (const logOffset of logOffsets) {
    writer.write(records, position, logOffset);
    position += recordSize(records, position);
  }
  return out.subarray(0, writer.length);
}

class MessageWriter {
  length = 0;
  readonly #out: Buffer;
  readonly #view: DataView;
  readonly #stamps: Stamps;

  constructor(out: Buffer, stamps: Stamps) {
    this.#out = out;
    this.#view = new DataView(out.buffer, out.byteOffset, out.length);
    this.#stamps = stamps;
  }

  write(bytes: Buffer, position: number, logOffset: number): void {
    const { storeHost, stamp } = this.#stamps;
    const start = this.length;
    const hostBytes = bornHostBytes(bytes, position);
    this.length += 4;
    this.#putInt(MAGIC);
    this.#putInt(int32At(bytes, position + Head.bodyChecksum) & 0x7fffffff);
    this.#putInt(messageQueueId(bytes, position));
    this.#putInt(int32At(bytes, position + Head.flag));
    this.#putLong(messageQueueOffset(bytes, position));
    this.#putLong(logOffset);
    this.#putInt(systemFlagOf(int32At(bytes, position + Head.systemFlag), hostBytes, storeHost.length));
    this.#putLong(bytes.readDoubleBE(position + Head.bornAtMs));
    for (let at = 0; at < hostBytes; at += 4) this.#putInt(int32At(bytes, position + Head.bornHost + at));
    this.#putLong(messageStoredAtMs(bytes, position));
    for (let at = 0; at < storeHost.length; at += 4) this.#putInt(int32At(storeHost, at));
    this.#putInt(int32At(bytes, position + Head.reconsumeTimes));
    this.#putLong(0);
    this.#putInt(int32At(bytes, position + Head.bodyBytes));
    const end = position + recordSize(bytes, position);
    this.length += bytes.copy(this.#out, this.length, position + headBytes(bytes, position), end);
    const propertiesAt = this.length - (end - messagePropertiesAt(bytes, position));
    if (propertiesAt < this.length && bytes[end - 1] !== END_OF_PROPERTY)
      this.#out[this.length++] = END_OF_PROPERTY;
    this.#out.set(stamp, this.length);
    this.length += stamp.length;
    this.#view.setUint16(propertiesAt - 2, this.length - propertiesAt);
    this.#view.setInt32(start, this.length - start);
  }

  #putInt(value: number): void {
    this.#view.setInt32(this.length, value | 0);
    this.length += 4;
  }

  #putLong(value: number): void {
    this.#putInt(Math.floor(value / 2 ** 32));
    this.#putInt(value);
  }
}

function systemFlagOf(systemFlag: number, bornBytes: number, storeBytes: number): number {
  return (
    (systemFlag & ~(SystemFlag.bornHostV6 | SystemFlag.storeHostV6)) |
    (bornBytes > IPV4_HOST_BYTES ? SystemFlag.bornHostV6 : 0) |
    (storeBytes > IPV4_HOST_BYTES ? SystemFlag.storeHostV6 : 0)
  );
}
