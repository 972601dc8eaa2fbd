import { crc32 } from 'node:zlib';
import type { Delivery } from '../model/client-calls.ts';
import { readMessage } from '../model/message-record.ts';
import type { StoredMessage } from '../model/message-record.ts';
import { recordSize } from '../model/record.ts';

const MAGIC = 0xdaa320a7;
/** A message takes this many bytes apart from its two hosts, its body, its topic and its properties. */
const FIXED_BYTES = 75;
const IPV4_HOST_BYTES = 8;
const SystemFlag = { bornHostV6: 0x10, storeHostV6: 0x20 } as const;

/** Stamps are not in the log, and are added to every message on its way out. */
export interface Stamps {
  readonly storeHost: Buffer;
  /** These encoded properties are added to the message's own. */
  readonly stamp: Buffer;
}

/** Turns log records into the body of a pull's answer. */
export function encodeMessages(
  { records: bytes, logOffsets, topic }: Delivery,
  { storeHost, stamp }: Stamps,
): Buffer {
  const records = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  const topicBytes = Buffer.from(topic);
  const messages = [];
  for (let position = 0; position < records.length; position += recordSize(records, position)) {
    messages.push(readMessage(records, position));
  }
  const sizeOf = ({ bornHost, body, properties }: StoredMessage): number =>
    FIXED_BYTES +
    bornHost.length +
    storeHost.length +
    body.length +
    topicBytes.length +
    stamp.length +
    properties.length;
  const out = Buffer.allocUnsafe(messages.reduce((sum, message) => sum + sizeOf(message), 0));
  const view = new DataView(out.buffer, out.byteOffset, out.length);
  let at = 0;
  const put = (bytes: Uint8Array): void => {
    out.set(bytes, at);
    at += bytes.length;
  };
  const putInt = (value: number): void => {
    view.setInt32(at, value | 0);
    at += 4;
  };
  const putLong = (value: number): void => {
    putInt(Math.floor(value / 2 ** 32));
    putInt(value);
  };
  messages.forEach((message, index) => {
    putInt(sizeOf(message));
    putInt(MAGIC);
    putInt(crc32(message.body) & 0x7fffffff);
    putInt(message.queueId);
    putInt(message.flag);
    putLong(message.queueOffset);
    putLong(logOffsets[index] ?? 0);
    putInt(systemFlagOf(message, storeHost));
    putLong(message.bornAtMs);
    put(message.bornHost);
    putLong(message.storedAtMs);
    put(storeHost);
    putInt(message.reconsumeTimes);
    putLong(0);
    putInt(message.body.length);
    put(message.body);
    at = out.writeUInt8(topicBytes.length, at);
    put(topicBytes);
    at = out.writeUInt16BE(stamp.length + message.properties.length, at);
    put(stamp);
    put(message.properties);
  });
  return out;
}

export interface BatchEntry {
  readonly flag: number;
  readonly body: Buffer;
  readonly properties: string;
}

/**
 * Returns the messages in the body of a batch send, or undefined if it is malformed. It stops at one more than `max`.
 */
export function decodeBatch(bytes: Buffer, max: number): BatchEntry[] | undefined {
  const entries = [];
  for (let at = 0; at < bytes.length && entries.length <= max;) {
    // Each message begins with its size, a magic value and a checksum that nobody fills in, its flag and its body's
    // length.
    const bodyAt = at + 20;
    const bodyEnd = bodyAt <= bytes.length ? bodyAt + bytes.readUInt32BE(at + 16) : Infinity;
    const end = bodyEnd + 2 <= bytes.length ? bodyEnd + 2 + bytes.readUInt16BE(bodyEnd) : Infinity;
    if (end > bytes.length) return undefined;
    const properties = bytes.toString('utf8', bodyEnd + 2, end);
    entries.push({ flag: bytes.readInt32BE(at + 12), body: bytes.subarray(bodyAt, bodyEnd), properties });
    at = end;
  }
  return entries.length > 0 ? entries : undefined;
}

function systemFlagOf({ systemFlag, bornHost }: StoredMessage, storeHost: Buffer): number {
  return (
    (systemFlag & ~(SystemFlag.bornHostV6 | SystemFlag.storeHostV6)) |
    (bornHost.length > IPV4_HOST_BYTES ? SystemFlag.bornHostV6 : 0) |
    (storeHost.length > IPV4_HOST_BYTES ? SystemFlag.storeHostV6 : 0)
  );
}
