import { crc32 } from 'node:zlib';
import {
  CONTENT_LENGTHS_BYTES,
  DEFERRAL_BYTES,
  Envelope,
  Head,
  IPV6_HOST_BYTES,
  RecordType,
  Trait,
  bornHostBytes,
  headBytes,
  setInt32At,
  uint32At,
} from './layout.ts';
import { noteProperties } from './property-hashes.ts';
import { crcOf, recordSize, sealRecord } from './record.ts';

export const MAX_BODY_BYTES = 4 * 1024 * 1024;

/** This is a message as its producer gave it. */
export interface Message {
  readonly body: Uint8Array;
  /** Each property is written as its name, 0x01, its value and 0x02. */
  readonly properties: string;
  readonly flag: number;
  /** This is RocketMQ's sysFlag, which says how the body is compressed. */
  readonly systemFlag: number;
  readonly bornAtMs: number;
  /** The producer's IP address and port take 8 or 20 bytes. */
  readonly bornHost: Uint8Array;
  readonly reconsumeTimes: number;
}

/** Text may be given as UTF-8, which saves a front end from decoding it. */
export type Text = string | Uint8Array;

export interface NewMessage extends Omit<Message, 'properties'> {
  readonly properties: Text;
}

export interface Placement {
  readonly topicId: number;
  readonly queueId: number;
  readonly queueOffset: number;
  readonly storedAtMs: number;
}

/** A deferral identifies a timer or a prepared message, even after it has been delivered. */
export interface Deferral {
  /** The id is the log offset at which the message was first stored. */
  readonly id: number;
  /** A timer is delivered at this time, and a transaction is first checked at it. */
  readonly dueMs: number;
}

/** The byte fields of a stored message are views of its record. */
export interface StoredMessage extends Omit<Message, 'properties'>, Placement {
  readonly properties: Buffer;
}

export function isInQueue(type: number): boolean {
  return type === RecordType.message || type === RecordType.released || type === RecordType.committed;
}

export function isDeferred(type: number): boolean {
  return type === RecordType.timer || type === RecordType.prepared;
}

export function writeDeferral(record: Buffer, { id, dueMs }: Deferral): void {
  record.writeDoubleBE(dueMs, record.writeDoubleBE(id, Head.bornHost + bornHostBytes(record, 0)));
}

export function readDeferral(bytes: Buffer, position: number): Deferral {
  const at = position + Head.bornHost + bornHostBytes(bytes, position);
  return { id: bytes.readDoubleBE(at), dueMs: bytes.readDoubleBE(at + 8) };
}

/** Timers are delivered in this order. */
export function compareDeferrals(a: Deferral, b: Deferral): number {
  return a.dueMs - b.dueMs || a.id - b.id;
}

export function textBytes(text: Text): number {
  return typeof text === 'string' ? Buffer.byteLength(text) : text.length;
}

export function messageRecordBytes(
  type: RecordType,
  { bornHost, properties, body }: NewMessage,
  topic: Text,
): number {
  const head = Head.bornHost + bornHost.length + (type === RecordType.message ? 0 : DEFERRAL_BYTES);
  return head + body.length + CONTENT_LENGTHS_BYTES + textBytes(topic) + textBytes(properties);
}

/**
 * Writes all of a record that does not depend on its place, so any thread can do it. The rest of the head is cleared.
 * Returns the position after the record.
 */
export function layOutMessage(
  bytes: Buffer,
  type: RecordType,
  message: NewMessage,
  topic: Text,
  position = 0,
): number {
  const { body, bornHost } = message;
  for (let at = 0; at < Head.bornAtMs; at += 4) setInt32At(bytes, position + at, 0);
  bytes[position + Envelope.type] = type;
  bytes[position + Head.traits] = bornHost.length === IPV6_HOST_BYTES ? Trait.hasIpv6Host : 0;
  bytes.writeDoubleBE(message.bornAtMs, position + Head.bornAtMs);
  setInt32At(bytes, position + Head.flag, message.flag);
  setInt32At(bytes, position + Head.systemFlag, message.systemFlag);
  setInt32At(bytes, position + Head.reconsumeTimes, message.reconsumeTimes);
  setInt32At(bytes, position + Head.bodyBytes, body.length);
  put(bytes, position + Head.bornHost, bornHost);
  const bodyEnd = put(bytes, position + headBytes(bytes, position), body);
  const topicEnd = put(bytes, bodyEnd + 1, topic);
  bytes[bodyEnd] = topicEnd - bodyEnd - 1;
  const propertiesAt = topicEnd + 2;
  const end = put(bytes, propertiesAt, message.properties);
  bytes.writeUInt16BE(end - propertiesAt, topicEnd);
  setInt32At(bytes, position + Envelope.size, end - position);
  const bodyChecksum = body.length === 0 ? 0 : crc32(body);
  setInt32At(bytes, position + Head.bodyChecksum, bodyChecksum);
  setInt32At(bytes, position + Head.contentChecksum, crcOf(bytes, bodyEnd, end, bodyChecksum));
  noteProperties(bytes, position, propertiesAt, end);
  return end;
}

