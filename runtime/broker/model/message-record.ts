import { ENVELOPE_BYTES, RecordType, recordSize, recordType, sealRecord } from './record.ts';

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

export interface Placement {
  readonly topicId: number;
  readonly queueId: number;
  readonly queueOffset: number;
  readonly storedAtMs: number;
}

/** A deferral identifies a timer or a prepared message, even after it has been copied forward or delivered. */
export interface Deferral {
  /** The id is the log offset at which the message was first stored. */
  readonly id: number;
  /** A timer is delivered at this time, and a transaction is first checked at it. */
  readonly dueMs: number;
}

/** Every message record except a plain one ends in a deferral of this size. */
export const DEFERRAL_BYTES = 16;

/** The byte fields of a stored message are views of its record. */
export interface StoredMessage extends Omit<Message, 'properties'>, Placement {
  readonly properties: Buffer;
}

/**
 * These are the positions of a message record's fixed fields. The born host, the properties and the body follow them.
 */
const At = {
  topicId: ENVELOPE_BYTES,
  queueId: ENVELOPE_BYTES + 4,
  queueOffset: ENVELOPE_BYTES + 8,
  storedAtMs: ENVELOPE_BYTES + 16,
  bornAtMs: ENVELOPE_BYTES + 24,
  flag: ENVELOPE_BYTES + 32,
  systemFlag: ENVELOPE_BYTES + 36,
  reconsumeTimes: ENVELOPE_BYTES + 40,
  propertiesBytes: ENVELOPE_BYTES + 44,
  bornHostBytes: ENVELOPE_BYTES + 46,
  bornHost: ENVELOPE_BYTES + 47,
} as const;

export function isInQueue(type: number): boolean {
  return type === RecordType.message || type === RecordType.released || type === RecordType.committed;
}

export function isDeferred(type: number): boolean {
  return type === RecordType.timer || type === RecordType.prepared;
}

export function writeDeferral(record: Buffer, { id, dueMs }: Deferral): void {
  record.writeDoubleBE(dueMs, record.writeDoubleBE(id, record.length - DEFERRAL_BYTES));
}

export function readDeferral(bytes: Buffer, position: number): Deferral {
  const at = position + recordSize(bytes, position) - DEFERRAL_BYTES;
  return { id: bytes.readDoubleBE(at), dueMs: bytes.readDoubleBE(at + 8) };
}

/** Timers are delivered in this order. */
export function compareDeferrals(a: Deferral, b: Deferral): number {
  return a.dueMs - b.dueMs || a.id - b.id;
}

export function messagePayloadBytes({ bornHost, properties, body }: Message): number {
  return At.bornHost - ENVELOPE_BYTES + bornHost.length + Buffer.byteLength(properties) + body.length;
}

export function writeMessage(record: Buffer, message: Message, placement: Placement): void {
  const propertiesAt = At.bornHost + message.bornHost.length;
  const propertiesBytes = record.write(message.properties, propertiesAt);
  record.writeUInt32BE(placement.topicId, At.topicId);
  record.writeUInt32BE(placement.queueId, At.queueId);
  record.writeDoubleBE(placement.queueOffset, At.queueOffset);
  record.writeDoubleBE(placement.storedAtMs, At.storedAtMs);
  record.writeDoubleBE(message.bornAtMs, At.bornAtMs);
  record.writeInt32BE(message.flag | 0, At.flag);
  record.writeInt32BE(message.systemFlag | 0, At.systemFlag);
  record.writeInt32BE(message.reconsumeTimes | 0, At.reconsumeTimes);
  record.writeUInt16BE(propertiesBytes, At.propertiesBytes);
  record.writeUInt8(message.bornHost.length, At.bornHostBytes);
  record.set(message.bornHost, At.bornHost);
  record.set(message.body, propertiesAt + propertiesBytes);
}

/** Makes a record that is in no log, for a delivery that differs from what is stored. */
export function toRecord(message: Message & Placement): Buffer {
  const record = Buffer.alloc(ENVELOPE_BYTES + messagePayloadBytes(message));
  writeMessage(record, message, message);
  sealRecord(record, 0, 0, RecordType.message);
  return record;
}

export function messageTopicId(bytes: Buffer, position: number): number {
  return bytes.readUInt32BE(position + At.topicId);
}

export function messageQueueId(bytes: Buffer, position: number): number {
  return bytes.readUInt32BE(position + At.queueId);
}

export function messageQueueOffset(bytes: Buffer, position: number): number {
  return bytes.readDoubleBE(position + At.queueOffset);
}

export function messageStoredAtMs(bytes: Buffer, position: number): number {
  return bytes.readDoubleBE(position + At.storedAtMs);
}

export function messagePropertiesAt(bytes: Buffer, position: number): number {
  return position + At.bornHost + bytes.readUInt8(position + At.bornHostBytes);
}

export function messageBodyAt(bytes: Buffer, position: number): number {
  return messagePropertiesAt(bytes, position) + bytes.readUInt16BE(position + At.propertiesBytes);
}

export function messageProperties(record: Buffer): string {
  return record.toString('utf8', messagePropertiesAt(record, 0), messageBodyAt(record, 0));
}

/** Reads a stored message in the form in which it can be stored again. */
export function copyMessage(record: Buffer): Message & Placement {
  const message = readMessage(record, 0);
  return { ...message, properties: message.properties.toString() };
}

export function readMessage(bytes: Buffer, position: number): StoredMessage {
  const propertiesAt = messagePropertiesAt(bytes, position);
  const bodyAt = messageBodyAt(bytes, position);
  const deferralBytes = recordType(bytes, position) === RecordType.message ? 0 : DEFERRAL_BYTES;
  return {
    topicId: messageTopicId(bytes, position),
    queueId: messageQueueId(bytes, position),
    queueOffset: messageQueueOffset(bytes, position),
    storedAtMs: messageStoredAtMs(bytes, position),
    bornAtMs: bytes.readDoubleBE(position + At.bornAtMs),
    flag: bytes.readInt32BE(position + At.flag),
    systemFlag: bytes.readInt32BE(position + At.systemFlag),
    reconsumeTimes: bytes.readInt32BE(position + At.reconsumeTimes),
    bornHost: bytes.subarray(position + At.bornHost, propertiesAt),
    properties: bytes.subarray(propertiesAt, bodyAt),
    body: bytes.subarray(bodyAt, position + recordSize(bytes, position) - deferralBytes),
  };
}