/** Returns the position after what it has written. */
function put(bytes: Buffer, at: number, value: Text): number {
  if (typeof value === 'string') return at + bytes.write(value, at);
  bytes.set(value, at);
  return at + value.length;
}

export function placeMessage(bytes: Buffer, placement: Placement, position = 0): void {
  bytes.writeUInt16BE(placement.queueId, position + Head.queueId);
  setInt32At(bytes, position + Head.topicId, placement.topicId);
  bytes.writeDoubleBE(placement.queueOffset, position + Head.queueOffset);
  bytes.writeDoubleBE(placement.storedAtMs, position + Head.storedAtMs);
}

/** Makes a record that is in no log, for a delivery that differs from what is stored. */
export function toRecord(
  message: NewMessage & Placement,
  topic: string,
  type: RecordType = RecordType.message,
): Buffer {
  const record = Buffer.alloc(messageRecordBytes(type, message, topic));
  layOutMessage(record, type, message, topic);
  placeMessage(record, message);
  sealRecord(record, 0, 0, type);
  return record;
}

export function messageTopicId(bytes: Buffer, position: number): number {
  return uint32At(bytes, position + Head.topicId);
}

export function messageQueueId(bytes: Buffer, position: number): number {
  return (bytes[position + Head.queueId]! << 8) | bytes[position + Head.queueId + 1]!;
}

export function messageQueueOffset(bytes: Buffer, position: number): number {
  return bytes.readDoubleBE(position + Head.queueOffset);
}

export function messageStoredAtMs(bytes: Buffer, position: number): number {
  return bytes.readDoubleBE(position + Head.storedAtMs);
}

function messageBodyEnd(bytes: Buffer, position: number): number {
  return position + headBytes(bytes, position) + uint32At(bytes, position + Head.bodyBytes);
}

/** The properties go on to the record's end. */
export function messagePropertiesAt(bytes: Buffer, position: number): number {
  const bodyEnd = messageBodyEnd(bytes, position);
  return bodyEnd + bytes[bodyEnd]! + CONTENT_LENGTHS_BYTES;
}

export function messageProperties(record: Buffer): string {
  return record.toString('utf8', messagePropertiesAt(record, 0), recordSize(record, 0));
}

/** Reads a stored message in the form in which it can be stored again. */
export function copyMessage(record: Buffer): Message & Placement {
  const message = readMessage(record, 0);
  return { ...message, properties: message.properties.toString() };
}

export function readMessage(bytes: Buffer, position: number): StoredMessage {
  const bornHostAt = position + Head.bornHost;
  return {
    topicId: messageTopicId(bytes, position),
    queueId: messageQueueId(bytes, position),
    queueOffset: messageQueueOffset(bytes, position),
    storedAtMs: messageStoredAtMs(bytes, position),
    bornAtMs: bytes.readDoubleBE(position + Head.bornAtMs),
    flag: bytes.readInt32BE(position + Head.flag),
    systemFlag: bytes.readInt32BE(position + Head.systemFlag),
    reconsumeTimes: bytes.readInt32BE(position + Head.reconsumeTimes),
    bornHost: bytes.subarray(bornHostAt, bornHostAt + bornHostBytes(bytes, position)),
    properties: bytes.subarray(messagePropertiesAt(bytes, position), position + recordSize(bytes, position)),
    body: bytes.subarray(position + headBytes(bytes, position), messageBodyEnd(bytes, position)),
  };
}
